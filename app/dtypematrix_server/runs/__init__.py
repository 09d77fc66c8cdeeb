"""Reports coming in, and the runs that they become."""
