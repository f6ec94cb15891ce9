"""`monitor replay`: scores dead letters or a time range again, beside the live group."""
