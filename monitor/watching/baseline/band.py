"""Gives the range in which a signal is expected to lie, for charts."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from monitor.model.signals import Signal
from monitor.model.slices import WHOLE
from monitor.watching.baseline.baseline import Baseline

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
        return cls._make(sum(column) for column in zip(*parts, strict=True))


def expectation(baseline: Baseline, signal: Signal, at: float) -> Expectation | None:
    """Return what the app's rhythm expects at a Unix time, or None until there is a baseline."""
    series = baseline.whole.series.get(signal)
    mean = baseline.expected(WHOLE, signal, at)
    if not (series and series.is_armed) or mean is None:
        return None
    return Expectation(1, mean, series.variance(signal, mean - series.baseline.mean), series.spread)


def expected_band(signal: Signal, expectations: Iterable[Expectation], results: float) -> Band:
    """Return where the mean of so many results usually lies, over one or more moments.

    The band reaches two standard deviations, of sampling and of the day-to-day spread together.
    """
    sums = Expectation.total(expectations)
    mean = sums.mean / sums.moments
    variance = sums.variance / sums.moments
    spread = sums.spread / sums.moments
    reach = _DEVIATIONS * math.sqrt(spread**2 + variance / max(1.0, results))
    levels = max(0.0, mean - reach), mean, min(1.0, mean + reach)
    return Band(*sorted(signal.shown(level) for level in levels))
