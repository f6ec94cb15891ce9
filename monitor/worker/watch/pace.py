"""Decides when a watcher writes its checkpoints."""

CHECKPOINT_SECONDS = 10  # The least time between two rounds, alerts apart.
_BYTES_A_SECOND = 500  # What one app's checkpoints may add to the state topic: 43 MB a day.
_ALL_BYTES_A_SECOND = 20_000  # And all of a partition's, so that many apps take little CPU.
_LONGEST_GAP_SECONDS = 2000  # The most that rounds at alerts can put off the next.
_QUIET_SECONDS = 5
_ADVANCE_SECONDS = 600


class CheckpointPace:
    """Spaces the rounds by their size. What came since the last one is read again after a crash."""

    def __init__(self, now: float) -> None:
        self._saved_at = now
        self._read_at = now
        self._earned_at = now

    def note_results(self, now: float) -> None:
        self._read_at = now

    def note_saved(self, now: float, sizes: list[int]) -> None:
        cost = max(max(sizes, default=0) / _BYTES_A_SECOND, sum(sizes) / _ALL_BYTES_A_SECOND)
        gap = max(0, self._earned_at - now) + cost
        self._saved_at = now
        self._earned_at = now + min(gap, _LONGEST_GAP_SECONDS)

    def is_due(self, now: float) -> bool:
        """Say whether to write now. The end of a burst is written early, and the next one later."""
        advance = _ADVANCE_SECONDS if now - self._read_at >= _QUIET_SECONDS else 0
        return now - self._saved_at >= CHECKPOINT_SECONDS and now >= self._earned_at - advance
