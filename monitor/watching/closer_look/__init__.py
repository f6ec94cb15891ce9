"""Raises an app's sample while that tells most.

The watcher's `LookPlanner` decides, and writes a `Look` to the state topic. Each scorer's
`LookFollower` reads it, and applies it as far as the limits on spending allow.
"""
