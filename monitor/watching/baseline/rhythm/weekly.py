"""Finds the weekdays, and the single hours of the week, that differ from the rest."""

import math
from statistics import fmean
from typing import NamedTuple

from monitor.common.clock import DAY_HOURS, WEEK_HOURS
from monitor.watching.baseline.rhythm.hours import Day, Hours, Noise, weekday
from monitor.watching.baseline.rhythm.spread import day_variance, precisions_of

# The z-scores for one hour of the week: over all weeks, and in each of the last two.
# Needed by `evenings` at 3,000 and 50,000.
_Z_WEEKLY_HOUR = 4.0
_Z_EACH_WEEK = 1.5
_T_WEEKEND = 2.5  # Needed by `together` at 300.
_T_WEEKDAYS = 4.5  # Needed by `office` at 3,000 and 50,000.
_SATURDAY_AND_SUNDAY = {5, 6}
_WEEKENDS = (_SATURDAY_AND_SUNDAY, {4, 5})
_RUNS_OF_WEEKDAYS = [
    {(first + step) % 7 for step in range(length)} for length in (1, 2, 3) for first in range(7)
]
_MIN_DAYS = 4


class _Run(NamedTuple):
    """Consecutive weekdays that differ from the others. The clearest compares as the largest."""

    t_squared: float
    is_usual_weekend: bool
    size: float
    share: float
    weekdays: set[int]


def weekday_offsets(days: list[Day], noise: Noise) -> list[float]:
    """Return the offset for each weekday, from the run of weekdays that differs most clearly."""
    run = _clearest_run(days, noise) if len(days) >= _MIN_DAYS else None
    if run is None:
        return [0.0] * 7
    return [run.size * ((each in run.weekdays) - run.share) for each in range(7)]


def _clearest_run(days: list[Day], noise: Noise) -> _Run | None:
    spread = day_variance(days, noise)
    precisions = precisions_of(days, spread, noise)
    weekdays = [weekday(day.number * DAY_HOURS) for day in days]
    means = [day.mean for day in days]
    centre = fmean(means, precisions)
    everything = sum(precisions)
    weights = [0.0] * 7
    totals = [0.0] * 7
    squares = 0.0
    for each, precision, mean in zip(weekdays, precisions, means, strict=True):
        weights[each] += precision
        totals[each] += precision * (mean - centre)
        squares += precision * (mean - centre) ** 2
    sampling = 1 - spread * everything / len(means)  # The least that `squares` is for a day.
    found = []
    for run in _RUNS_OF_WEEKDAYS:
        weight = sum(weights[each] for each in run)
        total = sum(totals[each] for each in run)
        if not 0 < weight < everything * 0.99:
            continue
        share = weight / everything
        size = total / weight / (1 - share)
        unexplained = max((squares - size * total) / (len(means) - 2), sampling)
        t_squared = size * total / unexplained
        if t_squared > _least_t(run, weekdays) ** 2:
            found.append(_Run(t_squared, run == _SATURDAY_AND_SUNDAY, size, share, run))
    return max(found, default=None)


def _least_t(run: set[int], weekdays: list[int]) -> float:
    """A weekend is expected to differ. Other weekdays must each have been seen twice."""
    if run in _WEEKENDS:
        return _T_WEEKEND
    return _T_WEEKDAYS if all(weekdays.count(each) > 1 for each in run) else math.inf


def weekly_hours(left: Hours, noise: Noise) -> list[float]:
    """Return the rise in each single hour that was bad in every week, as with a weekly job."""
    rises = [0.0] * WEEK_HOURS
    if len(left.weights) <= WEEK_HOURS:
        return rises
    for place in range(WEEK_HOURS):
        totals = left.totals[place::WEEK_HOURS]
        total = sum(totals)
        if total <= 0:
            continue
        weights = left.weights[place::WEEK_HOURS]
        weight = sum(weights)
        variance = noise.at(total / weight / 2)
        if total <= _Z_WEEKLY_HOUR * math.sqrt(variance * weight):
            continue
        weeks = zip(weights, totals, strict=True)
        z_scores = [own / math.sqrt(variance * size) for size, own in weeks if size]
        if len(z_scores) > 1 and min(z_scores[-2:]) > _Z_EACH_WEEK:
            rises[(left.first + place) % WEEK_HOURS] = total / weight
    return rises
