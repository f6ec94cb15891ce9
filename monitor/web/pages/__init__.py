"""The pages under /review, with their templates and static files."""
