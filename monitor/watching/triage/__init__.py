"""Turns drift alarms into incidents: which need a page, which join one, and when each ends."""
