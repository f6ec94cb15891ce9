"""Keeps a limit on how long each of our own topics holds logged text."""

import asyncio

from monitor.common.clock import HOUR_SECONDS, utc_now
from monitor.kafka.own_retention import bound_own_topics
from monitor.worker.service import Service

_CHECK_SECONDS = 6 * HOUR_SECONDS


class TopicRetention(Service):
    async def run(self) -> None:
        while True:
            await bound_own_topics(
                self.context.bus, self.context.state.retention_notices, utc_now()
            )
            await asyncio.sleep(_CHECK_SECONDS)
