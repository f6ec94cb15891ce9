"""Finds texts and labels among a log's fields, by what the fields are called."""
