"""Remembers four weeks of a signal by the hour, and learns from them what to expect of it.

It learns what recurs and ends, never what stays. The hours of an alarm teach a level or a pattern
only if the signal returned to normal, and then rose again a day or a week later.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import median
from struct import Struct
from typing import NamedTuple

from monitor.watching.seasonality import (
    DAY,
    WEEK,
    Fit,
    Hours,
    Noise,
    calm_hours_level,
    fit,
    weekday,
)

_DAYS_KEPT, _DAYS_TRUSTED = 28, 14  # The history's length, and how much of it makes a full fit.
_HOUR, _WHOLE_DAY = Struct("<2f"), Struct(f"<{2 * DAY}f")  # A weight and a total for each hour.
_MIN_WEIGHT = 200  # The least history, in results, that anything is learnt from.
_LONGEST_WEEKLY, _SHORTEST_DAY = 84, 10  # The hours of a long weekend, and of a bad day.
_WEEKEND_STARTS, _WEEKEND_ENDS = 4 * DAY + 10, 7 * DAY + 20  # From Monday in UTC, for any zone.
_USUAL_SPREADS = 3  # A day within this many spreads of the level is an ordinary day.
_MILD = 0.2  # A day may be ordinary if it is this close, in standard deviations of one result.
_FIX_PARTS, _FIX_PART_HOURS, _FIX_BEFORE = 3, 28, 6 * DAY  # A fix holds in each of these parts.
_FIX_ERRORS, _FIX_SPREADS = 4, 2.5  # A fix exceeds so many standard errors and spreads together.
_LEAST_RISE = 4  # Times the least fix, so twice `min_change`. Runs of bad days are usually smaller.
_SPREAD_WHILE_RISEN = 0.4  # The share of the spread that days in a lasting rise are allowed.
_TWICE = 2
_DAYS_TO_ANNOUNCE = 3

HourSpan = tuple[int, int]  # The first and the last hour of an alarm.


class Shift(NamedTuple):
    """Says how far from its baseline a signal is expected to be in some hour.

    `low` and `high` cover the hours on either side too, since jobs run late and clocks change.
    """

    low: float = 0.0
    usual: float = 0.0
    high: float = 0.0


NO_SHIFT = Shift()


class Lesson(NamedTuple):
    """Holds what a signal's history has to be read against."""

    now: int
    ended: list[HourSpan]
    open: list[HourSpan]
    level: float
    variance: float | None  # None for a rate.
    min_change: float
    from_first_sight: bool  # An alarm in the first night or weekend is taken to be a rhythm.
    can_be_fixed: bool


class LearntLevel(NamedTuple):
    mean: float
    weight: float
    fixed: bool = False  # It fell and stayed down, so older results no longer count.
    explained: frozenset[int] = frozenset()  # Alarmed hours that turned out to be a daily pattern.


