"""Joining runs with no broker: any batches, any order of partitions, a crash at any point."""

import asyncio
import random
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from monitor.intake.reader import Intake
from monitor.intake.settings import IntakeSettings
from monitor.kafka.offsets import Commit, OffsetTracker
from monitor.kafka.plain_message import PlainMessage
from monitor.pipeline import closed_runs
from monitor.pipeline.closed_runs import ClosedRuns
from monitor.pipeline.lane import Lane
from monitor.pipeline.run_joiner import RunJoiner
from monitor.state.rows import RingPage
from monitor.state.table import scratch_table
from tests.support.runs import export, scrambled


def lane_for(number, tracker, closed):
    return Lane(SimpleNamespace(topic="t", number=number, offsets=tracker), closed)


@pytest.fixture(autouse=True)
def no_lingering(monkeypatch):
    monkeypatch.setattr(closed_runs, "_LINGER_SECONDS", 0)


@pytest.mark.parametrize("seed", range(8))
async def test_every_run_comes_out_whole_and_once(seed):
    draw, intake, state = (
        random.Random(seed),
        Intake(IntakeSettings(unit="run")),
        scratch_table(RingPage),
    )
    logs, commits, records = [[], [], []], [Commit(0)] * 3, []
    for seconds, spans in scrambled(range(60), seed, seconds_apart=1):
        steps = (await intake.read(export(spans), place="")).steps
        draw.choice(logs).append((1000 + seconds, steps))

    for reads in (draw.randrange(20), draw.randrange(20), draw.randrange(20), 1000):
        joiner, trackers = RunJoiner(idle_seconds=60), [OffsetTracker(c) for c in commits]
        with ExitStack() as owned:
            partitions = []
            for number, tracker in enumerate(trackers):
                await (closed := ClosedRuns(state, str(number), tracker)).load(afresh=False)
                partitions.append(
                    owned.enter_context(joiner.reading(lane_for(number, tracker, closed)))
                )
            for _ in range(reads):
                lane = draw.choice(partitions)
                partition = lane.partition
                log, offset = logs[partition.number], partition.offsets.next
                lane.advance(log[offset][0] if offset < len(log) else 10_000)
                while ended := joiner.take_ended():
                    records.append(ended[1])
                    await joiner.finish(ended[0])
                if offset < len(log) and partition.offsets.begin(offset):
                    joiner.add(lane, PlainMessage("t", 0, offset), log[offset][1])
                    partition.offsets.finish(offset)
        commits = [tracker.commit() for tracker in trackers]

    assert sorted((r.output, r.context, r.incomplete) for r in records) == sorted(
        (f"Answer {n}.", [f"Passage {n}."], False) for n in range(60)
    )
    assert [commit.offset for commit in commits] == [len(log) for log in logs]


async def test_closed_runs_are_forgotten_only_once_the_commit_has_passed_them(monkeypatch):
    monkeypatch.setattr(closed_runs, "_MIN_PAGES", 2)
    monkeypatch.setattr(closed_runs, "_MAX_PAGES", 2)
    state, tracker = scratch_table(RingPage), OffsetTracker(Commit(0))
    closed = ClosedRuns(state, "0", tracker)

    async def close_a_pages_worth(offset):
        tracker.begin(offset)
        await asyncio.gather(*(closed.add([f"{offset}-{n}"], offset) for n in range(64)))

    for offset in range(4):
        await close_a_pages_worth(offset)
    assert "0-0" in closed and len(state) == 4
    tracker.finish(0)
    await close_a_pages_worth(4)
    assert "0-0" not in closed and "1-0" in closed
    assert len(state) == 4
