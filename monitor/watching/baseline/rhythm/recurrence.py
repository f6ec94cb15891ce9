"""Tells a peak that recurs from a single bad night.

An average over all nights does neither: one very bad night passes for a pattern, and a pattern that
began two nights ago is lost among the good nights before it.
"""

import math
from collections import defaultdict
from functools import reduce
from itertools import groupby
from statistics import median

from monitor.common.clock import DAY_HOURS
from monitor.model.moments import Moments
from monitor.watching.baseline.rhythm.daily import daily_pattern
from monitor.watching.baseline.rhythm.hours import Hours, Noise

# One night stands this clear of the others.
# Needed by `test_one_bad_night_that_raised_no_alarm_leaves_no_pattern`.
_Z_ONE_OFF = 3.0
# Needed by `test_a_night_that_becomes_bad_pages_twice_and_is_then_a_rhythm`.
_RECENT = 2 * DAY_HOURS


def one_off_hours(hours: Hours, noise: Noise) -> set[int]:
    """Return the hours in which a peak of the daily pattern was far worse than on other days."""
    found: set[int] = set()
    for stretches in _peaks(hours, daily_pattern(hours, noise)).values():
        days = [hours.sums_of(stretch) for stretch in stretches]
        every_day = _pooled(days)
        z_scores = [_z_score(day, every_day, noise) for day in days]
        if max(z_scores) > _Z_ONE_OFF:
            found.update(stretches[z_scores.index(max(z_scores))])
    return found


def recent_rises(left: Hours, now: int, noise: Noise) -> list[float]:
    """Return what both of the last two days add to the daily pattern, as a new nightly job does."""
    recent = left.since(now - _RECENT)
    daily = daily_pattern(recent, noise)
    usual = median(daily)
    rises = {}
    for shift, stretches in _peaks(recent, daily).items():
        days = [recent.sums_of(stretch) for stretch in stretches]
        days.remove(max(days, key=lambda day: day.total - usual * day.weight))
        others = _pooled(days)
        if others.weight:
            rises[shift] = max(0.0, min(shift, others.mean) - usual)
    return [rises.get(shift, 0.0) for shift in daily]


def _peaks(hours: Hours, daily: list[float]) -> dict[float, list[list[int]]]:
    """List, for each level of the pattern but its lowest, the hours that had it on each day."""
    lowest = min(daily)
    by_shift = defaultdict(list)
    for shift, stretch in groupby(hours.every(), lambda hour: daily[hour % DAY_HOURS]):
        if shift > lowest:
            by_shift[shift].append(list(stretch))
    return by_shift


def _pooled(days: list[Moments]) -> Moments:
    return reduce(Moments.merged, days, Moments())


def _z_score(day: Moments, every_day: Moments, noise: Noise) -> float:
    others = Moments(every_day.weight - day.weight, every_day.total - day.total)
    if min(day.weight, others.weight) < 1:
        return 0.0
    error = math.sqrt(noise.at(every_day.mean) * (1 / day.weight + 1 / others.weight))
    return (day.mean - others.mean) / error
