"""Learns a signal's nights, weekends and bad days from four weeks of hourly totals.

Hours count from the Unix epoch. No time zone is known: the hour at which the app's own day begins
is found from the data.
"""
