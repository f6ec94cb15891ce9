"""What the roles of one process share."""
