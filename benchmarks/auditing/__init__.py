"""The parts of catalogue_audit.py. None may import the worker, whose choices they check."""
