"""The file commands on traces, and the verdicts on runs."""

import json

import pytest

from monitor.common.clock import utc_now
from monitor.config.sections import Config
from monitor.intake.reader import Intake
from monitor.intake.runs import gathering
from monitor.intake.settings import IntakeSettings
from monitor.judging.scorer import Scorer
from tests.intake.helpers import ASKED, entries_in
from tests.intake.spans import chat, export, root, span
from tests.support.basics import make_record, run_monitor
from tests.support.judges import bench, make_rubric
from tests.support.scripted_judge import ScriptedJudge, blocks

FAILED = [{"step": "search", "message": "Down"}]


def generation(trace, second, output):
    ids = {"type": "GENERATION", "traceId": trace, "id": f"{trace}-{second}"}
    return ids | {"startTime": 1_789_000_000 + second, "input": ASKED, "output": output}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


async def test_a_files_spans_join_however_far_apart_they_are(tmp_path):
    rows = [generation(f"t{n}", second, f"A{second}") for second in (2, 1) for n in range(300)]
    entries = await entries_in(write(tmp_path / "a.jsonl", rows), unit="run")
    assert [(e.line, e.record.id, e.record.output) for e in entries] == [
        (n + 1, f"t{n}", "A2") for n in range(300)
    ]


async def test_a_file_that_outgrows_memory_gives_each_run_once(tmp_path, monkeypatch):
    monkeypatch.setattr(gathering, "MAX_OPEN_BYTES", 700_000)
    rows = [generation(f"t{n}", 1, "A") for n in range(2000)] + [generation("t0", 2, "B")]
    entries = await entries_in(write(tmp_path / "a.jsonl", rows), unit="run")
    records = [entry.record for entry in entries if entry.record]
    assert [(r.id, r.incomplete) for r in records] == [(f"t{n}", False) for n in range(2000)]
    assert [entry.problem.reason for entry in entries if entry.problem] == ["late_span"]


@pytest.mark.slow
def test_score_judges_runs_unless_it_is_told_to_judge_calls(tmp_path):
    steps = [chat("rewrite", 1, "Q", "query"), span("search", "RETRIEVER", 3, 4, error="Down")]
    answered = export(root(None), *steps, chat("answer", 5, "Q", "A"))
    (tmp_path / "a.bin").write_bytes(answered + export(root(None), *steps, trace=2))
    advice = run_monitor("inspect", "a.bin", "--unit", "call", cwd=tmp_path).stderr
    assert "3 model calls belong to 2 traces" in advice
    assert "intake.unit: run" in advice
    with ScriptedJudge() as judge:
        config = {"judge": {"model": "m", "base_url": judge.url}}
        (tmp_path / "monitor.yaml").write_text(json.dumps(config))
        scored = run_monitor("score", "a.bin", cwd=tmp_path)
        (request,) = judge.calls
    good, crashed = map(json.loads, scored.stdout.splitlines())
    assert (good["record"]["output"], "intake.unit" in scored.stderr) == ("A", False)
    assert "search failed: Down" in blocks(request)["errors"]
    assert (crashed["review_result"], crashed["score"]) == ("fail", 0)
    for result in (good, crashed):  # A run reads back unchanged.
        reading = Intake(IntakeSettings()).read_parsed(result["record"], place="a")
        assert reading.records[0].model_dump(mode="json") == result["record"]


async def test_a_run_with_no_answer_fails_for_free_beside_the_judges_other_verdicts():
    rubric = make_rubric(criteria=[{"name": "a", "question": "A?", "needs": ["context"]}])
    async with bench(rubric=rubric) as tested:
        result = await tested.score(output="", errors=FAILED)
        assert tested.server.calls == []
    assert (result.review_result, result.in_live_sample) == ("fail", True)
    assert (result.judge.model, result.judge.cost_usd) == ("judge-1", 0)
    assert "search failed: Down" in result.feedback_text


async def test_an_incomplete_run_is_scored_and_left_out_of_rates():
    with ScriptedJudge() as judge:
        scorer = Scorer(Config(judge={"model": "m", "base_url": judge.url}))
        async with scorer:
            result = await scorer.sample_and_score(make_record(incomplete=True), utc_now())
    assert (result.in_live_sample, result.score is not None) == (False, True)
