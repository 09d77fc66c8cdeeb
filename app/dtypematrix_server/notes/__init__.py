"""Links from cells to public reports."""
