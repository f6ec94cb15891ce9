"""The life of an incident: how it is held, updated and resolved, whatever its kind."""
