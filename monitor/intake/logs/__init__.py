"""Reads logs that hold whole calls rather than spans, and users' feedback."""
