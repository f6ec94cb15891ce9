"""Masks personal data, replaces ids with pseudonyms, and decides what may be quoted."""
