"""What the probe and repro commands print, write and upload."""
