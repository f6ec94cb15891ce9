"""This process's heartbeats: what it has seen of each app, and what it has spent."""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from monitor.common import metrics
from monitor.common.clock import utc_now
from monitor.kafka.reader import KafkaMessage
from monitor.llm.settings import BudgetSettings
from monitor.llm.shared_budget import SharedBudget
from monitor.messages import Activity, Heartbeat
from monitor.state.topic import StateTopic

_HEARTBEAT_SECONDS = 2
_MAX_APPS = 500
_EMPTY_MESSAGES_TO_REPORT = 10

Counted = Literal["seen", "scored", "skipped", "failed", "no_context"]


class ActivityCounter:
    """Counts each app's records by what became of them."""

    def __init__(self) -> None:
        self._apps: dict[str, Counter[str]] = {}
        self._empty_since: datetime | None = None
        self._empty_messages = 0
        self.waits: dict[tuple[str, int], float] = {}
        """By topic and partition, the seconds that its latest message had waited."""

    def count(self, app: str, outcome: Counted) -> None:
        if app not in self._apps:
            if len(self._apps) >= _MAX_APPS:
                # The quieter half goes, so that a flood of one-off names keeps no real app out.
                busiest = sorted(self._apps.items(), key=lambda each: -each[1]["seen"])
                self._apps = dict(busiest[: _MAX_APPS // 2])
            self._apps[app] = Counter(no_context=0)
        self._apps[app][outcome] += 1

    def count_message(self, *, has_records: bool) -> None:
        """Track messages without records. They belong to no app, but many are worth an alert."""
        self._empty_messages = 0 if has_records else self._empty_messages + 1
        self._empty_since = None if has_records else self._empty_since or utc_now()

    def note_wait(self, message: KafkaMessage, arrived_at: float) -> None:
        self.waits[message.topic, message.partition] = time.time() - arrived_at

    def apps(self) -> dict[str, Activity]:
        return {app: Activity(**counts) for app, counts in self._apps.items()}

    @property
    def empty_since(self) -> datetime | None:
        return self._empty_since if self._empty_messages >= _EMPTY_MESSAGES_TO_REPORT else None


class HeartbeatPublisher:
    """Publishes the budget's figures, with the other Heartbeat fields that `status` returns."""

    def __init__(
        self, state: StateTopic, budget: BudgetSettings, status: Callable[[], dict[str, Any]]
    ) -> None:
        self.budget = SharedBudget(budget, self._others, self._announce)
        self._state = state
        self._status = status
        self.name = uuid.uuid4().hex[:12]
        self._in_order = asyncio.Lock()

    async def run(self) -> None:
        while True:
            self.budget.give_back()
            self.budget.rethin()
            metrics.budget_spent.set(self.budget.spent_share())
            metrics.budget_thinning.set(self.budget.thinning)
            await self.beat()
            await self._state.drop_old()
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def beat(self, *, stopped: bool = False) -> int:
        """Publish one heartbeat, and return its offset."""
        budget = self.budget
        async with self._in_order:
            heartbeat = Heartbeat(
                scorer=self.name,
                at=utc_now(),
                day=budget.day,
                spent_usd=budget.spent_usd,
                claimed_usd=0 if stopped else budget.claimed_usd,
                demand_usd_per_second=budget.demand_usd_per_second,
                daily_usd=budget.daily_usd,
                thinning=budget.thinning,
                stopped=stopped,
                **self._status(),
            )
            return await self._state.write(f"heartbeat/{self.name}", heartbeat)

    async def _announce(self) -> None:
        await self._state.read_through(await self.beat())

    def _others(self) -> list[Heartbeat]:
        return [each for each in self._state.heartbeats.values() if each.scorer != self.name]
