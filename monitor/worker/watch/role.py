"""The `watch` role: results and heartbeats in, alerts out, with a checkpoint to resume from."""

import asyncio
import time
from collections import Counter
from datetime import datetime, timedelta
from functools import lru_cache, partial

from monitor.common import metrics
from monitor.common.clock import utc_now
from monitor.common.concurrency import drain
from monitor.common.lease import wait_for_lease
from monitor.common.logging import log
from monitor.kafka.partition import AssignedPartition
from monitor.kafka.partitioning import partition_for
from monitor.kafka.reader import KafkaMessage, open_reader, parse
from monitor.messages import Alert, Result
from monitor.notifying.alert_states import AlertStates
from monitor.notifying.links import with_links
from monitor.state.first_start import note_first_start, was_there_at_first_start
from monitor.state.forgotten import forgotten_results
from monitor.watching.checkpoints import VERSION, version_of
from monitor.watching.closer_look.planner import LookPlanner
from monitor.watching.conversations import ConversationWatcher, is_about_conversations
from monitor.watching.liveness import alive
from monitor.watching.quotes import without_examples
from monitor.watching.watcher import Watcher
from monitor.worker.process_setup import release_freed_memory
from monitor.worker.service import Service, WorkerContext
from monitor.worker.watch.checkpointing import CheckpointPace, CheckpointReader, Newest
from monitor.worker.watch.deliveries import deliver
from monitor.worker.watch.looks import write_looks

_ALERTS_REMEMBERED = 2000
_DELIVERY_DRAIN_SECONDS = 5
_FETCH_BYTES = 256 << 10


