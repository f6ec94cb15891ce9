"""The scorer that the roles of one process share, with the budget that all replicas share."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from typing import Any

from monitor.common import metrics
from monitor.common.concurrency import within
from monitor.errors import Unreachable
from monitor.judging.scorer import Scorer
from monitor.messages import CheckResult, LookSpend, Record, Result
from monitor.pipeline.heartbeats import ActivityCounter, HeartbeatPublisher
from monitor.pipeline.paid_work import drain_paid_work
from monitor.worker.role import Role, RoleContext
from monitor.worker.services.rubric_reload import RubricReloader

_LAST_HEARTBEAT_SECONDS = 2
_BUSY_SHARE = 0.75  # With this share of its calls in flight, concurrency is what limits a judge.


class Scoring(Role):
    """It is in no registry: it runs whenever a role that calls a model requires it."""

    sections = ("judge", "rubric", "sampling", "budget", "privacy", "conversations")

    def __init__(self, context: RoleContext) -> None:
        super().__init__(context)
        self.activity = ActivityCounter()
        self._heartbeats = HeartbeatPublisher(context.state, self.config.budget, self._status)
        self.name, self.budget = self._heartbeats.name, self._heartbeats.budget
        self.look_spend: Callable[[], LookSpend | None] = lambda: None
        self.reloader = RubricReloader(self.config.rubric_names)
        self.scorer = Scorer(self.config, self.budget)

    async def start(self, resources: AsyncExitStack) -> None:
        await resources.enter_async_context(self.scorer)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.reloader.run(self.scorer))
                await self._heartbeats.run()
        finally:
            if self.context.stop.is_set():
                with suppress(TimeoutError):
                    await within(_LAST_HEARTBEAT_SECONDS, self._heartbeats.beat(stopped=True))

    async def drain_paid_work(self, tasks: Collection[asyncio.Task[Any]]) -> bool:
        return await drain_paid_work(self.scorer, self.config.kafka.drain_seconds, tasks)

    async def score_for_api(
        self, record: Record, checks: dict[str, CheckResult] | None = None
    ) -> Result:
        """Score a record that came over HTTP. Raises Unreachable once the worker is stopping."""
        await self.context.state.caught_up.wait()  # The day's spend must be known.
        if self.context.stop.is_set():
            raise Unreachable(
                "The worker is stopping. Send the request again once it is back, or to another"
                " replica."
            )
        result = await self.scorer.score(record, origin="api", checks=checks)
        metrics.other_results.labels("api").inc()
        return result

    def update_metrics(self) -> None:
        metrics.input_wait.set(self._waited_seconds())

    def _waited_seconds(self) -> float:
        inputs = self.context.consumers.get(None)
        behind = [at for at, each in inputs.partitions.items() if each.lag] if inputs else []
        return max([0.0, *(self.activity.waits.get(at, 0.0) for at in behind)])

    def _bottleneck(self) -> str:
        """Name the setting that holds scoring back."""
        judge = self.config.judge
        client = self.scorer.evaluator.client
        fix = "Add replicas, up to the input topic's number of partitions"
        if client and client.limiter.delay() > 0 and judge.requests_per_minute:
            fix = f"Raise judge.requests_per_minute (now {judge.requests_per_minute:g})"
        elif client and client.limiter.delay() > 0 and judge.tokens_per_minute:
            fix = f"Raise judge.tokens_per_minute (now {judge.tokens_per_minute:g})"
        elif client and client.limiter.limit < judge.max_concurrency:
            fix = "The judge's server limits or fails calls, so raise its quota or capacity"
        elif client and client.limiter.in_flight >= _BUSY_SHARE * judge.max_concurrency:
            fix = f"Raise judge.max_concurrency (now {judge.max_concurrency})"
        return f"{fix}, or lower sampling.rate (now {self.config.sampling.rate:g})."

    def _status(self) -> dict[str, Any]:
        inputs = self.context.consumers.get(None)
        return {
            "waited_seconds": round(self._waited_seconds(), 1),
            "bottleneck": self._bottleneck() if inputs and inputs.lag else None,
            "apps": self.activity.apps(),
            "look_spend": self.look_spend(),
            "empty_since": self.activity.empty_since,
            "scores": inputs is not None,
            "lag": inputs.lag if inputs else 0,
            "judge_down_since": self.scorer.down_since,
            "judge_problem": self.scorer.problem,
        }
