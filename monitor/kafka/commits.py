"""A group's stored offsets: reading them, and storing how far each partition has come."""

import asyncio
from collections.abc import Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from monitor.kafka.bus import Bus
from monitor.kafka.offsets import METADATA_LIMIT, Commit
from monitor.kafka.partition import AssignedPartition


class Commits:
    def __init__(self, bus: Bus, kafka: AIOKafkaConsumer, group: str) -> None:
        self._bus = bus
        self._kafka = kafka
        self._group = group
        self._stored: dict[TopicPartition, Commit] = {}
        self._released: dict[TopicPartition, Commit] = {}
        self._metadata_limit = METADATA_LIMIT
        self._in_order = asyncio.Lock()

    async def fetch(self, partitions: list[TopicPartition]) -> dict[TopicPartition, Commit]:
        """Return the broker's commit for each partition that has one."""
        found = await self._bus.admin.list_consumer_group_offsets(self._group, None, partitions)
        if len(found) != len(partitions):
            # aiokafka drops the reply's error, so a coordinator that is loading seems to know none.
            raise errors.GroupLoadInProgressError
        return {
            at: Commit(stored.offset, stored.metadata or "")
            for at, stored in found.items()
            if stored.offset >= 0
        }

    async def take_over(self, partitions: list[TopicPartition]) -> dict[TopicPartition, Commit]:
        """Return how far the group has come in those of these partitions that it has read."""
        stored = await self.fetch(partitions)
        progress = dict(stored)
        for at, commit in stored.items():
            # Our last commit may have failed. It still holds if nobody has been here since.
            if at in self._released and commit == self._stored.get(at):
                progress[at] = self._released[at]
        self._stored = stored
        self._released = {}
        return progress

    async def store(
        self, partitions: Mapping[TopicPartition, AssignedPartition], *, even_unchanged: bool
    ) -> bool:
        """Commit what has changed, and say whether the broker took a commit."""
        async with self._in_order:
            now = {at: self._progress(partition) for at, partition in partitions.items()}
            changed = {at: new for at, new in now.items() if new != self._stored.get(at)}
            if even_unchanged and not changed:
                changed = now
            if not changed:
                return False
            try:
                await self._kafka.commit({at: tuple(new) for at, new in changed.items()})
            except errors.OffsetMetadataTooLargeError:
                self._metadata_limit //= 2
                return False
            self._stored |= changed
            return True

    def release(self, at: TopicPartition, partition: AssignedPartition) -> None:
        self._released[at] = self._progress(partition)

    def _progress(self, partition: AssignedPartition) -> Commit:
        return partition.offsets.commit(self._metadata_limit).signed(partition.topic_id)
