"""Scoped tokens for writing."""
