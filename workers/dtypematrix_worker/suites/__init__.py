"""The two suites of ops, the choice of cells among them, and probing that choice."""
