"""Shares one budget among replicas and restarts, and thins sampling to make it last the day.

A replica spends only what it has claimed in a heartbeat. It reads its own heartbeat back before
it spends, so it has seen every earlier claim, and together the claims fit the budget. A replica
that crashes is taken to have spent its claim.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime

from monitor.common.clock import DAY_SECONDS, utc_now
from monitor.llm.budget import Budget
from monitor.llm.settings import BudgetSettings
from monitor.messages import Heartbeat

_STEP = 0.005  # The share of the budget claimed ahead, and so the most that a crash wastes.
_MEMORY_SECONDS = 600  # Demand is an exponentially weighted average with this time constant.
_LEAST_THINNING = 1e-4  # Thinning never reaches 0, so every record keeps a chance and a weight.


class SharedBudget(Budget):
    def __init__(
        self,
        settings: BudgetSettings,
        others: Callable[[], Iterable[Heartbeat]],
        announce: Callable[[], Awaitable[None]],
        clock: Callable[[], datetime] = utc_now,
    ) -> None:
        """Take `announce`, which publishes our heartbeat and waits until `others` has caught up."""
        super().__init__(settings.daily_usd, clock)
        self.claimed_usd = 0.0
        self.thinning = 1.0
        self._granted_usd = 0.0
        self._thin_from = settings.thin_from
        self._others = others
        self._announce = announce
        self._claiming = asyncio.Lock()
        # Fading sums of the records offered, those let through, and what they cost.
        self._offered = self._admitted = self._cost_usd = 0.0
        self._faded_at = clock()

    async def can_afford(self, estimate_usd: float) -> bool:
        if self.daily_usd is None or self.owed_usd() + estimate_usd <= self._granted_usd:
            return True
        async with self._claiming:
            while (needed := self.owed_usd() + estimate_usd) > self._granted_usd:
                if needed > self._left_for_us():
                    return False
                self.claimed_usd = min(needed + self.daily_usd * _STEP, self._left_for_us())
                await self._announce()
                self.claimed_usd = min(self.claimed_usd, self._left_for_us())
                self._granted_usd = self.claimed_usd = max(self.claimed_usd, self.owed_usd())
        return True

    def settle(self, estimate_usd: float, cost_usd: float) -> None:
        super().settle(estimate_usd, cost_usd)
        self._cost_usd += cost_usd

    def roll_over_day(self) -> None:
        day = self.day
        super().roll_over_day()
        if self.day != day:
            self._granted_usd = self.claimed_usd = self.reserved_usd

    def give_back(self) -> None:
        """Shrink a claim that estimates made too large, so that other replicas can have it."""
        if self.daily_usd and not self._claiming.locked():
            most = self.owed_usd() + self.daily_usd * _STEP
            self._granted_usd = self.claimed_usd = min(self._granted_usd, most)

    def offer(self) -> float:
        """Count one record as demand, and give the share of its usual chance that it keeps."""
        if self.daily_usd:
            self.rethin()
            self._offered += 1
            self._admitted += self.thinning
        return self.thinning

    @property
    def demand_usd_per_second(self) -> float:
        cost_of_one = self._cost_usd / self._admitted if self._admitted else 0.0
        return cost_of_one * self._offered / _MEMORY_SECONDS

    def spent_share(self) -> float:
        spent = self.spent_usd + sum(other.spent_usd for other in self._today())
        return spent / self.daily_usd if self.daily_usd else 0.0

    def rethin(self) -> None:
        """Spread what is left over the rest of the day, at the demand of the last ten minutes."""
        now = self.clock()
        fade = math.exp(min(0, (self._faded_at - now).total_seconds()) / _MEMORY_SECONDS)
        self._offered, self._admitted = self._offered * fade, self._admitted * fade
        self._cost_usd = self._cost_usd * fade
        self._faded_at = now
        self.roll_over_day()
        spent = self.spent_share()
        if not self.daily_usd or spent < self._thin_from:
            self.thinning = 1.0
            return
        demand = self.demand_usd_per_second + sum(
            other.demand_usd_per_second
            * math.exp(min(0, (other.at - now).total_seconds()) / _MEMORY_SECONDS)
            for other in self._today()
        )
        seconds_left = DAY_SECONDS - now.timestamp() % DAY_SECONDS
        pace = (1 - spent) * self.daily_usd / (demand * seconds_left) if demand else 1.0
        # A slope over half of the reserve, so that a passing burst doesn't meet a cliff.
        slope = 1 - 2 * (spent - self._thin_from) / (1 - self._thin_from)
        self.thinning = min(1.0, max(pace, slope, _LEAST_THINNING))

    def _today(self) -> list[Heartbeat]:
        return [other for other in self._others() if other.day == self.day]

    def _left_for_us(self) -> float:
        claimed = sum(max(other.spent_usd, other.claimed_usd) for other in self._today())
        return (self.daily_usd or 0) - claimed
