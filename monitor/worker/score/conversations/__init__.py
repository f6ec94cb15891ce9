"""Judges whole conversations in the worker, from the turns on the results topic."""
