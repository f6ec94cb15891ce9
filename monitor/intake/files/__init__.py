"""Reads logs from files: JSON, JSON Lines, CSV, TSV and Excel workbooks."""
