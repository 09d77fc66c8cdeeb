"""pytest --dtypematrix-audit: it runs what existing skips skip, in a second pytest that is allowed to crash."""
