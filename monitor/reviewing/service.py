"""The review service: what the role, the API and the desk do with the store."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from monitor.client import Augmented, Trace, TraceReview
from monitor.common import metrics
from monitor.common.chunks import chunks
from monitor.common.concurrency import cancel, within
from monitor.common.logging import log
from monitor.common.retry import Backoff, retry
from monitor.errors import BudgetSpent, RecordError, Unreachable
from monitor.judging.check_runner import Checks
from monitor.llm.embeddings import open_embedder
from monitor.messages import Alert, Outcome, Record, Result, Review
from monitor.privacy.redaction import Redacted
from monitor.reviewing import audit, indexing, ingest, judge_drift, queue, retention, verdicts
from monitor.reviewing.memory.recall import Correction, Recall, augment
from monitor.reviewing.settings import ReviewSettings
from monitor.store import leases, outbox, tables
from monitor.store.database import Database
from monitor.store.items import ItemBody

RunChecks = Callable[[Record], Awaitable[Checks]]
JudgeRecord = Callable[[Record, Checks], Awaitable[Result]]
Publish = Callable[[Review | Alert], Awaitable[None]]
Redact = Callable[[Record], Redacted]

_BATCH = 500
_TRACES_AT_ONCE = 64
_LONG_QUEUE = 5000


@asynccontextmanager
async def open_reviewing(
    settings: ReviewSettings,
    *,
    check: RunChecks,
    judge: JudgeRecord,
    publish: Publish,
    redact: Redact,
    wait_for_database: bool = False,
) -> AsyncIterator["Reviewing"]:
    async with AsyncExitStack() as stack:
        database = await asyncio.to_thread(Database, settings.database_url.get_secret_value())
        stack.push_async_callback(database.aclose)
        await database.migrate(or_later=wait_for_database)
        embedder = open_embedder(settings.memories.embeddings)
        stack.push_async_callback(embedder.aclose)
        recall = Recall(database, embedder, settings.memories)
        yield Reviewing(settings, database, recall, check, judge, publish, redact)


class Reviewing:
    def __init__(
        self,
        settings: ReviewSettings,
        database: Database,
        recall: Recall,
        check: RunChecks,
        judge: JudgeRecord,
        publish: Publish,
        redact: Redact,
    ) -> None:
        self.settings = settings
        self.database = database
        self._recall = recall
        self._check = check
        self._judge = judge
        self._publish = publish
        self._redact = redact
        self._judging: dict[str, asyncio.Task[None]] = {}
        self._traces_wait = asyncio.Event()
        self._outgoing_waits = asyncio.Event()
        self._labels_changed = asyncio.Event()
        self._counts = queue.Counts()
        self.corrected: dict[str, audit.CorrectedRate] = {}
        """Each app's corrected pass rate, as last worked out."""

    async def add(self, messages: Sequence[ingest.Incoming]) -> None:
        """Store messages from the topics, which may come in any order and more than once."""
        for batch in chunks(messages, _BATCH):
            for review in await self.database.write(ingest.add, batch, self.settings):
                metrics.reviews.labels(review.review_result).inc()
        if any(isinstance(message, Review) for message in messages):
            self._labels_changed.set()

    async def create_trace(self, record: Record, inline: TraceReview | None) -> Trace | None:
        """Store a trace, redacted. Checks need what redaction takes out, so they run here first."""
        redacted = self._redact(record)
        checks = {}
        problem = None
        if inline:
            feedback = self._redacted(inline.feedback_text)
            inline = inline.model_copy(update={"feedback_text": feedback})
        elif redacted != record:
            try:
                checks = await self._check(record)
            except RecordError as error:
                problem = str(error)
        body = ItemBody(unjudged=redacted, inline=inline, checks=checks)
        await self.database.write(ingest.add_trace, body, self.settings, problem)
        self._traces_wait.set()
        return await self.trace(record.id)

    async def trace(self, item_id: str) -> Trace | None:
        await self._recall.place_new()  # first, since a merge changes the memory's id
        return await self.database.read(verdicts.trace, item_id)

    async def review(
        self,
        item_id: str,
        result: Outcome,
        feedback: str | None,
        reviewer: str | None,
        session: str = "",
        seen: str | None = None,
    ) -> None:
        given = item_id, result, self._redacted(feedback), reviewer
        if await self.database.write(verdicts.review, *given, session, seen):
            metrics.reviews.labels(result).inc()
            self._outgoing_waits.set()
            self._labels_changed.set()

    async def undo(self, review_id: str, session: str) -> str | None:
        item_id = await self.database.write(verdicts.undo, review_id, session)
        self._outgoing_waits.set()
        self._labels_changed.set()
        return item_id

    async def queue_counts(self) -> queue.Counts:
        """Count the queue. A long one is slow to count, so its last count is used."""
        if self._counts.total() < _LONG_QUEUE:
            await self._measure_queue()
        return self._counts

    async def augment(self, task: str, app: str | None, limit: int) -> Augmented:
        found = await self._recall.find(self._redacted(task[:4000]) or "", app, limit)
        return Augmented(augmented_task=augment(task, found), memories=found)

    async def corrections(self, record: Record) -> list[Correction]:
        """Find people's corrections of the judge on records like this one."""
        if not self.settings.show_corrections:
            return []
        return await self._recall.corrections(self._redact(record))

    @property
    def traces_being_judged(self) -> list[asyncio.Task[None]]:
        """The paid work in flight. Each task ends once its verdict is stored."""
        return list(self._judging.values())

    async def keep_up(self) -> None:
        """Run the background jobs until cancelled."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(_repeat(self._publish_outgoing, 1, self._outgoing_waits))
                group.create_task(_repeat(self._start_judging, 2, self._traces_wait))
                group.create_task(_repeat(self._recall.keep_up, 1))
                group.create_task(_repeat(self._calibrate, 30, self._labels_changed, rest=9))
                group.create_task(_repeat(self._measure_queue, 10))
                group.create_task(_repeat(self._index_backlog, 2))
                group.create_task(_repeat(self._drop_old, 600))
        finally:
            await cancel(*self._judging.values())

    def _redacted(self, text: str | None) -> str | None:
        return text and self._redact(Record(input=None, output=text)).output

    async def _publish_outgoing(self) -> None:
        while await self.database.read(leases.any_due, tables.outbox.c.due):
            taken, sent = await self.database.write(outbox.take_outgoing), []
            try:
                for seq, message in taken.items():
                    await self._publish(message)
                    sent.append(seq)
            finally:
                await self.database.write(outbox.finish_outgoing, list(taken), sent)

    async def _start_judging(self) -> None:
        due = await self.database.read(leases.any_due, tables.items.c.judge_due)
        if due or self._judging:
            under_way = list(self._judging)
            free = _TRACES_AT_ONCE - len(self._judging)
            for body in await self.database.write(leases.take_unjudged, under_way, free):
                judging = self._judge_trace(body.record, body.checks)
                self._judging[body.record.id] = asyncio.create_task(judging)

    async def _judge_trace(self, record: Record, checks: Checks) -> None:
        try:
            answer: Result | str
            try:
                answer = await self._judge(record, checks)
            except (BudgetSpent, Unreachable):
                return  # tried again when its lease ends
            except RecordError as error:
                answer = str(error)
            except Exception as error:  # trying again for ever could pay for ever
                log.exception("a trace could not be judged", trace=record.id)
                answer = f"Judging failed with {type(error).__name__}. See the worker's log."
            finish = partial(ingest.finish_trace, answer=answer, settings=self.settings)
            await outlasting_outages(lambda: self.database.write(finish, record.id))
        finally:
            del self._judging[record.id]
            self._traces_wait.set()

    async def _calibrate(self) -> None:
        days = self.settings.calibration_days
        now = time.time()
        audits = await self.database.read(audit.audit_all, days, now)
        audit.export_metrics(audits)
        self.corrected = audit.corrected_rates(audits, days)
        await self.database.write(judge_drift.watch_agreement, audits, days, now)
        self._outgoing_waits.set()

    async def _measure_queue(self) -> None:
        self._counts = await self.database.read(queue.count)
        metrics.review_queue.set(self._counts.total())

    async def _index_backlog(self) -> None:
        await indexing.index_all(self.database, self.settings, rest=0.5)  # Others need a turn.

    async def _drop_old(self) -> None:
        while await self.database.write(retention.drop_old, self.settings, time.time()):
            pass


async def outlasting_outages(call: Callable[[], Awaitable[None]]) -> None:
    """Repeat a call until the database answers."""
    await retry(call, Unreachable, Backoff(1, 5), _report_once)


def _report_once(error: Exception, failures: int) -> None:
    if failures == 1 and isinstance(error, Unreachable):
        log.error("the review role is waiting", problem=str(error))
    elif failures == 1:
        log.exception("a background job of the review role failed, and will be tried again")


async def _repeat(
    job: Callable[[], Awaitable[None]],
    seconds: float,
    sooner: asyncio.Event | None = None,
    rest: float = 0,
) -> None:
    """Run a job every `seconds`, or on `sooner`, with a pause of `rest` times its length."""
    sooner = sooner or asyncio.Event()
    while True:
        sooner.clear()
        started = time.monotonic()
        await retry(job, Exception, Backoff(1, 30), _report_once)  # The desk must stay up.
        await asyncio.sleep(min(seconds, rest * (time.monotonic() - started)))
        with suppress(TimeoutError):
            await within(seconds, sooner.wait())
