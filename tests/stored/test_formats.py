"""What each release stored must open whole in every later one. Add samples; never edit them."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from monitor.kafka.offsets import Commit, OffsetTracker
from monitor.kafka.plain_message import PlainMessage
from monitor.messages import Alert, Feedback, Heartbeat, Result, Review, Revision, Verdict
from monitor.notifying.silences import Silence
from monitor.pipeline.dead_letters import original_of
from monitor.state.rows import AlertCopy, Progress
from monitor.watching.closer_look.look import Look
from monitor.watching.settings import WatchSettings
from monitor.watching.watcher import Watcher
from tests.reviewing.replica import WordCounts, endpoint, open_replica
from tests.support.basics import eventually, make_result, run_monitor
from tests.support.scripted_judge import ScriptedJudge

V1 = Path(__file__).parent / "v1"


def stored(model):
    name = "note" if model is Progress else model.__name__.lower()
    lines = (V1 / f"{name}s.jsonl").read_text().splitlines()
    return [(json.loads(line), model.model_validate_json(line)) for line in lines]


def holds(read, written):
    """Later releases may add fields, but lose none."""
    if isinstance(written, dict):
        return all(name in read and holds(read[name], value) for name, value in written.items())
    if isinstance(written, list):
        return len(read) == len(written) and all(map(holds, read, written))
    return read == written


@pytest.mark.parametrize(
    "model",
    [Result, Alert, Review, Revision, Verdict, Heartbeat, Progress, Feedback, Silence, Look],
)
def test_a_message_opens_whole(model):
    assert stored(model)
    for written, read in stored(model):
        assert holds(read.model_dump(mode="json"), written)


def test_an_alerts_copy_opens_whole():
    written = json.loads((V1 / "alert-copy.json").read_text())
    assert holds(AlertCopy.model_validate(written).model_dump(mode="json"), written)


def test_a_raised_result_keeps_both_of_its_probabilities():
    written = json.loads((V1 / "raised-result.json").read_text())
    result = Result.model_validate(written)
    assert holds(result.model_dump(mode="json"), written)
    assert (result.sampling.probability, result.sampling.base_probability) == (1, 0.05)
    assert result.in_live_sample and not result.in_base_sample


def test_commit_metadata_still_says_what_was_finished():
    [(_, note)] = stored(Progress)
    offsets = OffsetTracker(Commit(note.offset, note.metadata))
    assert [offset for offset in range(note.offset, 111) if offsets.begin(offset)] == [
        102,
        107,
        110,
    ]


async def test_a_dead_letter_gives_back_its_message():
    letter = json.loads((V1 / "dead-letter.json").read_text())
    headers = [(name, value.encode()) for name, value in letter["headers"].items()]
    kept = PlainMessage(
        "letters", 0, 0, 0, letter["key"].encode(), letter["value"].encode(), headers
    )
    message, only = await original_of(kept, fetch=None)
    assert (message.offset, message.key, message.value) == (2, b"k", b'{"colour": "red"}')
    assert (message.headers, only) == ([("ce_id", b"\x01\xff")], None)


def test_a_checkpoint_keeps_its_alerts_and_its_baseline():
    watcher, now = Watcher(WatchSettings()), datetime(2026, 3, 1, tzinfo=UTC)
    watcher.restore((V1 / "checkpoint.bin").read_bytes())
    fired = [alert for _, alert in stored(Alert)]
    assert watcher.firing() == fired
    recovery = [make_result(n, passed=n % 20 > 0, judged_at=now) for n in range(700, 1700)]
    told = [
        alert for n, each in enumerate(recovery, 700) for alert in watcher.observe(each, now, n)
    ]
    assert {(alert.id, alert.status) for alert in told} == {(a.id, "resolved") for a in fired}


def test_a_baseline_still_gates_the_same_records_under_the_same_ids(tmp_path):
    results = [result for _, result in stored(Result)]
    (tmp_path / "golden.jsonl").write_text("\n".join(r.record.model_dump_json() for r in results))
    with ScriptedJudge() as judge:
        env = judge.environment | {"MONITOR_JUDGE__MODEL": results[0].judge.model}
        gate = ["gate", "golden.jsonl", "--baseline", V1 / "results.jsonl", "--save", "new.jsonl"]
        assert run_monitor(*gate, cwd=tmp_path, env=env).returncode == 0
    again = map(json.loads, (tmp_path / "new.jsonl").read_text().splitlines())
    assert [result["id"] for result in again] == [result.id for result in results]


async def test_a_database_keeps_its_review_and_its_memory(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript((V1 / "review.sql").read_text())
    [(_, review)] = stored(Review)
    async with (
        WordCounts() as words,
        open_replica(
            database_url=f"sqlite:///{tmp_path}/old.db", memories=endpoint(words.url)
        ) as replica,
    ):
        trace = await replica.trace(review.result_id)
        assert trace["review"]["feedback_text"] == "Name the warranty."
        (memory,) = await eventually(lambda: replica.recall("Question 2?", app="support"))
        assert memory["id"] == trace["created_memory_id"]
