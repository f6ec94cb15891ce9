"""The `score` role: input messages in, Results out."""
