"""Detects a change in the judge from canaries: the same records, judged round after round."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from monitor.common.text import shorten
from monitor.watching import limits

_ROUNDS = 3  # The scores of each canary that are compared, at the start and of late.
_MIN_FREEDOM = 4  # With fewer degrees of freedom, the judge's noise can't be estimated.
# A shift needs 4 + 30 / freedom standard errors, much as with Student's t.
_Z = 4
_SMALL_SAMPLE = 30
_MIN_SHIFT = 0.01  # For a judge with no noise at all.


class CanaryShift(NamedTuple):
    before: float
    after: float
    ratio: float  # The shift divided by the least one that is beyond the judge's own noise.
    since: float


@dataclass(slots=True)
class Canary:
    record_id: str
    judging: str
    first: list[float] = field(default_factory=list)
    latest: list[float] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    def add(self, score: float, at: float) -> None:
        if len(self.first) < _ROUNDS:
            self.first.append(score)
        else:
            self.latest = [*self.latest, score][-_ROUNDS:]
        self.times = [*self.times, at][-_ROUNDS:]


@dataclass(slots=True)
class Canaries:
    """Compares each record's first scores with its latest, by a t-test with pooled variance."""

    records: list[Canary] = field(default_factory=list)

    def add(self, record_id: str, judging: str, score: float, at: float) -> None:
        canary = self._find_or_admit(shorten(record_id), judging)
        if canary is None:
            return
        canary.add(score, at)
        if len(canary.times) == _ROUNDS:  # Forget those of an earlier file, rubric or judge.
            self.records = [each for each in self.records if each.times[-1] >= canary.times[0]]

    def forget_latest(self) -> None:
        for canary in self.records:
            canary.latest.clear()

    def rebase(self, baseline: float, since: float) -> bool:
        """Shift the first scores to a mean of `baseline`, once all the latest follow `since`."""
        if not all(canary.latest for canary in self.records):
            return False
        moved = self.shift(0)
        if moved is None or moved.since < since:
            return False
        for canary in self.records:
            canary.first = [score + baseline - moved.before for score in canary.first]
        return True

    def shift(self, min_change: float) -> CanaryShift | None:
        """Return how far the mean score has shifted, or None until there is enough to compare."""
        compared = [canary for canary in self.records if canary.latest]
        groups = [scores for canary in compared for scores in (canary.first, canary.latest)]
        freedom = sum(len(scores) - 1 for scores in groups)
        if freedom < _MIN_FREEDOM or len(compared) < len(self.records) / 2:
            return None
        variance = sum(map(_squared_deviations, groups)) / freedom
        error = math.sqrt(variance * sum(1 / len(scores) for scores in groups)) / len(compared)
        before = fmean(fmean(canary.first) for canary in compared)
        after = fmean(fmean(canary.latest) for canary in compared)
        least = max((_Z + _SMALL_SAMPLE / freedom) * error, min_change, _MIN_SHIFT)
        since = min(canary.times[-len(canary.latest)] for canary in compared)
        return CanaryShift(before, after, abs(after - before) / least, since)

    def _find_or_admit(self, record_id: str, judging: str) -> Canary | None:
        for canary in self.records:
            if canary.record_id == record_id and canary.judging == judging:
                return canary
        if len(self.records) >= limits.CANARIES.most:
            limits.CANARIES.reached()
            self.records = [each for each in self.records if each.judging == judging]
        if len(self.records) >= limits.CANARIES.most:
            return None
        self.records.append(Canary(record_id, judging))
        return self.records[-1]


def _squared_deviations(scores: list[float]) -> float:
    mean = fmean(scores)
    return sum((score - mean) ** 2 for score in scores)
