"""Joining runs with no broker: any batches, any order of partitions, a crash at any point."""

import asyncio
import random
from contextlib import ExitStack

import pytest

from monitor.intake.reader import Intake
from monitor.intake.settings import IntakeSettings
from monitor.kafka.offsets import Commit, OffsetTracker
from monitor.kafka.plain_message import PlainMessage
from monitor.pipeline import closed_runs
from monitor.pipeline.closed_runs import ClosedRuns, run_hash
from monitor.pipeline.run_joiner import RunJoiner
from tests.support.runs import export, scrambled


class Notes:
    """The part of the state topic that closed runs use."""

    def __init__(self):
        self.notes = {}

    async def write(self, key, note):
        self.notes[key] = note


@pytest.fixture(autouse=True)
def no_lingering(monkeypatch):
    monkeypatch.setattr(closed_runs, "_LINGER_SECONDS", 0)


@pytest.mark.parametrize("seed", range(8))
async def test_every_run_comes_out_whole_and_once(seed):
    draw, intake, state = random.Random(seed), Intake(IntakeSettings(unit="run")), Notes()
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
                partitions.append(owned.enter_context(joiner.reading("t", number, tracker, closed)))
            for _ in range(reads):
                partition = draw.choice(partitions)
                log, offset = logs[partition.number], partition.offsets.next
                partition.advance(log[offset][0] if offset < len(log) else 10_000)
                while ended := joiner.take_ended():
                    records.append(ended[1])
                    await joiner.finish(ended[0])
                if offset < len(log) and partition.offsets.begin(offset):
                    joiner.add(partition, PlainMessage("t", 0, offset), log[offset][1])
                    partition.offsets.finish(offset)
        commits = [tracker.commit() for tracker in trackers]

    assert sorted((r.output, r.context, r.incomplete) for r in records) == sorted(
        (f"Answer {n}.", [f"Passage {n}."], False) for n in range(60)
    )
    assert [commit.offset for commit in commits] == [len(log) for log in logs]


async def test_closed_runs_are_forgotten_only_once_the_commit_has_passed_them(monkeypatch):
    monkeypatch.setattr(closed_runs, "_MIN_NOTES", 2)
    monkeypatch.setattr(closed_runs, "_MAX_NOTES", 2)
    state, tracker = Notes(), OffsetTracker(Commit(0))
    closed = ClosedRuns(state, "0", tracker)

    async def close_a_notes_worth(offset):
        tracker.begin(offset)
        await asyncio.gather(*(closed.add(run_hash(f"{offset}-{n}"), offset) for n in range(64)))

    for offset in range(4):
        await close_a_notes_worth(offset)
    assert run_hash("0-0") in closed and len(state.notes) == 4
    tracker.finish(0)
    await close_a_notes_worth(4)
    assert run_hash("0-0") not in closed and run_hash("1-0") in closed
    assert len(state.notes) == 4
