"""Works out when a message arrived from where its partition ended as time went by.

A message's own timestamp comes from its producer, whose clock may be wrong.
"""

from bisect import bisect_right

_MAX_SIGHTINGS = 2000  # Beyond this every other one is dropped, which only costs precision.


class Arrivals:
    def __init__(self) -> None:
        self._ends: list[int] = []
        self._seen_at: list[float] = []

    def note_end(self, end: int, seen_at: float) -> None:
        while self._ends and self._ends[-1] >= end:
            self._ends.pop()
            self._seen_at.pop()
        self._ends.append(end)
        self._seen_at.append(seen_at)
        if len(self._ends) > _MAX_SIGHTINGS:
            self._ends = self._ends[::2]
            self._seen_at = self._seen_at[::2]

    def not_before(self, offset: int) -> float:
        """Return the last time that a message was not there yet, or 0 if it always was."""
        index = bisect_right(self._ends, offset)
        return self._seen_at[index - 1] if index else 0.0
