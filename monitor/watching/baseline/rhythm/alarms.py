"""Decides which hours of past alarms were normal after all.

They were only if the signal came back, and then rose again a day or a week later.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from monitor.common.clock import DAY_HOURS, WEEK_HOURS
from monitor.watching.baseline.rhythm.daily import calm_hours_level
from monitor.watching.baseline.rhythm.hours import Hours, Noise, weekday
from monitor.watching.baseline.rhythm.lesson import MIN_WEIGHT, Lesson

_LONGEST_WEEKLY = 84  # The hours of a long weekend.
_SHORTEST_DAY = 10  # The hours of a bad day.
# A weekend in any time zone, in hours from the start of Monday in UTC.
_WEEKEND_STARTS = 4 * DAY_HOURS + 10
_WEEKEND_ENDS = 7 * DAY_HOURS + 20
_USUAL_SPREADS = 3  # A day within this many spreads of the level is an ordinary day.
_MILD = 0.2  # A day may be ordinary if it is this close, in standard deviations of one result.


class SortedHours(NamedTuple):
    abnormal: set[int]
    """They teach no pattern and no level."""
    implausible: set[int]
    """They don't even count toward the spread between days."""
    nightly: set[int]
    """They were in a long alarm that was only a daily peak."""
    any_recurred: bool


def sort_alarmed_hours(
    residuals: Hours, lesson: Lesson, spread: float, *, is_trusted: bool
) -> SortedHours:
    """`residuals` is the history less what was expected of it, by a rhythm with this `spread`."""
    first = residuals.first
    ended = [set(range(max(a, first), min(b, lesson.now) + 1)) for a, b in lesson.ended]
    going = [set(range(max(span.first, first), lesson.now + DAY_HOURS)) for span in lesson.open]
    alarmed = _union(ended + going)
    if not alarmed:
        return SortedHours(set(), set(), set(), any_recurred=False)
    short = _union(span for span in ended if len(span) < DAY_HOURS)
    brief = _union(span for span in ended if len(span) <= _LONGEST_WEEKLY)
    recurring = _recurring(short, DAY_HOURS) | _recurring(short, 2 * DAY_HOURS)
    recurring |= _recurring(brief, WEEK_HOURS)

    with_results = residuals.with_results()
    calm_daily = {hour % DAY_HOURS for hour in with_results if hour not in alarmed}
    calm_weekly = {hour % WEEK_HOURS for hour in with_results if hour not in alarmed}
    # An alarm that is older than the history was raised against days that are no longer in it.
    is_in_history = all(span.first >= with_results[0] for span in lesson.ended)
    from_first_sight = lesson.from_first_sight and is_in_history
    normal = set(recurring)
    if from_first_sight:
        normal |= {hour for hour in short if hour % DAY_HOURS not in calm_daily}

    noise = Noise(lesson.level, lesson.variance)
    mild = _MILD * math.sqrt(noise.at())
    plausible: set[int] = set()
    for span in ended + going:
        if len(span) < _SHORTEST_DAY:
            continue
        excess = abs(residuals.mean_of(slice(min(span) - first, max(span) + 1 - first)))
        if excess <= max(mild, _USUAL_SPREADS * spread):
            plausible |= span
        if span <= brief and excess <= _USUAL_SPREADS * spread:
            normal |= span
        elif span <= brief and from_first_sight and _is_weekend(span):
            normal |= {hour for hour in span if hour % WEEK_HOURS not in calm_weekly}

    tolerance = mild * (0.5 if is_trusted else 0.8)
    nightly = _union(s for s in ended + going if _is_daily_peak(s, residuals, lesson, tolerance))
    abnormal = alarmed - (normal - _union(going)) - nightly
    return SortedHours(abnormal, abnormal - plausible, nightly, bool(recurring or nightly))


def _is_daily_peak(span: set[int], residuals: Hours, lesson: Lesson, tolerance: float) -> bool:
    """Say whether a long alarm has normal hours between its peaks.

    With light traffic, one night's alarm may last until the next night renews it.
    """
    if len(span) <= DAY_HOURS:
        return False
    noise = Noise(lesson.level, lesson.variance)
    outside = set(range(residuals.first, lesson.now + DAY_HOURS)) - span
    between = calm_hours_level(residuals.without(outside), noise)
    if between is None:
        return False
    known = max(MIN_WEIGHT, residuals.without(span).weight)
    return between < tolerance + 2 * math.sqrt(noise.at(between) / known)


def _recurring(hours: set[int], period: int) -> set[int]:
    return {hour for hour in hours if hour - period in hours or hour + period in hours}


def _is_weekend(span: set[int]) -> bool:
    first = min(span)
    start = weekday(first) * DAY_HOURS + first % DAY_HOURS
    return start >= _WEEKEND_STARTS and start + max(span) - first <= _WEEKEND_ENDS


def _union(spans: Iterable[set[int]]) -> set[int]:
    return {hour for span in spans for hour in span}