@dataclass(slots=True)
class Rhythm:
    history: dict[int, bytes] = field(default_factory=dict)  # By day.
    shifts: list[float] = field(default_factory=list)  # By hour of the week. Empty if flat.
    trough: float = 0.0  # The lowest of the shifts.
    spread: float = 0.0
    level: float = 0.0  # The level at which the shifts were learnt.
    days: int = 0  # The days that they were learnt from.
    bad_hours: list[int] = field(default_factory=list)  # Those in UTC that are twice as bad.

    @property
    def trusted(self) -> bool:
        return self.days >= _DAYS_TRUSTED

    def record(self, hour: int, weight: float, total: float) -> None:
        day = hour // DAY
        start = hour % DAY * _HOUR.size
        packed = self.history.get(day) or bytes(_WHOLE_DAY.size)
        old_weight, old_total = _HOUR.unpack_from(packed, start)
        cell = _HOUR.pack(old_weight + weight, old_total + total)
        self.history[day] = packed[:start] + cell + packed[start + _HOUR.size :]
        if len(self.history) > _DAYS_KEPT + 1:
            del self.history[min(self.history)]

    def shift(self, hour: int) -> Shift:
        if not self.shifts:
            return NO_SHIFT
        near = [self.shifts[(hour + step) % WEEK] for step in (-1, 0, 1)]
        return Shift(min(near), near[1], max(near))

    def patterns_only(self) -> "Rhythm":
        """Return a copy with no history, for a baseline that starts again at another level."""
        return replace(self, history={})

    def learn(self, lesson: Lesson) -> LearntLevel | None:
        """Fit the history again. Return the level if it should replace the running baseline."""
        hours = self._hours(lesson.now)
        if not 0 < sum(hours.totals) < sum(hours.weights):
            return None
        nightly = self._find_nightly(hours, lesson)
        abnormal, implausible, recurring = self._sort_alarms(hours, lesson)
        abnormal = abnormal - nightly
        implausible = implausible - nightly
        recurring |= bool(nightly)
        normal = hours.without(abnormal)
        if sum(normal.weights) < _MIN_WEIGHT:
            return None
        since = self._find_fix(normal, lesson) if lesson.can_be_fixed and not lesson.open else None
        after = set(range(since, lesson.now + DAY)) if since else set()
        known = normal.without(after)
        days = sum(any(known.weights[n : n + DAY]) for n in range(0, len(known.weights), DAY))
        # A short history replaces a longer one's patterns only once those have caused false alarms.
        refit = days >= min(self.days, _DAYS_TRUSTED) or recurring
        level = None
        if refit or not (self.shifts or self.spread or lesson.open):
            found, known = _fit_before_any_rise(known, hours.without(implausible | after), lesson)
            self._adopt(found, days, known, lesson)
            if self.shifts or self.spread or recurring or found.rise:
                level = LearntLevel(found.level, sum(known.weights), explained=frozenset(nightly))
        elif not lesson.open:
            self.days -= 1
        if since:
            self._forget_before(since)
            fixed = normal.without(set(range(normal.first, since)))
            mean = max(fixed.minus(self.shifts or [0.0]).mean, fixed.mean / 2)
            return LearntLevel(mean, sum(fixed.weights), fixed=True)
        return level

    def _hours(self, now: int) -> Hours:
        today = now // DAY
        self.history = {day: b for day, b in self.history.items() if day >= today - _DAYS_KEPT}
        first = min([today, *self.history])
        empty = bytes(_WHOLE_DAY.size)
        cells = list[float]()
        for day in range(first, today + 1):
            cells += _WHOLE_DAY.unpack(self.history.get(day, empty))
        return Hours(first * DAY, cells[::2], cells[1::2])

    def _forget_before(self, hour: int) -> None:
        self.history = {day: packed for day, packed in self.history.items() if day >= hour // DAY}
        if packed := self.history.get(hour // DAY):
            start = hour % DAY * _HOUR.size
            self.history[hour // DAY] = bytes(start) + packed[start:]

    def _sort_alarms(self, hours: Hours, lesson: Lesson) -> tuple[set[int], set[int], bool]:
        """Return the hours that are not normal, those not even plausible, and if any recurred."""
        ended, going = _hours_of_alarms(hours.first, lesson)
        alarmed = set().union(*ended, *going)
        if not alarmed:
            return set(), set(), False
        short = set().union(*(span for span in ended if len(span) < DAY))
        brief = set().union(*(span for span in ended if len(span) <= _LONGEST_WEEKLY))
        calm = {hours.first + n for n, weight in enumerate(hours.weights) if weight} - alarmed
        recurring = {h for h in short if not short.isdisjoint((h - DAY, h + DAY, h - 2 * DAY))}
        recurring |= {h for h in short if h + 2 * DAY in short}
        recurring |= {h for h in brief if h - WEEK in brief or h + WEEK in brief}
        normal = set(recurring)
        plausible = set[int]()
        calm_daily = {h % DAY for h in calm}
        calm_weekly = {h % WEEK for h in calm}
        # An alarm that is older than the history was raised against days that are no longer in it.
        first = hours.first + next(n for n, weight in enumerate(hours.weights) if weight)
        from_first_sight = lesson.from_first_sight and all(a >= first for a, _ in lesson.ended)
        if from_first_sight:
            normal |= {hour for hour in short if hour % DAY not in calm_daily}
        mild = _MILD * math.sqrt(Noise(lesson.level, lesson.variance).at())
        residuals = hours.minus(self.shifts or [0.0]).minus([lesson.level])
        for span in ended + going:
            if len(span) < _SHORTEST_DAY:
                continue
            inside = slice(min(span) - hours.first, max(span) + 1 - hours.first)
            excess = abs(sum(residuals.totals[inside]) / (sum(residuals.weights[inside]) or 1))
            if excess <= max(mild, _USUAL_SPREADS * self.spread):
                plausible |= span
            if span <= brief and excess <= _USUAL_SPREADS * self.spread:
                normal |= span
            elif span <= brief and from_first_sight and _is_weekend(min(span), max(span)):
                normal |= {hour for hour in span if hour % WEEK not in calm_weekly}
        abnormal = alarmed - normal.difference(*going)
        return abnormal, abnormal - plausible, bool(recurring)

    def _find_nightly(self, hours: Hours, lesson: Lesson) -> set[int]:
        """Return the hours of long alarms that are only a daily peak with normal hours between.

        With light traffic, one night's alarm may last until the next night renews it.
        """
        ended, going = _hours_of_alarms(hours.first, lesson)
        nightly = set[int]()
        noise = Noise(lesson.level, lesson.variance)
        for span in (span for span in ended + going if len(span) > DAY):
            outside = set(range(hours.first, lesson.now + DAY)) - span
            residuals = hours.without(outside).minus(self.shifts or [0.0]).minus([lesson.level])
            if (between := calm_hours_level(residuals, noise)) is not None:
                known = max(_MIN_WEIGHT, sum(hours.without(span).weights))
                mild = _MILD * math.sqrt(noise.at()) * (0.5 if self.trusted else 0.8)
                if between < mild + 2 * math.sqrt(noise.at(between) / known):
                    nightly |= span
        return nightly

    def _find_fix(self, normal: Hours, lesson: Lesson) -> int | None:
        """Return the hour from which the signal has been clearly better for days, if it has."""
        hours = normal.minus(self.shifts or [0.0])
        end = lesson.now - normal.first
        latest = end - _FIX_PARTS * _FIX_PART_HOURS
        earliest = next(n for n, weight in enumerate(hours.weights) if weight) + _FIX_BEFORE
        if latest < earliest or (old := sum(hours.weights[:latest])) < _MIN_WEIGHT:
            return None
        before = sum(hours.totals[:latest]) / old
        parts = []
        for start in range(latest, end, _FIX_PART_HOURS):
            part = slice(start, start + _FIX_PART_HOURS)
            parts.append((sum(hours.weights[part]), sum(hours.totals[part])))
        if (new := sum(weight for weight, _ in parts)) < _MIN_WEIGHT:
            return None
        drop = before - sum(total for _, total in parts) / new
        error = math.sqrt(Noise(before, lesson.variance).at() * (1 / old + 1 / new))
        if drop < max(lesson.min_change, _FIX_SPREADS * self.spread + _FIX_ERRORS * error):
            return None
        if any(total > (before - 0.6 * drop) * weight for weight, total in parts):
            return None
        # The sum of the distances from halfway between the two levels peaks where the fix began.
        sums = list(accumulate(hours.minus([before - drop / 2]).totals))
        since = 1 + max(range(earliest - DAY, end), key=sums.__getitem__)
        return normal.first + since if since <= latest else None

    def _adopt(self, found: Fit, days: int, normal: Hours, lesson: Lesson) -> None:
        self.shifts = [round(shift, 5) for shift in found.shifts] if any(found.shifts) else []
        self.trough = min(self.shifts, default=0.0)
        self.spread = found.spread
        self.level = found.level
        self.days = days
        self.bad_hours = []
        rest = found.level + median(found.daily)
        noise = Noise(found.level, lesson.variance)
        for hour, shift in enumerate(found.daily):
            weights = [weight for weight in normal.weights[hour::DAY] if weight]
            if len(weights) >= _DAYS_TO_ANNOUNCE:
                error = math.sqrt(noise.at(shift) / sum(weights))
                if found.level + shift - error >= _TWICE * max(rest, error):
                    self.bad_hours.append(hour)


def _fit_before_any_rise(normal: Hours, plausible: Hours, lesson: Lesson) -> tuple[Fit, Hours]:
    """Return the fit and the hours that it rests on, which leave out a rise that is going on.

    A rise that hides in the spread of single days would otherwise be learnt day by day. So its
    days teach nothing, and since they are no run of luck, less of the spread is allowed them.
    """
    found = fit(normal, plausible, lesson.now, lesson.variance)
    if not found.rise or found.rise.size < _LEAST_RISE * lesson.min_change:
        return found._replace(rise=None), normal
    risen = set(range(found.rise.since, lesson.now + DAY))
    normal = normal.without(risen)
    earlier = fit(normal, plausible.without(risen), lesson.now, lesson.variance)
    spread = earlier.spread * (1 if lesson.open else _SPREAD_WHILE_RISEN)
    return earlier._replace(spread=spread, rise=found.rise), normal


def _hours_of_alarms(first: int, lesson: Lesson) -> tuple[list[set[int]], list[set[int]]]:
    """Return the hours of each ended alarm, and of each open one, from the hour `first` on."""
    ended = [set(range(max(a, first), min(b, lesson.now) + 1)) for a, b in lesson.ended]
    return ended, [set(range(max(a, first), lesson.now + DAY)) for a, _ in lesson.open]


def _is_weekend(first: int, last: int) -> bool:
    start = weekday(first) * DAY + first % DAY
    return start >= _WEEKEND_STARTS and start + last - first <= _WEEKEND_ENDS
