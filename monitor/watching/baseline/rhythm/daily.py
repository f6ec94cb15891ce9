"""Finds the hours of the day that differ from the rest."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

from monitor.common.clock import DAY_HOURS
from monitor.watching.baseline.rhythm.hours import Hours, Noise

_DISTINCT = 14.0  # The squared z-score at which neighbouring hours differ.
# The rest say what a daily peak is. Needed by `together` at 3,000.
_MIN_CALM_HOURS = 6  # A daily peak leaves at least so many calm hours.
_MOST_DAYS = 0.7  # It comes on more than this share of the days.
_Z_PEAK = 4.5  # It stands this clear of the calm hours.
_CALM_SHARE = 0.35  # And so little of it is left in them.


class _Segment(NamedTuple):
    """Neighbouring hours of the day that are pooled."""

    weight: float
    total: float
    hours: list[int]

    @property
    def mean(self) -> float:
        return self.total / self.weight

    def joined(self, later: "_Segment") -> "_Segment":
        weight = self.weight + later.weight
        return _Segment(weight, self.total + later.total, self.hours + later.hours)


def find_day_start(hours: Hours) -> int:
    """Return the hour in UTC at which cutting the history into days explains most of it.

    Needed by `weekends` at 3,000.
    """
    weights = [0.0, *accumulate(hours.weights)]
    totals = [0.0, *accumulate(hours.totals)]

    def explained(day_start: int) -> float:
        cuts = [0, *range(day_start, len(weights), DAY_HOURS), len(weights) - 1]
        squares = 0.0
        for start, end in pairwise(cuts):
            weight = weights[end] - weights[start]
            total = totals[end] - totals[start]
            if weight >= 1:
                squares += total * total / weight
        return squares

    return max(range(DAY_HOURS), key=explained)


def daily_pattern(hours: Hours, noise: Noise) -> list[float]:
    """Return the mean for each hour of the day, pooling neighbours that don't clearly differ."""
    each_hour = [
        _Segment(sum(hours.weights[hour::DAY_HOURS]), sum(hours.totals[hour::DAY_HOURS]), [hour])
        for hour in range(DAY_HOURS)
    ]
    segments = [segment for segment in each_hour if segment.weight]

    def contrast(place: int) -> float:
        """Return the squared z-score between a segment and the one before it, round the clock."""
        earlier = segments[place - 1]
        later = segments[place]
        smaller = earlier if earlier.weight < later.weight else later
        pooled = (earlier.total + later.total) / (earlier.weight + later.weight)
        # The smaller one's own variance counts too, or three rare events would be a pattern.
        # Needed by `test_chance_makes_no_pattern_in_light_traffic`.
        variance = (noise.at(pooled) + noise.at(smaller.mean)) / 2
        difference = earlier.mean - later.mean
        return difference**2 / (variance * (1 / earlier.weight + 1 / later.weight))

    contrasts = [contrast(place) for place in range(len(segments))]
    while len(segments) > 1 and min(contrasts) < _DISTINCT:
        place = contrasts.index(min(contrasts))
        segments[place - 1] = segments[place - 1].joined(segments[place])
        del segments[place]
        del contrasts[place]
        for changed in ((place - 1) % len(segments), place % len(segments)):
            contrasts[changed] = contrast(changed)
    if len(segments) <= 1:
        return [0.0] * DAY_HOURS
    means = {hour: segment.mean for segment in segments for hour in segment.hours}
    return [means.get(hour, 0.0) for hour in range(DAY_HOURS)]


def calm_hours_level(span: Hours, noise: Noise) -> float | None:
    """Return the mean of the better hours, if the same hours were worse on each day of a span."""
    means = daily_pattern(span, noise)
    worse = {hour for hour in range(DAY_HOURS) if means[hour] > (min(means) + max(means)) / 2}
    if not 0 < len(worse) <= DAY_HOURS - _MIN_CALM_HOURS:
        return None
    every = span.every()
    peaks = span.without({hour for hour in every if hour % DAY_HOURS not in worse})
    # Only a return to normal counts. A regression has good hours too, before it begins.
    onset = min(peaks.with_results(), default=0)
    calm = span.without({hour for hour in every if hour % DAY_HOURS in worse or hour < onset})
    if not (calm.weight and peaks.weight):
        return None
    # The variance is pooled, or a few calm results with no failure would seem certain.
    # Needed by `office` at 300, whose alert would resolve while its cause goes on.
    error = math.sqrt(noise.at(span.mean) * (1 / calm.weight + 1 / peaks.weight))
    if peaks.mean - calm.mean < _Z_PEAK * error or calm.mean > _CALM_SHARE * peaks.mean:
        return None
    day_start = next(hour for hour in range(DAY_HOURS) if hour not in worse)
    days = peaks.days(day_start)
    halfway = (calm.mean + peaks.mean) / 2
    days_with_peak = sum(day.mean > halfway for day in days)
    return calm.mean if len(days) > 1 and days_with_peak > _MOST_DAYS * len(days) else None
