"""Divides what is left of the day's budget among the apps. It has no I/O and no clock.

Shares are max-min fair over the whole day: every app may spend up to one common level, and what
a quiet app does not need raises that level for the others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.common.clock import DAY_SECONDS

_FOR_EVERYONE = 0.1  # This much of what is left also goes to apps that have had their share.
_SLOPE = 0.25  # Thinning sets in over this much of the reserve, so a burst meets no cliff.
_FOR_NEWCOMERS = 0.5  # Work that can't be thinned must leave this much of the reserve.
_LEAST_THINNING = 1e-9  # Thinning never reaches 0, so every record keeps a chance and a weight.


@dataclass(frozen=True, slots=True)
class AppUse:
    """What one app takes from the budget, on all replicas together."""

    spent_usd: float = 0.0
    recent_demand: float = 0.0
    """What it would spend in a second with no thinning, going by the last ten minutes."""
    usual_demand: float = 0.0
    """The same, going by the whole day. It keeps a share for an app that comes and goes."""
    count: int = 1
    """How many apps are like this one."""


class Thinning(NamedTuple):
    """Shares of an app's usual sample."""

    now: float = 1.0
    lasting: float = 1.0
    """Where it will settle if the app's traffic goes on as it is."""


class _Want(NamedTuple):
    has: float
    more: float
    apps: int


class Shares:
    """One division. It still serves for a moment after the figures have moved on."""

    def __init__(
        self, uses: Sequence[AppUse], left_usd: float, seconds_left: float, thin_from: float
    ) -> None:
        self._seconds_left = seconds_left
        self._day_left = seconds_left / DAY_SECONDS
        self._thin_from = thin_from
        left_usd = max(left_usd, 0)
        afresh = [_Want(0, self._wanted(use), use.count) for use in uses]
        self._floor = _level(afresh, _FOR_EVERYONE * left_usd)
        floors = sum(self._floor_of(use) * use.count for use in uses)
        self._level = _level([self._above_floor(use) for use in uses], left_usd - floors)
        self._all_reserved = sum(self.reserved_for(use) * use.count for use in uses)

    def reserved_for(self, use: AppUse) -> float:
        """Return what no other app may take from this one, even for a short burst."""
        return min(self._allowance(use), self._level * self._day_left)

    def thinning(self, use: AppUse, left_usd: float, reserved_usd: float) -> Thinning:
        """Judge all of an app until `thin_from` of its share, and then make the rest last.

        `reserved_usd` is what this division had reserved for the app itself.
        """
        needed = use.recent_demand * self._seconds_left
        # Rounded, or an app that gets all that it wants would be thinned by a sum's last bit.
        pace = round(self._allowance(use) / needed, 9) if needed else 1.0
        lasting = min(max(pace, _LEAST_THINNING), 1.0)
        into_reserve = self._part_of_reserve_used(use, left_usd, reserved_usd)
        slope = 1 - into_reserve / _SLOPE
        return Thinning(now=min(max(lasting, slope), 1.0), lasting=lasting)

    def has_room(self, use: AppUse, left_usd: float, reserved_usd: float) -> bool:
        """Say whether an app may do work that is not thinned, such as a forced record."""
        into_reserve = self._part_of_reserve_used(use, left_usd, reserved_usd)
        return into_reserve < 1 - _FOR_NEWCOMERS * self._day_left

    def _part_of_reserve_used(self, use: AppUse, left_usd: float, reserved_usd: float) -> float:
        """Return 0 for an app that has spent `thin_from` of all it can have, and 1 for all."""
        for_others = self._all_reserved - reserved_usd
        share = use.spent_usd + max(left_usd - for_others, 0)
        used = use.spent_usd / share if share else 1.0
        return (used - self._thin_from) / (1 - self._thin_from)

    def _allowance(self, use: AppUse) -> float:
        """Return what an app may spend in the rest of the day."""
        want = self._above_floor(use)
        return self._floor_of(use) + min(max(self._level - want.has, 0), want.more)

    def _wanted(self, use: AppUse) -> float:
        return max(use.recent_demand, use.usual_demand) * self._seconds_left

    def _floor_of(self, use: AppUse) -> float:
        return min(self._wanted(use), self._floor)

    def _above_floor(self, use: AppUse) -> _Want:
        floor = self._floor_of(use)
        return _Want(use.spent_usd + floor, self._wanted(use) - floor, use.count)


def _level(wants: Sequence[_Want], amount: float) -> float:
    """Pour `amount` in, always to those who have least, and return the level that it reaches.

    The level is infinite if there is enough for all.
    """
    changes = [(want.has, want.apps) for want in wants]
    changes += [(want.has + want.more, -want.apps) for want in wants]
    level = 0.0
    filling = 0
    for height, change in sorted(changes):
        needed = (height - level) * filling
        if needed > amount:
            return level + amount / filling
        amount -= needed
        level = height
        filling += change
    return math.inf
