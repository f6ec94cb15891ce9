"""Kafka's id of a topic, which is the sure sign that one was deleted and made anew."""

import time
from base64 import urlsafe_b64encode
from collections.abc import Collection, Mapping

from aiokafka import errors

from monitor.common.concurrency import within
from monitor.kafka.bus import Bus
from monitor.kafka.faults import FAULTS
from monitor.kafka.internals import send_request
from monitor.kafka.protocol import NO_TOPIC_ID, TopicIdsRequest

_CHECK_SECONDS = 1
_TIMEOUT_SECONDS = 2


async def topic_ids(bus: Bus, topics: Collection[str]) -> dict[str, str]:
    """Return each topic's id as Kafka's tools print it, or "" where the broker gives none."""
    try:
        reply = await send_request(bus.admin, TopicIdsRequest(topics))
    except NotImplementedError:
        return dict.fromkeys(topics, "")
    ids = {}
    for _, topic, raw_id, *_ in reply.topics:
        ids[topic] = "" if raw_id == NO_TOPIC_ID else urlsafe_b64encode(raw_id).decode().rstrip("=")
    return ids


async def id_of_existing(bus: Bus, topic: str) -> str:
    """Return a topic's id. A missing topic is a fault, and is not taken for one without an id."""
    topic_id = (await topic_ids(bus, [topic]))[topic]
    if not topic_id and topic not in await bus.admin.list_topics():
        raise errors.UnknownTopicOrPartitionError(topic)
    return topic_id


def differ(one_id: str, other_id: str) -> bool:
    """Say whether two ids are surely those of different topics."""
    return bool(one_id and other_id and one_id != other_id)


class TopicIdCheck:
    """Notices that a topic was made anew while it is being read.

    aiokafka fetches by name, so it would go on in the new topic from its offset in the old one.
    """

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._checked_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._checked_at > _CHECK_SECONDS

    async def any_made_anew(self, known_ids: Mapping[str, str]) -> bool:
        """Ask the broker. If it doesn't answer, a later check finds out."""
        known = {topic: topic_id for topic, topic_id in known_ids.items() if topic_id}
        try:
            now = await within(_TIMEOUT_SECONDS, topic_ids(self._bus, known)) if known else {}
        except FAULTS:
            now = {}
        self._checked_at = time.monotonic()
        return any(differ(known[topic], now[topic]) for topic in now)
