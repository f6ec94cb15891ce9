"""Takes input messages to published Results, for the worker, `replay` and `check`."""
