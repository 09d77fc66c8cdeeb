"""Starting runners on a device and getting findings out of them."""
