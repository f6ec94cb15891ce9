"""The routes under /v1, which take a bearer token and answer in JSON."""
