"""Deciding whether outputs are right, and what that makes of a cell. Nothing here runs a framework."""
