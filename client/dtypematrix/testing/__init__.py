"""Asking from inside a test suite: supports, requires and require."""
