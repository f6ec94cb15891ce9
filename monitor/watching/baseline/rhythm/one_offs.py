"""Finds a single bad night, which averaged over all nights would pass for a daily pattern."""

import math
from collections import defaultdict
from itertools import groupby

from monitor.common.clock import DAY_HOURS
from monitor.model.moments import Moments
from monitor.watching.baseline.rhythm.hours import Hours, Noise

# One night stands this clear of the others. Needed by `test_one_bad_night_is_no_rhythm`.
_Z_ONE_OFF = 3.0


def one_off_hours(hours: Hours, daily: list[float], noise: Noise) -> set[int]:
    """Return the hours in which a peak of the daily pattern was far worse than on other days."""
    found: set[int] = set()
    for stretches in _peaks(hours, daily):
        days = [hours.sums_of(stretch) for stretch in stretches]
        every_day = Moments(sum(day.weight for day in days), sum(day.total for day in days))
        z_scores = [_z_score(day, every_day, noise) for day in days]
        if max(z_scores) > _Z_ONE_OFF:
            found.update(stretches[z_scores.index(max(z_scores))])
    return found


def _peaks(hours: Hours, daily: list[float]) -> list[list[list[int]]]:
    """List, for each level of the pattern but its lowest, the hours that had it on each day."""
    lowest = min(daily)
    by_shift = defaultdict(list)
    for shift, stretch in groupby(hours.every(), lambda hour: daily[hour % DAY_HOURS]):
        if shift > lowest:
            by_shift[shift].append(list(stretch))
    return list(by_shift.values())


def _z_score(day: Moments, every_day: Moments, noise: Noise) -> float:
    others = Moments(every_day.weight - day.weight, every_day.total - day.total)
    if min(day.weight, others.weight) < 1:
        return 0.0
    error = math.sqrt(noise.at(every_day.mean) * (1 / day.weight + 1 / others.weight))
    return (day.mean - others.mean) / error
