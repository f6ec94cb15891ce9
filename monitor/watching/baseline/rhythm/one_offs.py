"""Finds a single bad night, which averaged over all nights would pass for a daily pattern."""

import math
from collections import defaultdict
from itertools import groupby

from monitor.common.clock import DAY_HOURS
from monitor.watching.baseline.rhythm.hours import Hours, Noise

_Z_ONE_OFF = 3.0


def one_off_hours(hours: Hours, daily: list[float], noise: Noise) -> set[int]:
    """Return each peak of a daily pattern that was far worse than on all the other days."""
    peaks: dict[float, list[list[int]]] = defaultdict(list)
    for shift, stretch in groupby(hours.every(), lambda hour: daily[hour % DAY_HOURS]):
        if shift > min(daily):
            peaks[shift].append(list(stretch))
    found: set[int] = set()
    for stretches in peaks.values():
        sums = [hours.sums_of(stretch) for stretch in stretches]
        weight = sum(each[0] for each in sums)
        total = sum(each[1] for each in sums)
        z_scores = [_z_score(*each, weight, total, noise) for each in sums]
        if max(z_scores) > _Z_ONE_OFF:
            found.update(stretches[z_scores.index(max(z_scores))])
    return found


def _z_score(own_weight, own_total, weight, total, noise):
    others = weight - own_weight
    if min(own_weight, others) < 1:
        return 0.0
    difference = own_total / own_weight - (total - own_total) / others
    return difference / math.sqrt(noise.at(total / weight) * (1 / own_weight + 1 / others))
