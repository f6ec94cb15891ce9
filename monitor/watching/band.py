"""Gives the range in which a signal is expected to lie, for charts."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from monitor.watching.drift import DriftDetector
from monitor.watching.signals import public_value
from monitor.watching.slices import WHOLE

_DEVIATIONS = 2


class Band(NamedTuple):
    """Holds three levels in the unit that people know: a rate, a score, or characters."""

    low: float
    expected: float
    high: float


class Expectation(NamedTuple):
    """Holds what is normal for a signal at one moment, or the sums of that over several."""

    moments: int
    mean: float
    variance: float  # Of one result.
    spread: float  # From day to day.

    @classmethod
    def total(cls, parts: Iterable["Expectation"]) -> "Expectation":
        return cls._make(map(sum, zip(*parts, strict=True)))


def expectation(drift: DriftDetector, signal: str, at: float) -> Expectation | None:
    """Return what the app's rhythm expects at a Unix time, or None until there is a baseline."""
    series = drift.slices[WHOLE].series.get(signal)
    mean = drift.expected(WHOLE, signal, at)
    if not (series and series.evidence.lines) or mean is None:
        return None
    return Expectation(1, *series.level(signal, mean - series.baseline.mean), series.spread)


def expected_band(signal: str, expectations: Iterable[Expectation], results: float) -> Band:
    """Return where the mean of so many results usually lies, over one or more moments.

    The band reaches two standard deviations, of sampling and of the day-to-day spread together.
    """
    moments, *sums = Expectation.total(expectations)
    mean, variance, spread = (total / moments for total in sums)
    reach = _DEVIATIONS * math.sqrt(spread**2 + variance / max(1.0, results))
    levels = max(0.0, mean - reach), mean, min(1.0, mean + reach)
    return Band(*sorted(public_value(signal, level) for level in levels))
