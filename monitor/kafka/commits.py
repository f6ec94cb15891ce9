"""A group's stored offsets: where each partition starts, and storing how far it has come."""

import asyncio
from collections.abc import Iterable, Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from monitor.common.logging import log
from monitor.kafka.bus import Bus
from monitor.kafka.offsets import METADATA_LIMIT, Commit, OffsetTracker


class Commits:
    def __init__(self, bus: Bus, kafka: AIOKafkaConsumer, group: str) -> None:
        self._bus = bus
        self._kafka = kafka
        self._group = group
        self._first_offsets: dict[TopicPartition, int] = {}
        self._stored: dict[TopicPartition, Commit] = {}
        self._released: dict[TopicPartition, Commit] = {}
        self._metadata_limit = METADATA_LIMIT
        self._in_order = asyncio.Lock()

    async def ends_if_new(self, topics: Iterable[str]) -> dict[TopicPartition, int]:
        """Return the end offsets of those topics that the group has never read."""
        ends: dict[TopicPartition, int] = {}
        for topic in topics:
            partitions = [TopicPartition(topic, n) for n in await self._bus.partitions(topic)]
            if not await self._fetch(partitions):
                ends |= await self._kafka.end_offsets(partitions)
        return ends

    def begin_at(self, ends: dict[TopicPartition, int]) -> None:
        """Note the ends before a new group joins, so that a later partition is read whole."""
        self._first_offsets |= ends
        for topic in sorted({at.topic for at in ends}):
            log.info(
                "a new group reads only what comes from now on."
                " `monitor replay --since 1h` scores earlier messages",
                topic=topic,
            )

    async def starts(self, partitions: list[TopicPartition]) -> dict[TopicPartition, Commit]:
        stored = await self._fetch(partitions)
        earliest = await self._kafka.beginning_offsets(partitions)
        starts = {at: Commit(self._first_offsets.get(at, earliest[at])) for at in partitions}
        for at, commit in stored.items():
            # Our last commit may have failed. It still holds if nobody has been here since.
            untouched = commit == self._stored.get(at)
            starts[at] = self._released.get(at, commit) if untouched else commit
        self._stored = {}
        self._released = {}
        self._note(stored)
        return starts

    async def store(
        self, trackers: Mapping[TopicPartition, OffsetTracker], *, even_unchanged: bool
    ) -> bool:
        """Commit what has changed, and say whether the broker took a commit."""
        async with self._in_order:
            now = {
                at: offsets.commit(self._metadata_limit).signed()
                for at, offsets in trackers.items()
            }
            changed = {at: new for at, new in now.items() if new != self._stored.get(at)}
            if changed := changed or (now if even_unchanged else {}):
                try:
                    await self._kafka.commit({at: tuple(new) for at, new in changed.items()})
                except errors.OffsetMetadataTooLargeError:
                    self._metadata_limit //= 2
                else:
                    self._note(changed)
                    return True
            return False

    def release(self, at: TopicPartition, offsets: OffsetTracker) -> None:
        self._released[at] = offsets.commit().signed()

    def _note(self, stored: dict[TopicPartition, Commit]) -> None:
        self._stored |= stored
        # From now on, a partition with no commit is of a topic that was made anew.
        begun = {at.topic for at in stored}
        self._first_offsets = {a: o for a, o in self._first_offsets.items() if a.topic not in begun}

    async def _fetch(self, partitions: list[TopicPartition]) -> dict[TopicPartition, Commit]:
        found = await self._bus.admin.list_consumer_group_offsets(self._group, None, partitions)
        if len(found) != len(partitions):
            # aiokafka drops the reply's error, so a coordinator that is loading seems to know none.
            raise errors.GroupLoadInProgressError
        return {at: Commit(c.offset, c.metadata or "") for at, c in found.items() if c.offset >= 0}
