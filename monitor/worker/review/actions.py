"""Carries out, through Kafka, what people ask for on the web pages and over the API."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from monitor.common.clock import utc_now
from monitor.errors import Unreachable
from monitor.kafka.bus import Bus
from monitor.messages import Alert
from monitor.notifying.silences import Silence
from monitor.operations.alerts import accept_alert, silence_alerts, unsilence_alerts
from monitor.operations.forget import forget
from monitor.reviewing.forgetting import Forgotten, Subject
from monitor.store.database import Database
from monitor.worker.service import WorkerContext

_GIVE_UP_SECONDS = 30


class KafkaActions:
    def __init__(self, context: WorkerContext, database: Database) -> None:
        self._context = context
        self._state = context.state
        self._database = database

    async def accept(self, alert: Alert) -> None:
        async with self._kafka() as bus:
            await accept_alert(bus, alert.id)
            await self._state.catch_up()

    def is_accepted(self, alert: Alert) -> bool:
        return alert.id in self._state.accepted

    async def silence(self, alert: Alert, duration: timedelta) -> None:
        async with self._kafka() as bus:
            await silence_alerts(bus, duration, alert.app, alert.kind)
            await self._state.catch_up()

    async def unsilence(self, alert: Alert) -> None:
        async with self._kafka() as bus:
            await unsilence_alerts(bus, alert.app, alert.kind)
            await self._state.catch_up()

    def silence_of(self, alert: Alert) -> Silence | None:
        covering = (each for each in self._state.silences.values() if each.covers(alert, utc_now()))
        return max(covering, key=lambda silence: silence.until, default=None)

    async def forget(self, subject: Subject, dry_run: bool) -> Forgotten:
        return await forget(self._context.config, self._database, subject, dry_run)

    @asynccontextmanager
    async def _kafka(self) -> AsyncIterator[Bus]:
        """Lend the worker's bus, which would wait for ever, to a request that can't."""
        if not self._state.caught_up.is_set():
            raise Unreachable("The worker has not reached Kafka yet. Try again in a moment.")
        try:
            async with asyncio.timeout(_GIVE_UP_SECONDS):
                yield self._context.bus
        except TimeoutError:
            raise Unreachable(
                self._context.bus.problem or "Kafka did not answer in time."
            ) from None
