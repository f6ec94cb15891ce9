"""Reads what a Span says, by the names in `conventions`."""
