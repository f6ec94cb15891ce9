"""The `watch` role: Results in, alerts out and delivered."""
