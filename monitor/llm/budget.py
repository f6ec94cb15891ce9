"""Holds the day's spend against `budget.daily_usd`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime

from monitor.common.clock import utc_now
from monitor.errors import BudgetSpent


class Budget:
    """Counts one process's spend. A call reserves an estimate, and settles the cost later."""

    def __init__(
        self, daily_usd: float | None = None, clock: Callable[[], datetime] = utc_now
    ) -> None:
        self.daily_usd = daily_usd
        self.clock = clock
        self.day = clock().date()
        self.spent_usd = 0.0
        self.reserved_usd = 0.0
        self._calls = self._pauses = 0
        self._changed = asyncio.Event()

    async def reserve(self, estimate_usd: float) -> None:
        while not await self.can_afford(estimate_usd) or self._pauses:
            if not self._calls and not self._pauses:
                raise BudgetSpent(self.daily_usd or 0)
            await self._change()  # The calls in flight may yet cost less than their estimates.
        self._calls += 1
        self.reserved_usd += estimate_usd

    def settle(self, estimate_usd: float, cost_usd: float) -> None:
        self.roll_over_day()
        self._calls -= 1
        self.reserved_usd = self.reserved_usd - estimate_usd if self._calls else 0.0
        self.spent_usd += cost_usd
        self._changed.set()

    @asynccontextmanager
    async def pause_calls(self) -> AsyncIterator[None]:
        """Wait until no call is in flight, and let none start until the block is left."""
        self._pauses += 1
        try:
            while self._calls:
                await self._change()
            yield
        finally:
            self._pauses -= 1
            self._changed.set()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def can_afford(self, estimate_usd: float) -> bool:
        return self.daily_usd is None or self.owed_usd() + estimate_usd <= self.daily_usd

    def owed_usd(self) -> float:
        self.roll_over_day()
        return self.spent_usd + self.reserved_usd

    def roll_over_day(self) -> None:
        if (today := self.clock().date()) != self.day:
            self.day = today
            self.spent_usd = 0.0
