"""A baseline that release 7324054 saved with the local judge still gates."""

import json
from pathlib import Path

import pytest

from tests.support.basics import run_monitor

BASELINE = Path(__file__).parent / "v1/local-baseline.jsonl"


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.mark.slow
def test_the_gate_judges_by_its_baselines_method_until_a_new_one_is_saved(tmp_path):
    old = read(BASELINE)
    (tmp_path / "monitor.yaml").write_text("judge: {kind: local}\nrubric: groundedness\n")
    (tmp_path / "golden.jsonl").write_text("\n".join(json.dumps(each["record"]) for each in old))

    def gate(*options):
        done = run_monitor("gate", "golden.jsonl", "--save", "run.jsonl", *options, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
        return read(tmp_path / "run.jsonl"), done.stderr

    # Other CPUs round int8 a little differently.
    same, said = gate("--baseline", BASELINE, "--max-drop", "0.2")
    assert "method 1" in said
    assert [each["id"] for each in same] == [each["id"] for each in old]
    assert [e["score"] for e in same] == pytest.approx([e["score"] for e in old], abs=0.05)

    new, _ = gate()
    assert {each["judge"]["model"] for each in new} == {"google/flan-t5-base (method 2)"}
    assert [each["review_result"] for each in old] == ["pass", "fail", "fail"]
    assert [each["review_result"] for each in new] == ["pass", "fail", "pass"]

    (tmp_path / "monitor.yaml").write_text("judge: {kind: local, method: 1}\nrubric: groundedness")
    assert [each["id"] for each in gate()[0]] == [each["id"] for each in old]
