"""`monitor replay`: scores dead letters or a time range again, beside the live group.

Its results have the origin `replay`, so they feed no rate and page nobody. Progress is kept in
the state topic, so running it again pays only for what is still unscored.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from monitor.common.clock import utc_now
from monitor.common.concurrency import Capacity, cancel, first_error, until
from monitor.config.sections import Config
from monitor.errors import BudgetSpent, RecordError, Skipped, Unreachable, UsageError
from monitor.intake.reader import Intake, Reading
from monitor.intake.runs.gathering import MAX_RUN_SECONDS
from monitor.judging.scorer import Scorer
from monitor.kafka.bus import Bus
from monitor.kafka.offsets import Commit, OffsetTracker
from monitor.kafka.reader import KafkaMessage, TopicReader, open_reader, place_of
from monitor.messages import Record, Result, stable_id
from monitor.pipeline.batch_progress import finish_each_once
from monitor.pipeline.closed_runs import ClosedRuns
from monitor.pipeline.dead_letters import original_of, run_of
from monitor.pipeline.feedback import publish_feedback
from monitor.pipeline.heartbeats import HeartbeatPublisher
from monitor.pipeline.inputs import as_record_error, logged_at, read_message, source_of
from monitor.pipeline.paid_work import drain_paid_work
from monitor.pipeline.publisher import ResultPublisher
from monitor.pipeline.run_joiner import Run, RunJoiner, SpanPartition
from monitor.state.topic import Note, StateTopic

_GIVE_UP_AFTER_SECONDS = 60


@dataclass(frozen=True)
class Plan:
    dead_letters: bool = False
    since: datetime | None = None
    until: datetime | None = None
    dry_run: bool = False
    again: bool = False
    """Forget what an earlier run of the same replay finished."""

    def covers(self, moment: datetime) -> bool:
        return (self.since or moment) <= moment and (self.until is None or moment < self.until)


@dataclass
class ReplayTotals:
    records: int = 0
    cost_usd: float | None = 0.0
    """Estimated in a dry run. None when the model's price is unknown."""
    failed: int = 0
    interrupted: bool = False
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, cost_usd: float | None) -> None:
        self.records += 1
        if self.cost_usd is not None:
            self.cost_usd = None if cost_usd is None else self.cost_usd + cost_usd


class _Read(NamedTuple):
    message: KafkaMessage
    """For a dead letter, the original."""
    reading: Reading
    wanted: set[int] | None = None
    """The records to score, if not all."""


async def replay(
    config: Config,
    plan: Plan,
    on_result: Callable[[Result], None],
    on_problem: Callable[[str, RecordError], None],
    stop: asyncio.Event,
) -> ReplayTotals:
    with first_error():
        async with AsyncExitStack() as stack:
            job = _Job(config, plan, stack, on_result, on_problem, stop)
            await job.run()
    return job.totals


