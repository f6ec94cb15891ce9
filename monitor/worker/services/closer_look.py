"""Carries the Looks of `sampling.closer_look` over the state topic, and follows them."""

import asyncio
from collections.abc import Mapping
from datetime import datetime

from pydantic import ValidationError

from monitor.common import metrics
from monitor.common.clock import utc_now
from monitor.common.logging import log
from monitor.judging.sampling import app_rate, choose
from monitor.messages import Raise, Record
from monitor.pipeline.heartbeats import Counted
from monitor.reporting.sample_rate import SampleRate, sample_rate
from monitor.watching.closer_look.follower import LookFollower
from monitor.watching.closer_look.look import Look
from monitor.watching.closer_look.planner import LookPlanner
from monitor.worker.role import Role, RoleContext
from monitor.worker.services.scoring import Scoring

PREFIX = "checkpoint/looks/v1/"  # An older release passes over these keys without a word.
_UPDATE_SECONDS = 0.5


class Looks(Role):
    """It holds each app's newest Look. It is in no registry: other roles require it."""

    def __init__(self, context: RoleContext) -> None:
        super().__init__(context)
        self.by_app: dict[str, Look] = {}
        context.state.listeners[PREFIX] = self._take

    def planner(self) -> LookPlanner:
        return LookPlanner(self.config.look_limits, self.by_app)

    async def write(self, looks: Mapping[str, Look | None]) -> None:
        for app, look in looks.items():
            before = self.by_app.get(app)
            if look and look.reason != (before and before.reason):
                log.info("the sample rate changes", app=app, reason=look.reason or "base")
        state = self.context.state
        await asyncio.gather(*(state.write(PREFIX + app, look) for app, look in looks.items()))

    def _take(self, app: str, value: bytes) -> None:
        self.by_app.pop(app, None)
        try:
            if value:
                self.by_app[app] = Look.model_validate_json(value)
        except ValidationError:
            log.warning("a raise can't be read, so the base rate applies", app=app)


class LookFollowing(Role):
    """It is in no registry: the score and review roles require it when the setting is there."""

    def __init__(self, context: RoleContext) -> None:
        super().__init__(context)
        self._looks = context.require(Looks)
        self._scoring = context.require(Scoring)
        limits = self.config.look_limits
        self._follower = LookFollower(limits, self._scoring.name, utc_now().date())
        self._scoring.look_spend = self._follower.spend

    async def run(self) -> None:
        while True:
            heartbeats = list(self.context.state.heartbeats.values())
            self._follower.update(self._looks.by_app, heartbeats, utc_now())
            await asyncio.sleep(_UPDATE_SECONDS)

    def offer(self, record: Record, now: datetime, thinning: float) -> tuple[Raise | None, bool]:
        """Return the raise for a record, and whether only that raise gets it judged."""
        raise_ = self._follower.raise_for(record) if thinning == 1 else None
        choice = raise_ and choose(record, self.config.sampling, now, 1, raise_)
        if choice and not choice.sampling.without_raise:
            self._follower.count_extra(record)
            return raise_, True
        return raise_, False

    def count(self, app: str, outcome: Counted, *, is_extra: bool) -> None:
        """Count what became of a record that was offered."""
        if outcome == "scored":
            self._follower.count_judged()
        elif outcome == "skipped" and is_extra:
            self._follower.give_back(app)

    def sample_rate(self, app: str) -> SampleRate:
        base = app_rate(app, self.config.sampling)
        return sample_rate(base, self._scoring.budget.thinning, self._follower.statuses.get(app))

    def update_metrics(self) -> None:
        metrics.sample_rate.clear()
        for app in self._scoring.activity.apps():
            present = self.sample_rate(app)
            metrics.sample_rate.labels(metrics.app_label(app), present.reason).set(present.rate)
