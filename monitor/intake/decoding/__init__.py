"""Turns bytes into JSON values, within the limits on a message."""
