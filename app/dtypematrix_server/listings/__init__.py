"""The lists of environments, ops, dtypes and devices."""