class WatchRole(Service):
    """It also delivers the alerts, with a consumer group for each receiver."""

    def __init__(self, context: WorkerContext) -> None:
        super().__init__(context)
        self._settings = self.config.alerts
        self._bus = context.bus
        self._state = context.state
        self._watchers: dict[AssignedPartition, Watcher] = {}
        self._published = AlertStates(_ALERTS_REMEMBERED)
        self._partitions: dict[str, list[int]] = {}  # By topic.
        self._read_only: set[str] = set()  # The keys that hold a later release's checkpoints.
        self._alerts_read = asyncio.Event()
        self._stored = CheckpointReader(self._state)
        kafka = self.config.kafka
        desk_url = self.config.review.public_url
        first_start = partial(note_first_start, self._state)
        results = context.consume(
            "watch",
            [kafka.topic("results")],
            self._consume,
            first_start=first_start,
            least_fetch_bytes=_FETCH_BYTES,
        )
        self._group = results.group
        self._conversations = kafka.topic("conversations")
        if self.config.conversations:
            context.consume("watch.conversations", [self._conversations], self._consume)
        briefly = partial(drain, min(_DELIVERY_DRAIN_SECONDS, kafka.drain_seconds))
        for receiver in self._settings.receivers:
            handler = partial(deliver, self._bus, self._state, receiver, desk_url)
            context.consume(receiver.name, [kafka.topic("alerts")], handler, drain=briefly)

    async def run(self) -> None:
        """Follow the alerts topic, to hear other watchers and not repeat our own after a crash."""

        def take(message: KafkaMessage) -> None:
            if alert := parse(message, Alert):
                self._published.add(alert)
                for watcher in self._watchers.values():
                    watcher.note_alert(alert)

        async with open_reader(self._bus, self._bus.settings.topic("alerts")) as reader:
            await reader.follow(take, self._alerts_read)

    async def _consume(self, partition: AssignedPartition) -> None:
        """Watch one partition. It writes alert, checkpoint, commit, so a crash loses nothing."""
        partition.offsets.commit_up_to = partition.start
        newest = await self._stored.newest(self._checkpoints_of(partition), partition.number)
        self._partitions[partition.topic] = await self._bus.partitions(partition.topic)
        async with open_reader(self._bus, partition.topic) as reader:
            end = (await reader.ranges())[partition.number].stop
        watcher = await self._restore(partition, newest, end)
        planner = None
        if self.config.sampling.closer_look and partition.topic != self._conversations:
            planner = LookPlanner(self.config.look_limits, self._state.looks)
        read_through = partition.start - 1
        ticked_at = stale_at = time.monotonic()
        pace = CheckpointPace(ticked_at)
        stale = timedelta(minutes=self._settings.historical_after_minutes)

        @lru_cache(4096)  # Asked of every app, every second.
        def owns(app: str) -> bool:
            return partition_for(app, self._partitions[partition.topic]) == partition.number

        try:
            async for batch in partition.batches():
                await wait_for_lease()
                now = utc_now()
                alerts = list[Alert]()
                # All at once, which is quicker: see `next_stage`.
                for message, result in [(each, parse(each, Result)) for each in batch]:
                    if read_through < end <= message.offset:  # Before a new result can page again.
                        await self._reconcile(watcher, partition, alerts)
                    if result:
                        old = bool(result.critical) and self._is_preexisting(message, result)
                        alerts += watcher.observe(result, now, message.offset, preexisting=old)
                        stale_at = time.monotonic() if now - result.at > stale else stale_at
                    read_through = message.offset
                if ticks := time.monotonic() - ticked_at >= 1:
                    caught_up = self._caught_up(partition, now, time.monotonic() - stale_at)
                    heartbeats = list(self._state.heartbeats.values())
                    alerts += watcher.tick(now, heartbeats, owns, caught_up)
                    ticked_at = time.monotonic()
                for alert in alerts:
                    await self._publish(alert)
                if ticks and read_through + 1 >= end:  # All that a former owner read is replayed.
                    await self._reconcile(watcher, partition, alerts)
                    if planner:
                        looks = planner.plan(watcher.apps(), now, heartbeats, owns)
                        await write_looks(self._state.looks, looks)
                if batch:
                    partition.finish_through(read_through)
                    pace.note_results(time.monotonic())
                if alerts or pace.is_due(time.monotonic()):
                    largest = await self._save(partition, watcher, read_through)
                    pace.note_saved(time.monotonic(), largest)
            await self._save(partition, watcher, read_through)
        finally:
            del self._watchers[partition]

    def _firing_in(self, partition: AssignedPartition) -> list[Alert]:
        """List the topic's firing alerts that are this partition's to watch.

        If conversations are turned off, their alerts fall to the turns' watcher, which ends them.
        """
        return [
            alert
            for alert in self._published.firing.values()
            if partition_for(alert.app, self._partitions[partition.topic]) == partition.number
            and bool(self.config.conversations and is_about_conversations(alert))
            == (partition.topic == self._conversations)
        ]

    def _checkpoints_of(self, partition: AssignedPartition) -> str:
        return "checkpoint/" + "conversations/" * (partition.topic == self._conversations)

    def _is_preexisting(self, message: KafkaMessage, result: Result) -> bool:
        """Say whether a record is older than the scorers' group, or its Result older than ours."""
        was_there = partial(was_there_at_first_start, self._state)
        if source := result.source:
            place = source.topic, source.partition, source.offset
            if was_there(self.config.kafka.group_id, *place, source.logged_at or result.at):
                return True
            # Scorers that started with us may have been quicker to join their group.
            waited = (utc_now() - result.judged_at).total_seconds()
            if waited < 60 * self._settings.historical_after_minutes:
                return False
        place = message.topic, message.partition, message.offset
        return was_there(self._group, *place, result.judged_at)

    def _caught_up(
        self, partition: AssignedPartition, now: datetime, seconds_since_stale: float
    ) -> bool:
        """A busy scorer always has some lag, which is a backlog only while old results come."""
        scorers = alive(list(self._state.heartbeats.values()), now)
        wait = 300 if any(each.lag for each in scorers) else 5
        return partition.offsets.next >= partition.end and seconds_since_stale > wait

    async def _reconcile(
        self, watcher: Watcher, partition: AssignedPartition, alerts: list[Alert]
    ) -> None:
        """Add accepted alerts to `alerts`, publish them all, then match incidents to the topic."""
        for alert in watcher.firing():
            if alert.id in self._state.accepted:
                alerts += watcher.accept(alert.id, utc_now())
        for alert in alerts:
            await self._publish(alert)
        ours = [  # Each as it fired, with the number of its last update.
            alert.model_copy(update={"update": (self._published.latest(alert.id) or alert).update})
            for alert in self._firing_in(partition)
        ]
        watcher.reconcile(ours, self._published.is_resolved)

    async def _publish(self, alert: Alert) -> None:
        await wait_for_lease()
        if self._published.is_news(alert):
            if is_forgotten := forgotten_results(self._state):
                alert = without_examples(alert, is_forgotten)
            alert = with_links(alert, self.config.review.public_url, self.config.links)
            await self._bus.publish("alerts", alert, alert.app)
            self._published.add(alert)
            log.warning(
                "alert", id=alert.id, kind=alert.kind, status=alert.status, update=alert.update
            )

    async def _save(self, partition: AssignedPartition, watcher: Watcher, read_through: int) -> int:
        """Write the changed checkpoints, allow the commit, and return the size of the largest."""
        await wait_for_lease()
        prefix = f"{self._checkpoints_of(partition)}v2/{partition.number}/"
        headers = {"offset": str(read_through)}
        if is_forgotten := forgotten_results(self._state):
            watcher.remove_quotes(is_forgotten)
        changed = {prefix + app: checkpoint for app, checkpoint in watcher.checkpoints().items()}
        keys = changed.keys() - self._read_only
        await asyncio.gather(*(self._state.write(key, changed[key], headers) for key in keys))
        partition.offsets.commit_up_to = read_through + 1
        return max((len(checkpoint or b"") for checkpoint in changed.values()), default=0)

    async def _restore(self, partition: AssignedPartition, newest: Newest, end: int) -> Watcher:
        """Load the checkpoints, emptying `newest` so that each is freed once it is unpacked."""
        kind = ConversationWatcher if partition.topic == self._conversations else Watcher
        watcher = kind(
            self._settings,
            updates=self._settings.wants_updates,
            reads_text=self.config.privacy.include_text,
        )
        for key, app in sorted(newest):
            offset, checkpoint = newest.pop((key, app))
            await asyncio.sleep(0)  # Hundreds of apps take seconds, and the group wants heartbeats.
            if version_of(checkpoint) > VERSION:
                log.error("a later release's checkpoint is kept, so its app can't be saved")
                self._read_only.add(key)
            elif offset < end:
                watcher.restore(app, checkpoint)
                release_freed_memory()
            else:
                log.error("the results topic was made anew, so a baseline is learnt again")
                await self._state.write(key, None)
        await self._alerts_read.wait()
        for alert in self._published.messages():
            watcher.note_alert(alert)
        self._watchers[partition] = watcher
        return watcher

    def update_metrics(self) -> None:
        """Set the gauges afresh, so that an app which moved to another replica is gone here."""
        firing: Counter[tuple[str, str]] = Counter()
        evidence: dict[tuple[str, str], float] = {}
        metrics.app_label.pin(alert.app for alert in self._published.firing.values())
        for watcher in self._watchers.values():
            for (app, signal), ratio in watcher.evidence().items():
                key = metrics.app_label(app), signal
                evidence[key] = max(ratio, evidence.get(key, 0))
                firing.update({(key[0], "drift"): 0, (key[0], "low_quality"): 0})
        # From the topic, since the review role raises alerts too.
        for partition in self._watchers:
            for alert in self._firing_in(partition):
                firing[metrics.app_label(alert.app), alert.kind] += 1
        for gauge, values in ((metrics.alerts_firing, firing), (metrics.drift_evidence, evidence)):
            gauge.clear()
            for labels, value in values.items():
                gauge.labels(*labels).set(value)
