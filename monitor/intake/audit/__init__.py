"""Looks for signs that a log was misread, without knowing which program wrote it."""
