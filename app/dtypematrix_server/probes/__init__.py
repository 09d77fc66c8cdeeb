"""Live probes, and the workers that serve them."""
