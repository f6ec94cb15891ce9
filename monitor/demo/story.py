"""Plays a good day and then a bad release, and follows the worker until it alerts."""

import asyncio
from collections.abc import AsyncIterator

from monitor.common.concurrency import cancel, within
from monitor.demo import traffic
from monitor.demo.display import DemoDisplay
from monitor.errors import MonitorError
from monitor.kafka.bus import Bus
from monitor.kafka.reader import KafkaMessage, open_reader, parse
from monitor.messages import Alert, Result

# Waits are counted and not timed, so a machine that stalls or sleeps uses up none of them.
_WAIT_SECONDS = 1
_WAITS_BETWEEN_NOTES = 15
_WAITS_FOR_ALERT = 180


class Story:
    def __init__(self, display: DemoDisplay) -> None:
        self._display = display
        self._news: asyncio.Queue[Result | Alert] = asyncio.Queue()
        self._alert: Alert | None = None
        self._scored = 0

    def hear(self, alert: Alert) -> None:
        """Take an alert from the webhook. Only one about quality ends the story."""
        if alert.status == "firing" and alert.kind in ("drift", "low_quality"):
            self._news.put_nowait(alert)

    async def tell(self, bus: Bus) -> Alert:
        """Return the alert, once all of the traffic has been scored."""
        records = traffic.last_day()
        before = [record for record in records if record.model == traffic.OLD_MODEL]
        async with (
            open_reader(bus, bus.settings.topic("results")) as results,
            open_reader(bus, bus.settings.topic("dead-letters")) as dead_letters,
            asyncio.TaskGroup() as tasks,
        ):
            following = [
                tasks.create_task(results.follow(self._take, asyncio.Event())),
                tasks.create_task(dead_letters.follow(_give_up, asyncio.Event())),
            ]
            tasks.create_task(traffic.play(bus, before))
            self._display.good_day(traffic.OLD_MODEL, len(before))
            async for result in self._results(len(before)):
                self._display.count(result)
            self._display.release(traffic.NEW_MODEL)
            tasks.create_task(traffic.play(bus, records[len(before) :], traffic.SECONDS_APART))
            async for result in self._results(len(records)):
                self._display.result(result)
            await cancel(*following)
        for _ in range(_WAITS_FOR_ALERT):
            if self._alert:
                return self._alert
            await self._next()
        raise MonitorError(
            f"No alert came, though all {len(records):,} replies were scored."
            " Any errors above say why."
        )

    def _take(self, message: KafkaMessage) -> None:
        if result := parse(message, Result):
            self._news.put_nowait(result)

    async def _results(self, total: int) -> AsyncIterator[Result]:
        """Yield results until `total` have come, however long that takes."""
        waits = 0
        while self._scored < total:
            if result := await self._next():
                self._scored += 1
                waits = 0
                yield result
                continue
            waits += 1
            if waits % _WAITS_BETWEEN_NOTES == 0:
                self._display.waiting(self._scored, total)

    async def _next(self) -> Result | None:
        try:
            item = await within(_WAIT_SECONDS, self._news.get())
        except TimeoutError:
            return None
        if isinstance(item, Result):
            return item
        self._alert = self._alert or item
        return None


def _give_up(_: KafkaMessage) -> None:
    raise MonitorError("The judge could not score a reply of the demo's. Any errors above say why.")
