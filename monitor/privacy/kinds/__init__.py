"""The kinds of personal data that are built in, one file for each.

An RE2 pattern finds each candidate, and a function then tells it from the ordinary text that
looks like it, such as a decimal or a line of code.
"""
