"""Late spans, slow steps, reused trace ids and sessions, through the joiner with no broker."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from monitor.intake.reader import Intake
from monitor.intake.runs import gathering
from monitor.intake.settings import IntakeSettings
from monitor.kafka.offsets import Commit, OffsetTracker
from monitor.kafka.plain_message import PlainMessage
from monitor.messages import Record
from monitor.pipeline import closed_runs
from monitor.pipeline.closed_runs import ClosedRuns
from monitor.pipeline.dead_letters import headers_for, run_of
from monitor.pipeline.lane import Lane
from monitor.pipeline.run_joiner import RunJoiner
from monitor.pipeline.stages import Failure
from monitor.state.rows import RingPage
from monitor.state.table import scratch_table
from tests.intake.spans import chat, export, root, span

SEARCH = span("search", "RETRIEVER", 3, 4, gives={"documents": ["P"]})
REWRITE = chat("rewrite", 1, "Rewrite as a query: Q", "query")
ANSWER = chat("answer", 5, "Q", "A")
WHOLE = [REWRITE, SEARCH, ANSWER, root(None)]


@pytest.fixture(autouse=True)
def no_lingering(monkeypatch):
    monkeypatch.setattr(closed_runs, "_LINGER_SECONDS", 0)


class Topic:
    """Holds (seconds, bytes) messages. Each `read` is a new worker, which starts from offset 0."""

    def __init__(self, *messages):
        self.messages = sorted(messages, key=lambda message: message[0])
        self.state = scratch_table(RingPage)
        self.records = []
        self.closed_at = []
        self.runs = []
        self.skips = []

    async def read(self, until=1000, start=0):
        intake = Intake(IntakeSettings())
        joiner = RunJoiner(idle_seconds=60)
        self.offsets = OffsetTracker(Commit(start))
        closed = ClosedRuns(self.state, "0", self.offsets)
        await closed.load(afresh=False)
        partition = SimpleNamespace(topic="t", number=0, offsets=self.offsets)
        with ExitStack() as owned:
            lane = owned.enter_context(joiner.reading(Lane(partition, closed)))
            for second in range(until):
                lane.advance(1000 + second)
                await self._close_ended(joiner, second)
                for offset, (at, value) in enumerate(self.messages):
                    if at == second and offset >= start:
                        self.offsets.begin(offset)
                        steps = (await intake.read(value, place=f"t:0:{offset}")).steps
                        late = joiner.add(lane, PlainMessage("t", 0, offset, 1), steps)
                        self.skips += ["late_span"] * late
                        self.offsets.finish(offset)
        return self.records

    async def _close_ended(self, joiner, second):
        while ended := joiner.take_ended():
            if isinstance(ended.outcome, Record):
                self.records.append(ended.outcome)
                self.closed_at.append(second)
                self.runs.append(ended.run)
            else:
                self.skips.append(ended.outcome.reason)
            await joiner.finish(ended.run)

    @property
    def is_committed(self):
        return self.offsets.commit().offset == len(self.messages)


def usual(count=20):
    return [(0, export(*WHOLE, trace=1000 + number)) for number in range(count)]


def with_late(late, delay, at=100, count=40):
    early = [each for each in WHOLE if each is not late]
    return [
        message
        for trace in range(at * 100, at * 100 + count)
        for message in ((at, export(*early, trace=trace)), (at + delay, export(late, trace=trace)))
    ]


@pytest.mark.parametrize("late", [SEARCH, ANSWER], ids=["retriever", "answer"])
@pytest.mark.parametrize(("before", "delay"), [([], 13), (usual(), 13), (usual(), 45)])
async def test_a_span_that_comes_long_after_the_root_is_waited_for(late, before, delay):
    topic = Topic(*before, *with_late(late, delay))
    records = await topic.read()
    assert len(records) == len(before) + 40 and topic.is_committed
    assert {(r.output, *r.context, r.incomplete) for r in records} == {("A", "P", False)}


async def test_whole_runs_of_a_known_app_wait_ten_seconds():
    topic = Topic(*usual(), (100, export(*WHOLE)))
    await topic.read()
    assert topic.closed_at == [30] * 20 + [110]


async def test_a_run_that_failed_does_not_wait_for_the_steps_that_it_never_reached():
    topic = Topic(*usual(), (100, export(REWRITE, root(takes="Q", error="Down"))))
    assert (await topic.read())[-1].is_unanswered
    assert topic.closed_at[-1] == 110


async def test_a_product_that_stops_retrieving_still_counts():
    bare = [(100, export(ANSWER, root(None), trace=number + 1)) for number in range(40)]
    records = await Topic(*usual(), *bare).read()
    assert [(r.context, r.incomplete) for r in records[20:]] == [([], False)] * 40


async def test_spans_that_keep_coming_too_late_make_the_runs_that_lack_them_incomplete():
    rounds = [with_late(SEARCH, 90, at, count=5) for at in (100, 300)]
    records = await Topic(*rounds[0], *rounds[1], (500, export(*WHOLE))).read()
    assert [record.incomplete for record in records[5:]] == [True] * 5 + [False]


@pytest.mark.parametrize("before", [[], usual()], ids=["first", "known"])
@pytest.mark.parametrize("early", [[REWRITE], [REWRITE, SEARCH]])
async def test_a_step_that_outlasts_the_wait_puts_no_draft_in_the_rates(before, early):
    rest = [each for each in WHOLE if each not in early]
    records = await Topic(*before, (100, export(*early)), (200, export(*rest))).read()
    assert all(record.incomplete for record in records[len(before) :])
    assert records[-1].output == "A"
    assert len({record.id for record in records}) == len(records)


async def test_an_app_whose_roots_are_never_exported_comes_to_count():
    records = await Topic(*((n, export(ANSWER, trace=n + 1)) for n in range(15))).read()
    assert [record.incomplete for record in records[10:]] == [False] * 5


def request(number, start, *, parent=None):
    top = f"top{number}"
    return [
        chat(f"call{number}", start + 2, f"Q{number}", f"A{number}", parent=f"step{number}"),
        span(f"step{number}", "CHAIN", start + 1, start + 4, parent=top),
        span(top, None, start, start + 5, parent=parent or top) | {"is_server": True},
    ]


@pytest.mark.parametrize("parent", [None, "caller"])
@pytest.mark.parametrize("apart", [2, 28, 200])
@pytest.mark.parametrize("crash_at", [0, 35, 100, 300])
async def test_each_request_under_one_trace_id_is_one_run_through_a_crash(parent, apart, crash_at):
    messages = [
        (number * apart + index * 2, export(each))
        for number in range(3)
        for index, each in enumerate(request(number, number * 10, parent=parent))
    ]
    topic = Topic(*messages)
    await topic.read(until=crash_at)
    records = await topic.read()
    assert [(r.input, r.output, r.incomplete) for r in records] == [
        (f"Q{number}", f"A{number}", False) for number in range(3)
    ]
    assert records[0].id == records[2].trace_id
    assert [r.id for r in records] == [r.id for r in await Topic(*messages).read()]
    assert len({record.id for record in records}) == 3 and topic.is_committed
    for start in range(len(messages)):
        assert len(await topic.read(start=start)) == 3


async def test_work_in_the_background_and_repeats_are_no_second_run():
    title = chat("title", 200, "Name this chat", "Kayaks")
    topic = Topic((0, export(*WHOLE)), (100, export(title)), (300, export(*WHOLE)))
    assert len(await topic.read()) == 1
    assert topic.skips == ["late_span"] * 5


async def test_a_trace_that_a_limit_closed_takes_no_more_spans(monkeypatch):
    monkeypatch.setattr(gathering, "MAX_RUN_STEPS", 2)
    topic = Topic((0, export(SEARCH, ANSWER, REWRITE)), (2, export(root(None))))
    (record,) = await topic.read(until=5)
    assert (record.incomplete, topic.skips) == (True, ["late_span"])


async def test_a_dead_letter_with_no_text_gives_its_own_request_again():
    value = export(*request(0, 0), *request(1, 10))
    topic = Topic((0, value))
    records = await topic.read()

    async def fetch(*_):
        return PlainMessage("t", 0, 0, 1, None, value)

    for record, run in zip(records, topic.runs, strict=True):
        headers = headers_for(Failure(run.last_message, [_Error()], run=run))
        pairs = [(name, header.encode()) for name, header in headers.items()]
        letter = PlainMessage("dead", 0, 0, 1, None, b"", pairs)
        assert await run_of(letter, Intake(IntakeSettings()), fetch) == record


class _Error(Exception):
    reason = "judge_error"


def turn(role, content, session="s"):
    return json.dumps({"session_id": session, "role": role, "content": content}).encode()


@pytest.mark.parametrize("crash_at", [0, 20, 100, 400])
async def test_a_session_gives_one_record_for_each_answered_request(crash_at):
    topic = Topic(
        (0, turn("user", "Q1")),
        (1, turn("user", "Other", "t")),
        (2, turn("assistant", "A1")),
        (5, turn("user", "Q2")),
        (200, turn("assistant", "A2")),
        (300, turn("user", "Thanks")),
    )
    await topic.read(until=crash_at)
    first, second = await topic.read()
    assert [(r.input, r.output, r.session_id) for r in (first, second)] == [
        ("Q1", "A1", "s"),
        ("Q2", "A2", "s"),
    ]
    assert [said.content for said in second.messages] == ["Q1", "A1", "Q2"]
    assert first.id != second.id and topic.is_committed
