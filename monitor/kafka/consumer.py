"""The one consumer, shared by every role. Its commits never pass unfinished work.

No FastStream mode gives many calls in flight per partition with at-least-once delivery, because
each commits the fetch position. So this polls, hands each partition to a handler, and commits
what the partition's OffsetTracker says is finished.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition, errors

from monitor.common import concurrency, metrics
from monitor.common.concurrency import cancel, until, within
from monitor.common.lease import Lease
from monitor.common.logging import log
from monitor.kafka.buffers import bounded_fetcher
from monitor.kafka.bus import FAULTS, Bus, describe
from monitor.kafka.commits import Commits
from monitor.kafka.offsets import Commit
from monitor.kafka.partition import AssignedPartition, Handler
from monitor.kafka.reader import UNDECODABLE, KafkaMessage, Undecodable, stop_consumer

COMMIT_SECONDS = 0.25
_BATCH = 200
_STUCK_SECONDS = 120
# The lease is this share of the time that the group waits for a member, and is renewed this often.
_LEASE_SHARE = 0.8
_RENEWALS_PER_LEASE = 4
_REJOIN_SECONDS = 10  # What a rebalance allows beyond the drain.
_EVICTED_DRAIN_SECONDS = 2  # The time to publish answers that are paid for already.
_NOWHERE = TopicPartition("", 0)
Drain = Callable[[list[asyncio.Task[None]]], Awaitable[bool]]
FirstStart = Callable[[str, dict[tuple[str, int], int]], Awaitable[None]]


class Consumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        bus: Bus,
        name: str | None,
        topics: Sequence[str],
        handler: Handler,
        *,
        from_latest: bool = False,
        drain: Drain | None = None,
        first_start: FirstStart | None = None,
        least_fetch_bytes: int = 1,
    ) -> None:
        """Join the group `group_id.name`, or the scorers' group when there is no name.

        `drain` ends the handlers at a stop or a rebalance, and says whether they finished.
        `first_start` gets the group's name and the end of each partition that is new to it.
        The broker waits up to 0.1 s for `least_fetch_bytes`, since few large fetches cost less CPU.
        """
        self.group = ".".join(filter(None, [bus.settings.group_id, name]))
        self.partitions: dict[TopicPartition, AssignedPartition] = {}
        self.ready = asyncio.Event()
        rebalance = bus.settings.drain_seconds + _REJOIN_SECONDS
        self.lease = Lease(_LEASE_SHARE * min(bus.settings.session_timeout_seconds, rebalance))
        self._bus = bus
        self._name = name
        self._topics = set(topics)
        self._handler = handler
        self._from_latest = from_latest
        self._first_start = first_start
        self._least_fetch_bytes = least_fetch_bytes
        self._drain = drain or partial(concurrency.drain, bus.settings.drain_seconds)
        self._running: dict[TopicPartition, asyncio.Task[None]] = {}
        self._opening: asyncio.Task[None] | None = None
        self._kafka: Any = None
        self._stopping = False
        self._paused: set[TopicPartition] = set()
        self._polled_at: float | None = None
        self._wanted_more = asyncio.Event()
        self._tasks = asyncio.TaskGroup()

    @property
    def alive(self) -> bool:
        return self._polled_at is None or time.monotonic() - self._polled_at < _STUCK_SECONDS

    @property
    def lag(self) -> int:
        return sum(each.lag for each in self.partitions.values())

    def arrived_at(self, message: KafkaMessage) -> float:
        """Return a message's timestamp, moved to when we can tell that it must have come."""
        partition = self.partitions.get(TopicPartition(message.topic, message.partition))
        earliest = partition.arrivals.not_before(message.offset) if partition else 0.0
        stated = (message.timestamp or 0) / 1000
        now = time.time()
        return max(stated, earliest) if 0 < stated < now else now

    @property
    def _evicted(self) -> bool:
        """Say whether the group has gone on without us. aiokafka has no public sign of it."""
        return bool(self._kafka._coordinator.generation < 0)

    async def run(self, stop: asyncio.Event) -> None:
        """Consume until `stop`, then drain and commit."""
        await until(stop, self._connect())
        if self._kafka is None:
            return
        self._commits = Commits(self._bus, self._kafka, self.group)
        try:
            async with self._tasks:
                jobs = (self._subscribe, self._poll, self._keep_committing, self._measure_lag)
                background = [self._tasks.create_task(job()) for job in jobs]
                await stop.wait()
                self._stopping = True
                await self._release()
                await cancel(*background)
        finally:
            self._stopping = True
            await stop_consumer(self._kafka)

    async def _connect(self) -> None:
        settings = self._bus.settings
        self._kafka = await self._bus.start_consumer(
            group_id=self.group,
            fetch_min_bytes=self._least_fetch_bytes,
            auto_offset_reset="none",  # We want to know, and say so.
            session_timeout_ms=int(settings.session_timeout_seconds * 1000),
            heartbeat_interval_ms=int(min(1000, settings.session_timeout_seconds * 300)),
            rebalance_timeout_ms=int((settings.drain_seconds + _REJOIN_SECONDS) * 1000),
        )

    async def _subscribe(self) -> None:
        """Subscribe to the topics that exist, and again as each of the others appears."""
        present = self._topics & await self._bus.topics()
        if self._from_latest or self._first_start:
            find = partial(self._commits.ends_if_new, present)
            ends = await self._bus.with_retries(f"join {self.group}", find)
            if self._from_latest:
                self._commits.begin_at(ends)
            if self._first_start:
                await self._first_start(self.group, ends)
        if missing := sorted(self._topics - present):
            log.warning(
                "waiting for a topic that doesn't exist yet, or lacks the Describe ACL."
                " Check kafka.input_topics",
                topics=missing,
            )
        if not present:
            self.ready.set()
        subscribed: set[str] = set()
        while True:
            if present != subscribed:
                await self._release()
                self._kafka.subscribe(sorted(subscribed := present), listener=self)
            if present == self._topics:
                return
            await asyncio.sleep(2)
            present = present | (self._topics & await self._bus.topics())

    # aiokafka swallows a listener's errors and may poll meanwhile, so the work is done in tasks.

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        for at in assigned:
            self._kafka.seek(at, 0)
            self._kafka.pause(at)
        if not self._stopping:
            self._opening = self._tasks.create_task(self._open(sorted(assigned)))

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self._release()

    async def _open(self, partitions: list[TopicPartition]) -> None:
        if partitions:
            joining = partial(self._bus.with_retries, f"join {self.group}")
            asked_at = time.time()
            ends = await joining(lambda: self._kafka.end_offsets(partitions))
            for at, start in (await joining(lambda: self._commits.starts(partitions))).items():
                self._take(at, start, ends[at])
                self.partitions[at].arrivals.note_end(ends[at], asked_at)
            self.lease.end()  # Until the broker confirms that they are still ours.
            await self._commit()
        self.ready.set()
        log.info("reading", group=self.group, partitions=len(partitions))

    def _take(self, at: TopicPartition, start: Commit, end: int) -> None:
        partition = AssignedPartition(at.topic, at.partition, start, end, self._wanted_more.set)
        self.partitions[at], self._running[at] = (
            partition,
            self._tasks.create_task(self._handle(partition)),
        )
        self._kafka.seek(at, start.offset)
        self._kafka.resume(at)

    async def _handle(self, partition: AssignedPartition) -> None:
        self.lease.bind()
        await partition.run(self._handler)

    async def _release(self) -> None:
        """Start nothing new, let the work in flight finish, commit, and give up the partitions."""
        if self._opening:
            await cancel(self._opening)
        owned = dict(self.partitions)
        running = list(self._running.values())
        for partition in owned.values():
            partition.close()
        if running and self._evicted:
            log.warning("the group gave our partitions away while we were silent", group=self.group)
            self.lease.end()
            await concurrency.drain(_EVICTED_DRAIN_SECONDS, running)
        elif running and not await self._drain(running):
            log.warning("unfinished work is left for the next owner", group=self.group)
        await self._commit()
        for at, partition in owned.items():
            if self.partitions.pop(at, None):
                self._commits.release(at, partition.offsets)
                del self._running[at]
                self._show_lag(at, None)

    async def _poll(self) -> None:
        while True:
            self._polled_at = time.monotonic()
            self._wanted_more.clear()
            wanted = self._wanted()
            # Briefly while some are full, so that they are refilled as soon as they have room.
            wait_ms = 0 if not wanted else 500 if len(wanted) == len(self.partitions) else 20
            try:
                try:
                    # Even when full, or the group would take us for dead.
                    await self._fetch(wanted or [_NOWHERE], wait_ms, _BATCH)
                except UNDECODABLE:
                    await self._step_over_undecodable(wanted)
                if not wanted:
                    async with asyncio.timeout(0.2):
                        await self._wanted_more.wait()
            except TimeoutError:
                pass
            except errors.OffsetOutOfRangeError as error:
                await self._recover(*error.args[0])
            except FAULTS as error:
                self._report(error)
                await asyncio.sleep(1)
            await asyncio.sleep(0)

    def _wanted(self) -> list[TopicPartition]:
        """List the partitions to fetch for, which are none while the buffers are full."""
        owned = self.partitions
        fetcher = bounded_fetcher(self._kafka)
        ahead = {at for at, partition in owned.items() if partition.waits_for_others}
        if ahead or self._paused:
            assigned = self._kafka.assignment() & owned.keys()
            self._kafka.pause(*(ahead - self._paused) & assigned)
            self._kafka.resume(*(self._paused - ahead) & assigned)
            self._paused = ahead
            fetcher.drop_if_full(ahead)
        fits = fetcher.note_held(sum(each.held_bytes for each in owned.values()), len(owned))
        return [at for at, partition in owned.items() if fits and partition.wants_more]

    async def _fetch(self, partitions: list[TopicPartition], wait_ms: int, most: int) -> bool:
        try:
            async with asyncio.timeout(2):  # It blocks for as long as a rebalance lasts.
                found = await self._kafka.getmany(*partitions, timeout_ms=wait_ms, max_records=most)
        except UNDECODABLE:
            # aiokafka has moved past the messages that it decoded first, and dropped them.
            for at in self._kafka.assignment() & self.partitions.keys():
                self._kafka.seek(at, self.partitions[at].offsets.next)
            raise
        for at in found.keys() & self.partitions.keys():
            self.partitions[at].offer(found[at])
        return bool(found)

    async def _step_over_undecodable(self, partitions: list[TopicPartition]) -> None:
        """Fetch one message at a time, to find the corrupt one and hand on a stand-in for it."""
        for at in partitions:
            try:
                for _ in range(_BATCH):
                    if not await self._fetch([at], 500, 1):
                        break
            except UNDECODABLE:
                if partition := self.partitions.get(at):
                    partition.offer([Undecodable(at.topic, at.partition, partition.offsets.next)])
                    self._kafka.seek(at, partition.offsets.next)

    async def _recover(self, at: TopicPartition) -> None:
        """Go on from the start of the topic, because our offset is no longer in it."""
        partition = self.partitions.get(at)
        try:
            start = (await self._kafka.beginning_offsets([at]))[at]
        except FAULTS:
            return  # The next poll meets the same error.
        if partition is None or partition is not self.partitions.get(at) or partition.closing:
            return
        metrics.offset_resets.labels(at.topic).inc()
        where = {"group": self.group, "topic": at.topic, "partition": at.partition}
        if (lost := start - partition.offsets.next) > 0:
            log.error("messages were lost to retention before they were read", lost=lost, **where)
            if self._name is None:
                metrics.skipped.labels("lost_to_retention").inc(lost)
            partition.offsets.advance(start)
            self._kafka.seek(at, start)
        else:
            log.error("our offset is past the topic's end; reading it from its start", **where)
            partition.close()
            self._running[at].cancel()
            self._take(at, Commit(start), start)

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(COMMIT_SECONDS)
            await self._commit()

    async def _commit(self) -> None:
        """Commit what is finished. A failure costs nothing yet, as the next commit repeats it.

        The broker takes a commit only from a member of the group, so each one renews the lease.
        """
        if self._evicted:  # A group that is empty would take it, and be set back.
            self.lease.end()
            return
        trackers = {at: partition.offsets for at, partition in self.partitions.items()}
        asked_at = time.monotonic()
        due = self.lease.age > self.lease.seconds / _RENEWALS_PER_LEASE
        try:
            async with asyncio.timeout(3):
                if await self._commits.store(trackers, even_unchanged=due) or not trackers:
                    self.lease.renew(asked_at)
        except FAULTS as error:
            if not isinstance(error, errors.CommitFailedError | errors.IllegalStateError):
                self._report(error)

    async def _measure_lag(self) -> None:
        """Ask for the end offsets. A full consumer fetches nothing, so it can't see lag grow."""
        while True:
            await asyncio.sleep(1)
            if not (owned := dict(self.partitions)):
                continue
            asked_at = time.time()
            try:
                ends = await within(5, self._kafka.end_offsets(list(owned)))
            except FAULTS as error:
                self._report(error)
                continue
            self._bus.recovered(self.group)
            for at, partition in owned.items():
                if not partition.closing:
                    partition.note_end(ends[at], asked_at)
                    with suppress(errors.IllegalStateError):
                        partition.offsets.advance(await self._kafka.position(at))
                    self._show_lag(at, partition.lag)

    def _report(self, error: Exception) -> None:
        self._bus.report(self.group, describe(f"read as the group {self.group}", error))

    def _show_lag(self, at: TopicPartition, lag: int | None) -> None:
        gauge = metrics.role_lag if self._name else metrics.consumer_lag
        labels = [*filter(None, [self._name]), at.topic, str(at.partition)]
        gauge.labels(*labels).set(lag or 0)
        if lag is None:
            gauge.remove(*labels)  # Or two replicas would both report it.
