"""Detects a change in the judge from canaries: the same records, judged round after round."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from monitor.watching.signals import shorten

_ROUNDS = 3  # The scores of each canary that are compared, at the start and of late.
_MAX_CANARIES = 500  # This bounds the checkpoint.
_MIN_FREEDOM = 4  # With fewer degrees of freedom, the judge's noise can't be estimated.
_Z, _SMALL_SAMPLE = 4, 30  # A shift needs 4 + 30 / freedom standard errors, as with Student's t.
_MIN_SHIFT = 0.01  # For a judge with no noise at all.


class CanaryShift(NamedTuple):
    before: float
    after: float
    ratio: float  # The shift divided by the least one that is beyond the judge's own noise.
    since: float


@dataclass(slots=True)
class Canary:
    first: list[float] = field(default_factory=list)
    latest: list[float] = field(default_factory=list)
    times: list[float] = field(default_factory=list)


@dataclass(slots=True)
class Canaries:
    """Compares each record's first scores with its latest, by a t-test with pooled variance."""

    records: dict[str, Canary] = field(default_factory=dict)

    def add(self, record_id: str, judging: str, score: float, at: float) -> None:
        key = f"{shorten(record_id)}\n{judging}"
        if key not in self.records and len(self.records) >= _MAX_CANARIES:
            self.records = {k: c for k, c in self.records.items() if k.endswith(f"\n{judging}")}
            if len(self.records) >= _MAX_CANARIES:
                return
        canary = self.records.setdefault(key, Canary())
        (canary.first if len(canary.first) < _ROUNDS else canary.latest).append(score)
        canary.times.append(at)
        del canary.latest[:-_ROUNDS], canary.times[:-_ROUNDS]
        if len(canary.times) == _ROUNDS:  # Forget those of an earlier file, rubric or judge.
            self.records = {k: c for k, c in self.records.items() if c.times[-1] >= canary.times[0]}

    def rebase(self, baseline: float, since: float) -> bool:
        """Shift the first scores to a mean of `baseline`, once all the latest follow `since`."""
        moved = all(canary.latest for canary in self.records.values()) and self.shift(0)
        if not moved or moved.since < since:
            return False
        for canary in self.records.values():
            canary.first = [score + baseline - moved.before for score in canary.first]
        return True

    def shift(self, min_change: float) -> CanaryShift | None:
        """Return how far the mean score has shifted, or None until there is enough to compare."""
        compared = [canary for canary in self.records.values() if canary.latest]
        groups = [scores for canary in compared for scores in (canary.first, canary.latest)]
        freedom = sum(len(scores) - 1 for scores in groups)
        if freedom < _MIN_FREEDOM or len(compared) < len(self.records) / 2:
            return None
        means = [fmean(scores) for scores in groups]
        squares = sum((x - mean) ** 2 for xs, mean in zip(groups, means, strict=True) for x in xs)
        error = math.sqrt(squares / freedom * sum(1 / len(xs) for xs in groups)) / len(compared)
        before = fmean(means[::2])
        after = fmean(means[1::2])
        least = max((_Z + _SMALL_SAMPLE / freedom) * error, min_change, _MIN_SHIFT)
        since = min(canary.times[-len(canary.latest)] for canary in compared)
        return CanaryShift(before, after, abs(after - before) / least, since)
