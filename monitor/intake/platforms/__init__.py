"""Reads the exports of tracing platforms, which have shapes of their own."""
