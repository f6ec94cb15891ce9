"""Domain types that several packages share. They do no I/O."""
