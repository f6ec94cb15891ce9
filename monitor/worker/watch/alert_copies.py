"""Keeps a wordless copy of each alert on the state topic. See `state/alert_history.py` for why."""

import asyncio
from collections import defaultdict

from monitor.common.clock import utc_now
from monitor.common.limits import limit_reached
from monitor.kafka.own_retention import shorten_alerts_retention
from monitor.kafka.reader import KafkaMessage, open_reader, parse
from monitor.messages import Alert
from monitor.privacy.tombstones import without_keywords
from monitor.state.alert_history import published_at
from monitor.state.rows import AlertCopy
from monitor.state.tables import ALERT_COPY_DAYS
from monitor.worker.service import Service, WorkerContext

MOST_ENDED_ALERTS = 2000  # Every worker holds the copies in memory.


class AlertCopying(Service):
    """Every `watch` replica runs it, and they all write the same rows."""

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._bus = context.bus
        self._state = context.state
        self._copies = context.state.alert_copies
        self._waiting: dict[str, AlertCopy] = {}
        self._has_waiting = asyncio.Event()
        self._keywords: defaultdict[str, set[str]] = defaultdict(set)  # By firing alert.

    async def run(self) -> None:
        is_read = asyncio.Event()
        topic = self._bus.settings.topic("alerts")
        async with open_reader(self._bus, topic) as reader, asyncio.TaskGroup() as tasks:
            tasks.create_task(reader.follow(self._take, is_read))
            await is_read.wait()
            await self._write_waiting()
            await shorten_alerts_retention(self._bus)  # Only now is nothing lost by that.
            while True:
                await self._has_waiting.wait()
                await self._write_waiting()

    def _take(self, message: KafkaMessage) -> None:
        alert = parse(message, Alert)
        at = published_at(message)
        if alert is None or (utc_now() - at).days >= ALERT_COPY_DAYS:
            return
        wordless = self._state.forgotten.tombstones.clean_alert(self._wordless(alert))
        key = _key_of(alert)
        known = self._waiting.get(key) or self._copies.get(key)
        if known is None or alert.update > known.alert.update:
            self._waiting[key] = AlertCopy(at=at, alert=wordless)
            self._has_waiting.set()

    def _wordless(self, alert: Alert) -> Alert:
        """Drop the examples and keywords. A summary may repeat the keywords of an earlier one."""
        keywords = self._keywords[alert.id]
        keywords.update(alert.keywords)
        if alert.status == "resolved":
            del self._keywords[alert.id]
        return without_keywords(alert.model_copy(update={"keywords": [*keywords], "examples": []}))

    async def _write_waiting(self) -> None:
        self._has_waiting.clear()
        waiting = self._waiting
        self._waiting = {}
        if not waiting:
            return
        offsets = await asyncio.gather(*(self._copies.put(*row) for row in waiting.items()))
        await self._state.read_through(max(offsets))
        await self._delete_oldest_ended()

    async def _delete_oldest_ended(self) -> None:
        ended = [copy for copy in self._copies.values() if copy.alert.status == "resolved"]
        ended.sort(key=lambda copy: copy.at, reverse=True)
        too_old = {copy.alert.id for copy in ended[MOST_ENDED_ALERTS:]}
        if not too_old:
            return
        limit_reached("alert_history", "The oldest ended alerts are no longer listed.")
        rows = [(key, copy.alert) for key, copy in self._copies.items() if copy.alert.id in too_old]
        # Resolutions go last, so that a crash leaves no alert looking as if it were firing.
        for status in ("firing", "resolved"):
            keys = [key for key, alert in rows if alert.status == status]
            await asyncio.gather(*map(self._copies.delete, keys))


def _key_of(alert: Alert) -> str:
    """Keep three messages of an alert: its first, its latest update, and its resolution."""
    return f"{alert.id}/{'updated' if alert.is_update else alert.status}"
