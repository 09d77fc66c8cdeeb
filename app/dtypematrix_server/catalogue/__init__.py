"""What the server knows: environments, ops, dtypes and devices."""
