"""Reads Results straight from their topics, for commands that find no review database."""

from collections.abc import AsyncIterator
from datetime import datetime

from monitor.kafka.bus import Bus
from monitor.kafka.reader import open_reader, parse
from monitor.messages import Result


async def results_on_topics(bus: Bus, since: datetime | None = None) -> AsyncIterator[Result]:
    """Yield each Result that was written since then, once. Each app's come in order."""
    existing = await bus.topics()
    seen: set[int] = set()
    for topic in (bus.settings.topic("results"), bus.settings.topic("conversations")):
        if topic not in existing:
            continue
        async with open_reader(bus, topic) as reader:
            ranges = await reader.ranges_since(since) if since else None
            async for message in reader.read(ranges):
                result = parse(message, Result)
                if result and hash(result.id) not in seen:
                    seen.add(hash(result.id))
                    yield result
