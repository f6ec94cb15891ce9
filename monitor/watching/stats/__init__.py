"""Statistics that know nothing of alerts: sequential tests, and how much a result counts."""
