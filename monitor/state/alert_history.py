"""The messages of all alerts: those on the alerts topic, and the copies of those that expired.

An alert quotes the judge and the users, so its topic keeps it no longer than Results are kept. A
copy without those words stays on the state topic, since an alert may fire for longer than that.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from monitor.kafka.bus import Bus
from monitor.kafka.partitioning import partition_for
from monitor.kafka.reader import KafkaMessage, open_reader, parse
from monitor.messages import Alert
from monitor.state.rows import AlertCopy


@dataclass(frozen=True)
class Published:
    alert: Alert
    at: datetime
    partition: int
    offset: int | None
    """None for a copy of a message that is no longer on the topic."""


def published_at(message: KafkaMessage) -> datetime:
    return datetime.fromtimestamp(message.timestamp / 1000, UTC)


async def read_alert_history(bus: Bus, copies: Iterable[AlertCopy]) -> list[Published]:
    """Return each message, in the order in which those of one app were published."""
    topic = bus.settings.topic("alerts")
    if topic not in await bus.topics():
        return []
    on_topic = []
    async with open_reader(bus, topic) as reader:
        async for message in reader.read():
            if alert := parse(message, Alert):
                at = published_at(message)
                on_topic.append(Published(alert, at, message.partition, message.offset))
    still_there = {_identity(each.alert) for each in on_topic}
    partitions = await bus.partitions(topic)
    expired = [
        Published(copy.alert, copy.at, partition_for(copy.alert.app, partitions), None)
        for copy in copies
        if _identity(copy.alert) not in still_there
    ]
    expired.sort(key=lambda each: (each.at, each.alert.status == "resolved", each.alert.update))
    return expired + on_topic


def _identity(alert: Alert) -> tuple[str, str, int]:
    return alert.id, alert.status, alert.update
