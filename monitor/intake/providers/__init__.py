"""Reads the bodies of model APIs. Each has a file for what is its own. The rest is shared."""
