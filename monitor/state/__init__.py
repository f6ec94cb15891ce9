"""The state topic: what replicas tell each other, and what survives a restart."""