class _Job:
    def __init__(
        self,
        config: Config,
        plan: Plan,
        stack: AsyncExitStack,
        on_result: Callable[[Result], None],
        on_problem: Callable[[str, RecordError], None],
        stop: asyncio.Event,
    ) -> None:
        self.totals = ReplayTotals()
        self._config = config
        self._plan = plan
        self._stack = stack
        self._stop = stop
        self._on_result = on_result
        self._on_problem = on_problem
        self._bus = Bus(config.kafka, give_up_after=_GIVE_UP_AFTER_SECONDS)
        if config.conversations:  # A dead letter may hold a whole conversation.
            self._bus.extra_topics.add("conversations")
        self._state = StateTopic(self._bus)
        self._heartbeats = HeartbeatPublisher(self._state, config.budget, lambda: {"replay": True})
        self._scorer = Scorer(config, self._heartbeats.budget, give_up_after=_GIVE_UP_AFTER_SECONDS)
        self._publisher = ResultPublisher(self._bus, keep_bytes=False)
        self._intake = Intake(config.intake)
        # A dead letter is fixed once; a time range is new work under each rubric and judge.
        sampling = config.sampling.model_dump_json(exclude={"closer_look"})  # It raises no replay.
        judged_by = [self._scorer.versions, config.judge.model, sampling]
        judged_by += ["run"] if config.intake.unit == "run" else []
        if config.judge.kind == "local" and config.judge.method != 1:
            judged_by.append(self._scorer.evaluator.model)
        self._name = (
            "dead-letters" if plan.dead_letters else stable_id(plan.since, plan.until, *judged_by)
        )
        self._trackers: dict[str, OffsetTracker] = {}
        self._readers: dict[str, TopicReader] = {}
        self._fetching = asyncio.Lock()
        self._slots = self._scorer.concurrency + 8
        self._capacity = Capacity(self._slots)

    async def run(self) -> None:
        self._stack.push_async_callback(self._intake.aclose)
        if not self._plan.dry_run:
            await self._stack.enter_async_context(self._scorer)
        await self._stack.enter_async_context(self._bus)
        await self._bus.create_own_topics()
        async with asyncio.TaskGroup() as tasks:
            background = [tasks.create_task(self._state.follow())]
            await self._state.caught_up.wait()
            if not self._plan.dry_run:
                background.append(tasks.create_task(self._heartbeats.run()))
            try:
                scoring = tasks.create_task(self._score_all())
                seconds = self._config.kafka.drain_seconds
                await until(self._stop, asyncio.wait([scoring]))
                if not await drain_paid_work(self._scorer, seconds, [scoring]):
                    self.totals.interrupted = True
            finally:
                if not self._plan.dry_run:
                    await self._save()
                    await self._heartbeats.beat(stopped=True)
                await cancel(*background)

    async def _score_all(self) -> None:
        kafka = self._config.kafka
        plan = self._plan
        # To step over older dead letters would mark them as finished.
        since = None if plan.dead_letters else plan.since
        if since and self._config.intake.unit == "run":
            since -= timedelta(seconds=MAX_RUN_SECONDS)  # Or a run at the edge would lack spans.
        for topic in [kafka.topic("dead-letters")] if plan.dead_letters else kafka.input_topics:
            if topic not in await self._bus.topics():
                raise UsageError(f"There is no topic {topic}. Check kafka.input_topics.")
            async with open_reader(self._bus, topic) as reader:
                ranges = await (reader.ranges_since(since) if since else reader.ranges())
                await self._score_topic(reader, topic, ranges)

    async def _score_topic(self, reader: TopicReader, topic: str, ranges: dict[int, range]) -> None:
        joiner = RunJoiner(self._config.intake.run_idle_seconds)
        saved_at = time.monotonic()
        async with AsyncExitStack() as owned, asyncio.TaskGroup() as tasks:
            partitions: dict[int, SpanPartition] = {}
            for number, offsets in ranges.items():
                tracker, closed = await self._progress(topic, number)
                ranges[number] = range(max(offsets.start, tracker.next), offsets.stop)
                partition = owned.enter_context(joiner.reading(topic, number, tracker, closed))
                partition.advance(0 if ranges[number] else math.inf)
                partitions[number] = partition
            async for message in reader.read(ranges):
                partition = partitions[message.partition]
                if not partition.offsets.begin(message.offset):
                    continue
                partition.advance(logged_at(message).timestamp())
                while ended := joiner.take_ended():
                    await self._start(tasks, partial(self._score_run, joiner, *ended))
                read = await self._read(message)
                if isinstance(read, _Read):
                    joiner.add(partition, message, read.reading.steps)
                    await self._start(tasks, partial(self._score_message, partition, message, read))
                elif read:
                    partition.offsets.finish(message.offset)
                if message.offset == ranges[message.partition][-1]:
                    partition.advance(math.inf)
                if self.totals.interrupted:
                    return
                if not self._plan.dry_run and time.monotonic() - saved_at > 1:
                    await self._save()
                    saved_at = time.monotonic()
            for ended in joiner.take_all():
                await self._start(tasks, partial(self._score_run, joiner, *ended))

    async def _start(
        self, tasks: asyncio.TaskGroup, work: Callable[[], Coroutine[Any, Any, None]]
    ) -> None:
        await self._capacity.take()
        if self._stop.is_set():
            self.totals.interrupted = True
            self._capacity.give_back()
        else:
            tasks.create_task(work()).add_done_callback(lambda _: self._capacity.give_back())

    async def _progress(self, topic: str, partition: int) -> tuple[OffsetTracker, ClosedRuns]:
        name = f"{stable_id(topic, self._name)}/{partition}"
        again = self._plan.again
        tracker = OffsetTracker(Commit(0) if again else self._state.progress(f"replay/{name}"))
        self._trackers[f"replay/{name}"], closed = tracker, ClosedRuns(self._state, name, tracker)
        if not (again and self._plan.dry_run):
            await closed.load(afresh=again)
        return tracker, closed

    async def _save(self) -> None:
        for key, offsets in list(self._trackers.items()):
            await self._state.write(key, Note.of(offsets.commit()))

    async def _read(self, message: KafkaMessage) -> _Read | bool:
        """Read what there is to score. Where there is nothing, say whether it is done with."""
        if not self._plan.dead_letters:
            try:
                return _Read(message, await read_message(self._intake, message))
            except RecordError:  # The live worker has already set it aside.
                self.totals.skipped["unreadable"] += 1
                return True
        if (since := self._plan.since) and message.timestamp < since.timestamp() * 1000:
            return False
        try:
            run = await run_of(message, self._intake, self._fetch)
            message, wanted = await original_of(message, self._fetch)
            reading = (
                Reading("run", [run], []) if run else await read_message(self._intake, message)
            )
            if reading.problems and wanted is None:
                raise reading.problems[0]  # Its readable records were scored the first time.
            events = [] if self._plan.dry_run else reading.feedback
            if refused := await publish_feedback(self._bus, self._scorer.redactor, events):
                raise refused
            return _Read(message, reading, wanted)
        except RecordError as error:
            return self._failed(message, error)

    async def _score_message(self, partition: SpanPartition, at: KafkaMessage, read: _Read) -> None:
        self.totals.skipped.update(read.reading.skips)
        message = read.message
        records = read.reading.records
        wanted = read.wanted
        indexes = [index for index in range(len(records)) if wanted is None or index in wanted]

        async def score(index: int) -> bool:
            return await self._score(message, index, records[index])

        if self._plan.dry_run or self._plan.again:
            finished = all(await asyncio.gather(*map(score, indexes)))
        else:
            finished = await finish_each_once(
                self._state, self._name, message, indexes, score, self._slots
            )
        if finished:
            partition.offsets.finish(at.offset)

    async def _score_run(self, joiner: RunJoiner, run: Run, record: Record | RecordError) -> None:
        if isinstance(record, RecordError):
            self.totals.skipped[record.reason] += 1
            await joiner.finish(run, remember=False)
        elif await self._score(run.last_message, 0, record) and not self._plan.dry_run:
            await joiner.finish(run)

    async def _score(self, message: KafkaMessage, index: int, record: Record) -> bool:
        """Score a record, and say whether it is done with."""
        then = record.timestamp or utc_now()  # Its age is no reason to skip it here.
        if not self._plan.covers(then):
            return not self._plan.dead_letters  # It waits for a replay that covers it.
        try:
            if self._plan.dry_run:
                self.totals.add(self._scorer.estimate_usd(record, then))
                return True
            result = await self._scorer.sample_and_score(
                record, then, origin="replay", source=source_of(message, index)
            )
        except BudgetSpent as error:
            self._stop.set()
            return self._failed(message, error)
        except Skipped as skip:
            self.totals.skipped[skip.reason] += 1
            return True
        except Unreachable:
            raise
        except Exception as error:
            return self._failed(message, as_record_error(error))
        await self._publisher.result(result)
        self.totals.add(result.judge.cost_usd if result.judge else 0)
        self._on_result(result)
        return True

    def _failed(self, message: KafkaMessage, error: RecordError) -> bool:
        self.totals.failed += 1
        self._on_problem(place_of(message), error)
        return False

    async def _fetch(self, topic: str, partition: int, offset: int) -> KafkaMessage | None:
        async with self._fetching:
            if topic not in self._readers:
                if topic not in await self._bus.topics():
                    return None
                opened = open_reader(self._bus, topic)
                self._readers[topic] = await self._stack.enter_async_context(opened)
            return await self._readers[topic].read_one(partition, offset)
