"""Decomposes a signal's hourly history into a level, a daily and a weekly pattern, and a spread.

Each part is kept only if it stands out from the noise, so flat traffic gets a flat fit and loses
no sensitivity.
"""

import math
from operator import add
from statistics import fmean
from typing import NamedTuple

from monitor.common.clock import DAY_HOURS, WEEK_HOURS
from monitor.watching.baseline.rhythm.daily import daily_pattern, find_day_start
from monitor.watching.baseline.rhythm.hours import Hours, Noise, weekday
from monitor.watching.baseline.rhythm.recurrence import one_off_hours, recent_rises
from monitor.watching.baseline.rhythm.spread import (
    Rise,
    day_variance,
    hour_variance,
    lasting_rise,
    precisions_of,
)
from monitor.watching.baseline.rhythm.weekly import weekday_offsets, weekly_hours


class Fit(NamedTuple):
    level: float
    daily: list[float]  # By hour of the day, the distance from the level.
    shifts: list[float]  # The same by hour of the week, with all the patterns added up.
    spread: float  # The standard deviation of what the patterns and sampling don't explain.
    rise: Rise | None = None


def fit(normal: Hours, plausible: Hours, now: int, variance: float | None) -> Fit:
    """Fit the patterns and the level to the `normal` hours, and the spread to the `plausible`."""
    noise = Noise(normal.mean, variance)
    hours = normal.minus([noise.level])
    day_start = find_day_start(hours.minus(hours.hourly_means()))
    one_offs = one_off_hours(hours, noise)
    usual = hours.without(one_offs)

    daily = daily_pattern(usual, noise)
    offsets = weekday_offsets(usual.minus(daily).days(day_start), noise)
    shifts = [
        daily[hour % DAY_HOURS] + offsets[weekday(_noon(hour, day_start))]
        for hour in range(WEEK_HOURS)
    ]
    # A weekly job is a one-off among the days, so it is looked for in all the hours.
    left = hours.minus(shifts).minus_day_means(day_start)
    shifts = list(map(add, shifts, weekly_hours(left, noise)))

    variance_of_days = day_variance(plausible.minus(shifts).days(day_start), noise)
    days = normal.without(one_offs).minus(shifts).days(day_start)
    precisions = precisions_of(days, variance_of_days, noise)
    recent = recent_rises(hours.minus(shifts), now, noise)
    return Fit(
        level=fmean([day.mean for day in days], precisions) if days else noise.level,
        daily=list(map(add, daily, recent)),
        shifts=[shift + recent[hour % DAY_HOURS] for hour, shift in enumerate(shifts)],
        spread=math.sqrt(variance_of_days + hour_variance(left, noise)),
        rise=lasting_rise(days, precisions, day_start),
    )


def _noon(hour: int, day_start: int) -> int:
    """Return the middle of the app's own day that holds this hour."""
    return hour - (hour - day_start) % DAY_HOURS + DAY_HOURS // 2
