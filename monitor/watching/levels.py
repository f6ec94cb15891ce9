"""Follows a signal's level during an incident, to tell when it steps up again or falls back."""

import math
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from monitor.watching.signals import Observation
from monitor.watching.slices import WHOLE

_BLOCK, _BLOCKS = 20, 25  # A step is looked for after each block, among this many of them.
_Z_WORSE, _Z_BETTER = 4.5, 4.0  # High, since the test is repeated for as long as it lasts.
_LEAST_STEP, _STEP_SHARE = 0.02, 0.3  # Worse is by this much, and by this share of the rise.
_BETTER_SHARE = 0.35  # It is recovering once no more than this share of the rise is left.
_REPORTED_COUNT = 200  # A level that was reported is held to be known from this many results.
_GONE_RESULTS, _GONE_GAPS = 60, 9  # A slice has stopped once it is absent for both of these.
_MIN_VARIANCE = 1e-4


class Sample(NamedTuple):
    size: int = 0
    weight: float = 0.0
    squared_weights: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, rows: list[Observation], signal: str, where: str) -> "Sample":
        inside = (row for row in rows if signal in row.values and where in (WHOLE, *row.slices))
        pairs = [(row.weight, row.values[signal]) for row in inside]
        return reduce(cls.plus, (cls(1, w, w * w, w * x, w * x * x) for w, x in pairs), cls())

    def plus(self, other: "Sample") -> "Sample":
        return Sample._make(ours + theirs for ours, theirs in zip(self, other, strict=True))

    @property
    def mean(self) -> float:
        return self.total / self.weight

    @property
    def variance(self) -> float:
        return max(self.squares / self.weight - self.mean**2, 0.0)

    @property
    def effective_size(self) -> float:
        return self.weight**2 / self.squared_weights


class LevelChange(NamedTuple):
    earlier: float
    recent: float
    blocks: int  # How many of the latest blocks are at the recent level.


@dataclass(slots=True)
class Level:
    signal: str
    where: str
    normal: float
    reported: float
    settled: Sample  # The results at this level that are older than the blocks.
    blocks: list[Sample] = field(default_factory=list)
    filling: Sample = field(default_factory=Sample)
    absent: int = 0  # The app's results since the last one that had this signal and slice.
    gap: float = 1.0  # The mean of that.

    @property
    def has_stopped(self) -> bool:
        return self.where != WHOLE and self.absent >= max(_GONE_RESULTS, _GONE_GAPS * self.gap)

    def add(self, one: Sample) -> bool:
        """Add a result, which is empty outside the slice. Return True if it completes a block."""
        self.absent += 1
        if not one.size:
            return False
        self.gap = self.gap + (self.absent - self.gap) / _BLOCK
        self.absent = 0
        self.filling = self.filling.plus(one)
        if self.filling.size < _BLOCK:
            return False
        self.blocks.append(self.filling)
        self.filling = Sample()
        if len(self.blocks) > _BLOCKS:
            self.settled = self.settled.plus(self.blocks.pop(0))
        return True

    def find_step(self, trust: float) -> LevelChange | None:
        """Return the clearest step that is worth a word, by a two-sample z-test at each block."""
        whole = reduce(Sample.plus, self.blocks, self.settled)
        recent = Sample()
        best: tuple[float, LevelChange | None] = 1.0, None
        for count, block in enumerate(reversed(self.blocks), 1):
            recent = recent.plus(block)
            if recent.size == whole.size:
                break
            earlier = Sample._make(a - b for a, b in zip(whole, recent, strict=True))
            variance = max(earlier.variance, recent.variance, _MIN_VARIANCE) / trust
            if recent.mean > earlier.mean:
                level = max(earlier.mean, self.reported)
                size = _REPORTED_COUNT
                least = max(_LEAST_STEP, _STEP_SHARE * (level - self.normal))
                z = _Z_WORSE if recent.mean - level >= least else math.inf
            else:
                level = earlier.mean
                size = 0
                back = self.normal + _BETTER_SHARE * (level - self.normal)
                z = _Z_BETTER if recent.mean <= back else math.inf
            sizes = 1 / recent.effective_size + 1 / max(size, earlier.effective_size)
            if (score := abs(recent.mean - level) / math.sqrt(variance * sizes) / z) > best[0]:
                best = score, LevelChange(level, recent.mean, count)
        return best[1]

    def report(self, step: LevelChange) -> None:
        """Go on from the level after a step."""
        self.settled = reduce(Sample.plus, self.blocks[-step.blocks :])
        self.reported = step.recent
        self.blocks = []
