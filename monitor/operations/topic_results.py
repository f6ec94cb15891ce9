"""Reads Results straight from their topics, for commands that find no review database."""

from collections.abc import AsyncIterator
from datetime import datetime

from monitor.kafka.bus import Bus
from monitor.kafka.reader import open_reader, parse
from monitor.messages import Result
from monitor.state.tables import State


async def results_on_topics(bus: Bus, since: datetime | None = None) -> AsyncIterator[Result]:
    """Yield each Result that was written since then, once, unless it was forgotten."""
    state = State(bus)
    await state.load()
    seen: set[int] = set()
    async for written in all_results_on_topics(bus, since):
        result = state.forgotten.tombstones.allowed(written)
        if result and hash(result.id) not in seen:
            seen.add(hash(result.id))
            yield result


async def all_results_on_topics(bus: Bus, since: datetime | None = None) -> AsyncIterator[Result]:
    """Yield every Result as it was written, repeats included. Each app's come in order."""
    existing = await bus.topics()
    for topic in (bus.settings.topic("results"), bus.settings.topic("conversations")):
        if topic not in existing:
            continue
        async with open_reader(bus, topic) as reader:
            ranges = await reader.ranges_since(since) if since else None
            async for message in reader.read(ranges):
                if result := parse(message, Result):
                    yield result
