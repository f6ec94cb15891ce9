"""Proposes a mapping for logs that don't read right, from their names and their values' shapes."""
