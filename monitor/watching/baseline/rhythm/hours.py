"""A signal's history by the hour, and the days that it falls into."""

from dataclasses import dataclass
from itertools import cycle
from operator import mul, sub
from statistics import median
from typing import NamedTuple

from monitor.common.clock import DAY_HOURS
from monitor.model.moments import Moments

MIN_DAY_WEIGHT = 20  # A day counts from this weight.
_MIN_DAY_SHARE = 0.1  # And from this share of the median day's. Needed by `evenings` at 3,000.
_MIN_VARIANCE = 1e-6


class Day(NamedTuple):
    number: int
    weight: float
    mean: float


@dataclass(slots=True)
class Hours:
    """Holds the weight and the weighted total of a signal for each of some consecutive hours."""

    first: int  # A midnight in UTC.
    weights: list[float]
    totals: list[float]

    @property
    def weight(self) -> float:
        return sum(self.weights)

    @property
    def mean(self) -> float:
        return sum(self.totals) / self.weight

    def every(self) -> range:
        return range(self.first, self.first + len(self.weights))

    def sums_of(self, stretch: list[int]) -> Moments:
        """Return the weight and the total of some consecutive hours."""
        places = slice(stretch[0] - self.first, stretch[-1] + 1 - self.first)
        return Moments(sum(self.weights[places]), sum(self.totals[places]))

    def with_results(self) -> list[int]:
        return [self.first + place for place, weight in enumerate(self.weights) if weight]

    def without(self, left_out: set[int]) -> "Hours":
        kept = Hours(self.first, list(self.weights), list(self.totals))
        for hour in left_out:
            place = hour - self.first
            if 0 <= place < len(self.weights):
                kept.weights[place] = 0.0
                kept.totals[place] = 0.0
        return kept

    def before(self, hour: int) -> "Hours":
        return self.without(set(range(hour, self.every().stop)))

    def since(self, hour: int) -> "Hours":
        return self.without(set(range(self.first, hour)))

    def minus(self, pattern: list[float]) -> "Hours":
        """Subtract a repeating pattern that is indexed by the hour modulo its length."""
        if not pattern:
            return self
        turn = self.first % len(pattern)
        expected = map(mul, self.weights, cycle(pattern[turn:] + pattern[:turn]))
        return Hours(self.first, self.weights, list(map(sub, self.totals, expected)))

    def minus_day_means(self, day_start: int) -> "Hours":
        totals: list[float] = []
        for start in range(day_start - DAY_HOURS, len(self.weights), DAY_HOURS):
            day = slice(max(0, start), start + DAY_HOURS)
            mean = self.mean_of(day)
            hours = zip(self.weights[day], self.totals[day], strict=True)
            totals += [total - mean * weight for weight, total in hours]
        return Hours(self.first, self.weights, totals)

    def mean_of(self, places: slice) -> float:
        """Return the mean of some hours, or 0 if they have no results."""
        return sum(self.totals[places]) / (sum(self.weights[places]) or 1)

    def hourly_means(self) -> list[float]:
        return [self.mean_of(slice(hour, None, DAY_HOURS)) for hour in range(DAY_HOURS)]

    def days(self, day_start: int) -> list[Day]:
        """Return the days that have enough results, given the hour in UTC at which one begins."""
        days = []
        for start in range(day_start - DAY_HOURS, len(self.weights), DAY_HOURS):
            day = slice(max(0, start), start + DAY_HOURS)
            weight = sum(self.weights[day])
            if weight >= MIN_DAY_WEIGHT:
                number = (self.first + start + DAY_HOURS // 2) // DAY_HOURS
                days.append(Day(number, weight, sum(self.totals[day]) / weight))
        least = _MIN_DAY_SHARE * median([day.weight for day in days] or [0])
        return [day for day in days if day.weight >= least]


class Noise(NamedTuple):
    """Gives the variance of one result, which for a rate depends on the rate."""

    level: float
    variance: float | None  # None for a rate.

    def at(self, shift: float = 0.0) -> float:
        rate = self.level + shift
        return max(rate * (1 - rate) if self.variance is None else self.variance, _MIN_VARIANCE)


def weekday(hour: int) -> int:
    """Return the day of the week, where Monday is 0. The epoch began on a Thursday."""
    return (hour // DAY_HOURS + 3) % 7
