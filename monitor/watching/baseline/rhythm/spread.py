"""Measures how much days and hours differ beyond sampling error, and finds a rise that lasts."""

import math
from statistics import fmean, median, median_low
from typing import NamedTuple

from monitor.common.clock import DAY_HOURS
from monitor.watching.baseline.rhythm.hours import MIN_DAY_WEIGHT, Day, Hours, Noise

_MIN_DAYS = 7  # Fewer days are no spread. Needed by `first-week`.
_CLIP = 9  # A squared z-score is cut at this. Needed by `office` at 300.
_MEDIAN_SQUARE = 0.455  # The median of a squared z-score.
_Z_SPREAD = 2.5  # A spread must be this significant. Needed by `office` and `wave` at 300.
# It is widened by this much, divided by the number of days. Needed by `together` at 3,000.
_FEW_DAYS = 2.5
# Days this far apart are compared, since bad days come in runs. Needed by `evenings` at 3,000.
_MOST_LAG = 3
_DAYS_A_LAG = 6
# Needed by `test_hours_that_vary_have_a_spread`.
_OVERDISPERSED = 1.8  # The ratio of variances from which hours have a spread.
_MIN_EVENTS = 5  # In an hour, for it to tell of that.
# A lasting rise has this many days, after so many others, and this z-score.
_FEWEST_RISEN = 3
_MOST_RISEN = 14
_DAYS_BEFORE = 6
_Z_RISEN = 3.0


class Rise(NamedTuple):
    """Describes the latest days, when together they are worse than chance allows."""

    since: int  # The hour at which the first of them began.
    size: float


def precisions_of(days: list[Day], variance_of_days: float, noise: Noise) -> list[float]:
    return [1 / (variance_of_days + noise.at() / day.weight) for day in days]


def day_variance(days: list[Day], noise: Noise) -> float:
    """Return the variance between days beyond sampling error.

    It comes from clipped differences between nearby days, to which a lasting change adds little.
    """
    if len(days) < _MIN_DAYS:
        return 0.0
    steps = len(days) - 1
    lags = range(1, min(_MOST_LAG, 1 + steps // _DAYS_A_LAG) + 1)
    pairs = [pair for lag in lags for pair in zip(days, days[lag:], strict=False)]
    squares = [(first.mean - second.mean) ** 2 for first, second in pairs]
    sampling = noise.at() * fmean([1 / first.weight + 1 / second.weight for first, second in pairs])
    most = _CLIP * max(median_low(squares) / _MEDIAN_SQUARE, sampling)
    observed = fmean([min(square, most) for square in squares])
    typical = fmean([square for square in squares if square < most])
    # A few large differences are a change rather than a spread.
    if typical < sampling * (1 + _Z_SPREAD * math.sqrt(3 / steps)):
        return 0.0
    return (observed - sampling) / 2 * (1 + _FEW_DAYS / steps) ** 2


def hour_variance(left: Hours, noise: Noise) -> float:
    """Return the variance between hours beyond sampling error, which only heavy traffic shows."""
    least = _MIN_EVENTS / noise.at() if noise.variance is None else MIN_DAY_WEIGHT
    hours = zip(left.weights, left.totals, strict=True)
    busy = [(weight, total) for weight, total in hours if weight >= least]
    if len(busy) < 3 * DAY_HOURS:
        return 0.0
    ratio = median([total * total / weight for weight, total in busy]) / _MEDIAN_SQUARE / noise.at()
    typical_weight = median([weight for weight, _ in busy])
    return (ratio - 1) * noise.at() / typical_weight if ratio > _OVERDISPERSED else 0.0


def lasting_rise(days: list[Day], precisions: list[float], day_start: int) -> Rise | None:
    """Find the run of latest days that stands clearest of the earlier ones, if any does."""
    means = [day.mean for day in days]
    start_from_midnight = (day_start + DAY_HOURS // 2) % DAY_HOURS - DAY_HOURS // 2
    by_z_score = {}
    for count in range(_FEWEST_RISEN, min(_MOST_RISEN, len(days) - _DAYS_BEFORE) + 1):
        before = fmean(means[:-count], precisions[:-count])
        size = fmean(means[-count:], precisions[-count:]) - before
        error = math.sqrt(1 / sum(precisions[:-count]) + 1 / sum(precisions[-count:]))
        if size > _Z_RISEN * error:
            since = days[-count].number * DAY_HOURS + start_from_midnight
            by_z_score[size / error] = Rise(since, size)
    return by_z_score[max(by_z_score)] if by_z_score else None
