"""The `review` role: the database, the web pages and the API."""
