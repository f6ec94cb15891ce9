"""Reads the shapes that spans come in. What their attributes mean is left to `tracing`."""
