"""A baseline that release 7324054 saved with the local judge still opens."""

import json
from pathlib import Path

import pytest

from tests.support.basics import run_monitor

BASELINE = Path(__file__).parent / "v1/local-baseline.jsonl"


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.mark.slow
def test_the_gate_says_that_it_is_from_another_judge_and_saves_a_new_one(tmp_path):
    old = read(BASELINE)
    (tmp_path / "monitor.yaml").write_text("judge: {kind: local}\nrubric: groundedness\n")
    (tmp_path / "golden.jsonl").write_text("\n".join(json.dumps(each["record"]) for each in old))

    refused = run_monitor("gate", "golden.jsonl", "--baseline", BASELINE, cwd=tmp_path)
    assert refused.returncode == 2
    assert "from another judge, google/flan-t5-base, and" in " ".join(refused.stderr.split())

    saved = run_monitor("gate", "golden.jsonl", "--save", "run.jsonl", cwd=tmp_path)
    assert saved.returncode == 0, saved.stdout + saved.stderr
    new = read(tmp_path / "run.jsonl")
    assert {each["judge"]["model"] for each in new} == {"google/flan-t5-base (method 2)"}
    assert [each["review_result"] for each in old] == ["pass", "fail", "fail"]
    assert [each["review_result"] for each in new] == ["pass", "fail", "pass"]
