"""Why an item joined the queue."""

from enum import StrEnum


class Reason(StrEnum):
    """The values are stored in `items.reason`, and stand in the queue's addresses."""

    AUDIT = "audit"
    """Drawn at random, to be answered without sight of the judge's verdict."""
    REVEALED = "revealed"
    """Drawn for the audit, but not answered blind."""
    FAIL = "fail"
    BORDERLINE = "borderline"
    THUMBS_DOWN = "thumbs-down"
    UNSCORED = "unscored"
    """A trace that the judge could not score."""
