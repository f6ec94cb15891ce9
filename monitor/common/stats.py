"""Intervals, so that no rate or mean is shown without one."""

import math
import statistics
from typing import Annotated, NamedTuple

from pydantic import PlainSerializer

Z95 = 1.959964


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def as_percent(self) -> str:
        return f"{self.estimate:.1%} (95% interval {self.low:.1%} to {self.high:.1%})"


def rate_interval(hits: float, total: float, z: float = Z95) -> Interval:
    """Return Wilson's interval, which holds up for small counts and rates near 0 or 1."""
    if not total:
        return Interval(0.0, 0.0, 1.0)
    rate = hits / total
    pull = z * z / total
    centre = (rate + pull / 2) / (1 + pull)
    half = z * math.sqrt(max(0.0, rate * (1 - rate)) / total + pull / (4 * total)) / (1 + pull)
    return Interval(rate, max(0.0, centre - half), min(1.0, centre + half))


Bounds = Annotated[Interval, PlainSerializer(Interval._asdict)]
"""In JSON, an object with `estimate`, `low` and `high`."""


def z_for(tail: float) -> float:
    """Return how many standard errors leave `tail` of a normal distribution beyond them."""
    return -statistics.NormalDist().inv_cdf(tail)


def t_for(tail: float, degrees: float) -> float:
    """As `z_for` for Student's t, by Wallace's formula: within 4% from 4 degrees of freedom."""
    z = z_for(tail) * (8 * degrees + 3) / (8 * degrees + 1)
    return math.sqrt(degrees * math.expm1(z * z / degrees))
