"""The `score` role: each input message ends as results, counted skips or a dead letter."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial
from typing import Any

from fastapi import APIRouter

from monitor.common import metrics
from monitor.common.clock import utc_now
from monitor.common.concurrency import Capacity
from monitor.common.logging import log
from monitor.common.retry import Backoff, retry
from monitor.errors import RecordError, Skipped, Unreachable
from monitor.intake.reader import Intake, Reading
from monitor.judging.scorer import FindCorrections
from monitor.kafka.partition import AssignedPartition
from monitor.kafka.reader import KafkaMessage
from monitor.messages import Record, Result
from monitor.pipeline.batch_progress import finish_each_once, forget_progress
from monitor.pipeline.canaries import canaries_are_due, judge_canaries, read_canaries
from monitor.pipeline.clock_skew import ClockSkews
from monitor.pipeline.closed_runs import ClosedRuns
from monitor.pipeline.dead_letters import run_headers
from monitor.pipeline.feedback import publish_feedback
from monitor.pipeline.heartbeats import Counted
from monitor.pipeline.inputs import as_record_error, logged_at, read_message, source_of
from monitor.pipeline.publisher import ResultPublisher
from monitor.pipeline.run_joiner import Run, RunJoiner
from monitor.state.first_start import note_first_start
from monitor.web.judge_api import judge_route
from monitor.worker.role import Role, RoleContext
from monitor.worker.score.conversations.role import ConversationJudging
from monitor.worker.services.closer_look import LookFollowing
from monitor.worker.services.scoring import Scoring
from monitor.worker.services.themes import ThemeAssigning

_BYTES_PER_SLOT = 64_000  # A large message takes more slots, which bounds memory.
_ALIGN_SECONDS = 0.05
_REGISTRY_BACKOFF = Backoff(1, 5)


class ScoreRole(Role):
    """It also judges the canaries, and serves POST /v1/judge."""

    sections = (*Scoring.sections, "intake", "canaries", "themes")

    def __init__(self, context: RoleContext) -> None:
        super().__init__(context)
        self._scoring = scoring = context.require(Scoring)
        self._scorer = scoring.scorer
        self._activity = scoring.activity
        self._intake = Intake(self.config.intake)
        self._publisher = ResultPublisher(
            context.bus,
            keep_bytes=self._scorer.redactor.keeps_dead_letter_bytes,
            tags=self.config.alerts.drift.tags,
        )
        # More than the judge takes, so that it stays full while results await acknowledgement.
        self._slots = self._scorer.concurrency * 5 // 4 + 16
        self._capacity = Capacity(self._slots)
        self._joiner = RunJoiner(self.config.intake.run_idle_seconds)
        self._skews = ClockSkews()
        self._canaries: list[Record] = []
        self._other_work: set[asyncio.Task[Any]] = set()
        self._corrections: FindCorrections | None = None
        if "review" in context.names and self.config.review.show_corrections:
            from monitor.worker.review.role import ReviewRole  # It needs the review extra.

            self._corrections = context.require(ReviewRole).corrections
        self._themes = context.require(ThemeAssigning) if self.config.themes.enabled else None
        self._looks = context.require(LookFollowing) if self.config.sampling.closer_look else None
        if self.config.conversations:
            context.require(ConversationJudging)
        self._consumer = context.consume(
            None,
            self.config.kafka.input_topics,
            self._consume,
            from_latest=self.config.kafka.start_from == "latest",
            drain=scoring.drain_paid_work,
            first_start=partial(note_first_start, context.state),
        )

    async def start(self, resources: AsyncExitStack) -> None:
        resources.push_async_callback(self._intake.aclose)
        if self.config.canaries.file:
            self._canaries = await read_canaries(self.config.canaries.file, self._intake)

    def routes(self) -> Sequence[APIRouter]:
        token = self.context.token
        seconds = self.config.judge.timeout_seconds
        return [judge_route(token, self._intake, self._score_for_api, seconds)] if token else []

    async def run(self) -> None:
        """Judge the canaries when they are due, on the replica that owns the first partition."""
        every = timedelta(minutes=self.config.canaries.every_minutes)
        state = self.context.state
        first = (self.config.kafka.input_topics[0], 0)
        self._consumer.lease.bind()
        while self._canaries and not self.context.stop.is_set():
            if first in self._consumer.partitions and canaries_are_due(state, every):
                await self._drained(
                    judge_canaries(self._canaries, self._scorer, self._publisher, state)
                )
            await asyncio.sleep(min(1, every.total_seconds()))

    async def drain(self) -> None:
        await self._scoring.drain_paid_work(self._other_work)

    async def _score_for_api(self, record: Record) -> Result:
        if result := await self._drained(self._scoring.score_for_api(record)):
            return result
        raise Unreachable("The worker stopped before the judge answered.")

    async def _drained(self, work: Coroutine[Any, Any, Result | None]) -> Result | None:
        """Run work that a stop waits for. Returns None if the stop had to cancel it."""
        self._other_work.add(task := asyncio.create_task(work))
        try:
            await asyncio.wait([task])
            return None if task.cancelled() else task.result()
        finally:
            task.cancel()
            self._other_work.discard(task)

    def update_metrics(self) -> None:
        metrics.open_runs.set(len(self._joiner))

    async def _consume(self, partition: AssignedPartition) -> None:
        if self.config.intake.unit == "run":
            await self._consume_with_runs(partition)
            return
        async for message in partition.messages():
            if await self._take_slots(partition, 1):
                self._begin(partition, message, await self._read(message))
            del message  # Or each idle partition would keep its last one, however large.

    async def _consume_with_runs(self, partition: AssignedPartition) -> None:
        joiner = self._joiner
        state = self.context.state
        read_through = partition.start - 1
        name = f"{self.config.kafka.group_id}/{partition.topic}/{partition.number}"
        closed = ClosedRuns(state, name, partition.offsets)
        with joiner.reading(partition.topic, partition.number, partition.offsets, closed) as spans:
            await state.catch_up()
            await closed.load(afresh=not partition.resumed)
            await joiner.wait_until_loaded()
            async for batch in partition.batches():
                for message in batch:
                    spans.advance(logged_at(message).timestamp())
                    while joiner.is_far_ahead(spans) and not partition.closing:
                        partition.waits_for_others = True
                        await asyncio.sleep(_ALIGN_SECONDS)
                    partition.waits_for_others = False
                    await self._begin_ended_runs(partition)
                    if not await self._take_slots(partition, 1):
                        return
                    reading = await self._read(message)
                    if isinstance(reading, Reading) and (
                        late := joiner.add(spans, message, reading.steps)
                    ):
                        metrics.skipped.labels("late_span").inc(late)
                    self._begin(partition, message, reading)
                    await asyncio.sleep(0)  # Spans take no slot, so nothing else here waits.
                    read_through = message.offset
                    del message, reading
                if partition.is_read_through(read_through):
                    spans.advance(partition.end_seen_at)
                await self._begin_ended_runs(partition)

    def _begin(
        self, partition: AssignedPartition, message: KafkaMessage, reading: Reading | RecordError
    ) -> None:
        """Start on a message. One slot was taken before it was read, since that takes memory."""
        slots = max(1, len(message.value or b"") // _BYTES_PER_SLOT)
        if isinstance(reading, Reading):
            slots = max(slots, len(reading.records), reading.size // _BYTES_PER_SLOT)
        self._capacity.overdraw(slots - 1)
        partition.begin(message, self._finish(message, reading, slots))

    async def _take_slots(self, partition: AssignedPartition, slots: int) -> bool:
        await self._capacity.take(slots)
        if partition.closing:
            self._capacity.give_back(slots)
        return not partition.closing

    async def _begin_ended_runs(self, partition: AssignedPartition) -> None:
        while (size := self._joiner.next_ended_size()) is not None:
            slots = max(1, size // _BYTES_PER_SLOT)
            if not await self._take_slots(partition, slots):
                return
            if ended := self._joiner.take_ended():
                partition.run_beside(self._finish_run(*ended, slots))
            else:  # Another partition's handler took it meanwhile.
                self._capacity.give_back(slots)

    async def _finish_run(self, run: Run, record: Record | RecordError, slots: int) -> None:
        message = run.last_message
        headers = partial(run_headers, run.trace_id, run.places)
        self._activity.count_message(has_records=isinstance(record, Record))
        try:
            if isinstance(record, Skipped):
                metrics.skipped.labels(record.reason).inc()
            elif isinstance(record, RecordError):
                await self._publisher.dead_letter(message, record, more_headers=headers())
            elif error := await self._score(message, 0, record):
                message.value = record.model_dump_json().encode()
                await self._publisher.dead_letter(message, error, more_headers=headers())
        finally:
            self._capacity.give_back(slots)
        # A skipped trace is forgotten, so that a model call which comes later still makes a run.
        await self._joiner.finish(run, remember=not isinstance(record, Skipped))

    async def _read(self, message: KafkaMessage) -> Reading | RecordError:
        self._activity.note_wait(message, self._consumer.arrived_at(message))
        try:
            return await retry(
                lambda: read_message(self._intake, message),
                Unreachable,
                _REGISTRY_BACKOFF,
                lambda error, _: log.error("waiting to read a message", problem=str(error)),
            )
        except RecordError as error:
            return RecordError(error.reason, str(error))  # Its traceback holds the unpacked data.
        except asyncio.CancelledError:
            self._capacity.give_back(1)
            raise

    async def _finish(
        self, message: KafkaMessage, reading: Reading | RecordError, slots: int
    ) -> None:
        metrics.messages.labels(message.topic).inc()
        failed: dict[int, RecordError] = {}
        records = reading.records if isinstance(reading, Reading) else []
        if records or isinstance(reading, RecordError) or not (reading.steps or reading.feedback):
            self._activity.count_message(has_records=bool(records))

        async def score_and_free_slot(index: int) -> bool:
            nonlocal slots
            if error := await self._score(message, index, records[index]):
                failed[index] = error
            if slots > 1:  # One slow record must not hold the slots of hundreds.
                slots -= 1
                self._capacity.give_back(1)
            return not error

        try:
            if isinstance(reading, RecordError):
                await self._publisher.dead_letter(message, reading)
                return
            for reason in reading.skips:
                metrics.skipped.labels(reason).inc()
            bus = self.context.bus
            redactor = self._scorer.redactor
            if reading.feedback and (
                refused := await publish_feedback(bus, redactor, reading.feedback)
            ):
                await self._publisher.dead_letter(message, refused, [-1])  # No record failed.
            state = self.context.state
            job = self._scorer.versions
            indexes = range(len(records))
            await finish_each_once(state, job, message, indexes, score_and_free_slot, self._slots)
            if failed:
                whole = len(failed) == len(records) and not reading.problems
                error = failed[min(failed)]
                await self._publisher.dead_letter(message, error, None if whole else sorted(failed))
                if len(records) > 1:
                    await forget_progress(state, job, message)
            if reading.problems:
                await self._publisher.dead_letter(message, reading.problems[0])
        finally:
            self._capacity.give_back(slots)

    async def _score(self, message: KafkaMessage, index: int, record: Record) -> RecordError | None:
        self._activity.count(record.app, "seen")
        source = source_of(message, index, self._consumer.arrived_at(message))
        source, now = self._skews.correct(record, source, utc_now())
        thinning = self._scoring.budget.offer()
        raise_, is_extra = (
            self._looks.offer(record, now, thinning) if self._looks else (None, False)
        )
        try:
            result = await self._scorer.sample_and_score(
                record,
                now,
                thinning=thinning,
                raise_=raise_,
                source=source,
                corrections=self._corrections,
            )
        except Skipped as skip:
            metrics.skipped.labels(skip.reason).inc()
            self._count(record.app, "skipped", is_extra)
            if skip.reason == "no_context":
                self._count(record.app, "no_context", is_extra)
            return None
        except Exception as error:
            self._count(record.app, "failed", is_extra)
            critical = None
            with suppress(Exception):  # The dead letter names the first fault.
                critical = await self._scorer.critical_failure(record, error)
            if critical:
                await self._publisher.result(critical.model_copy(update={"source": source}))
            return as_record_error(error)
        if self._themes:
            result = await self._themes.assign(result, record)
        await self._publisher.result(result)
        self._count(record.app, "scored", is_extra)
        return None

    def _count(self, app: str, outcome: Counted, is_extra: bool) -> None:
        if not is_extra:  # Or the end of a raise would look like a silence.
            self._activity.count(app, outcome)
        if self._looks:
            self._looks.count(app, outcome, is_extra=is_extra)
