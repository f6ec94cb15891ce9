"""Where a group starts in each partition that it is given.

It goes on from its commit, if that is of the same topic. Otherwise it reads the partition whole,
unless the group is new and was told to read only what comes from now on.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition

from monitor.common import metrics
from monitor.common.logging import log
from monitor.kafka.bus import Bus
from monitor.kafka.commits import Commits
from monitor.kafka.offsets import Commit
from monitor.kafka.topic_ids import differ, id_of_existing


class KnownTopics(Protocol):
    """Remembers which topics a group has read. Kafka deletes a group's commits with the topic."""

    def id_of(self, group: str, topic: str) -> str | None:
        """Return the id that the topic had, which may be empty, or None if it was never read."""

    async def remember(self, group: str, topic: str, topic_id: str) -> None: ...


@dataclass(frozen=True)
class Start:
    commit: Commit
    topic_id: str


class Starts:
    def __init__(
        self,
        bus: Bus,
        kafka: AIOKafkaConsumer,
        group: str,
        commits: Commits,
        known: KnownTopics | None,
    ) -> None:
        self._bus = bus
        self._kafka = kafka
        self._group = group
        self._commits = commits
        self._known = known
        self._ids: dict[str, str] = {}
        self._first: dict[TopicPartition, Start] = {}
        self._past_the_end: set[TopicPartition] = set()

    async def of_new_topics(self, topics: Collection[str]) -> dict[TopicPartition, Start]:
        """Return the ends of the topics that are new to the group. One made anew is not new."""
        ends = {}
        for topic in topics:
            known_id = self._known_id(topic)
            topic_id = await id_of_existing(self._bus, topic)
            if known_id is not None and not (known_id and known_id == topic_id):
                continue
            numbers = await self._bus.partitions(topic)
            partitions = [TopicPartition(topic, number) for number in numbers]
            if await self._commits.fetch(partitions):
                continue
            if known_id:
                self._report_reset(topic, "the group's offsets were deleted, or have expired")
            for at, end in (await self._kafka.end_offsets(partitions)).items():
                ends[at] = Start(Commit(end), topic_id)
        return ends

    def begin_at(self, ends: Mapping[TopicPartition, Start]) -> None:
        """Note the ends before a new group joins, so that a later partition is read whole."""
        self._first |= ends
        for topic in sorted({at.topic for at in ends}):
            log.info(
                "a new group reads only what comes from now on."
                " `monitor replay --since 1h` scores earlier messages",
                topic=topic,
            )

    def forget_first(self, topics: Collection[str]) -> None:
        """Drop the noted ends of topics with commits. If those vanish, the topic is a new one."""
        self._first = {at: end for at, end in self._first.items() if at.topic not in topics}

    def start_over(self, at: TopicPartition) -> None:
        """Pass over the partition's commit when it is next given to us."""
        self._past_the_end.add(at)

    async def of(self, partitions: list[TopicPartition]) -> dict[TopicPartition, Start]:
        # The ids come first: offsets under an id that is too old only cause a second reading.
        topics = {at.topic for at in partitions}
        ids = {topic: await id_of_existing(self._bus, topic) for topic in topics}
        earliest = await self._kafka.beginning_offsets(partitions)
        progress = await self._commits.take_over(partitions)
        starts = {}
        made_anew = {topic for topic in ids if differ(self._known_id(topic) or "", ids[topic])}
        for at in partitions:
            start = self._first.get(at)
            if at in progress:
                start = Start(progress[at], progress[at].topic_id)
            if start and differ(start.topic_id, ids[at.topic]):
                made_anew.add(at.topic)
                start = None
            if start is None or at in self._past_the_end:
                starts[at] = Start(Commit(earliest[at]), ids[at.topic])
            else:
                starts[at] = Start(start.commit, ids[at.topic])
        for topic in sorted(made_anew):
            self._report_reset(topic, "a topic was deleted and made anew; reading it whole")
        self.forget_first({at.topic for at in progress})
        self._past_the_end.clear()
        self._ids |= ids
        return starts

    async def expect(self, topics: Collection[str]) -> None:
        """Note topics that don't exist yet, so that they are read whole even after a restart."""
        for topic in topics:
            if self._known and self._known.id_of(self._group, topic) is None:
                await self._known.remember(self._group, topic, "")

    async def remember_topics(self) -> None:
        if self._known is None:
            return
        for topic, topic_id in self._ids.items():
            if self._known.id_of(self._group, topic) != topic_id:
                await self._known.remember(self._group, topic, topic_id)

    def _known_id(self, topic: str) -> str | None:
        if topic in self._ids or self._known is None:
            return self._ids.get(topic)
        return self._known.id_of(self._group, topic)

    def _report_reset(self, topic: str, event: str) -> None:
        metrics.offset_resets.labels(topic).inc()
        log.error(event, group=self._group, topic=topic)
