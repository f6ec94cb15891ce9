"""Says what a change was: its onset, culprits, causes, keywords, examples and impact.

It is given results and what was normal, and knows nothing of how the change was noticed.
"""
