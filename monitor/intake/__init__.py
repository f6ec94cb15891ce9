"""Turns bytes into Records: log formats, runs and files."""
