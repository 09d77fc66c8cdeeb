"""dtypematrix worker: it keeps its environments measured and serves live probes, connecting outwards only."""
