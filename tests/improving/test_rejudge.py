import json
import random

import pytest

from benchmarks.tuning import RUBRIC, RULE, blind_spot, refund_rows
from monitor.improving.calibration.paired import PairedAgreement, compare_pairs
from tests.support.basics import make_record, make_result


@pytest.fixture
def labelled(monitor, write, judge):
    """Results of the first rubric with their labels, after which the rubric is edited."""
    judge.script, rows = blind_spot, list(refund_rows(40))
    rows[4]["label"] = "pass"
    write("monitor.yaml", [{"rubric": write("rubric.yaml", [RUBRIC])}])
    scored = map(json.loads, monitor("score", write("in.jsonl", rows)).stdout.splitlines())
    labels = [result | {"label": row["label"]} for result, row in zip(scored, rows, strict=True)]
    assert "another rubric" not in monitor("calibrate", write("labels.jsonl", labels)).stdout
    write("rubric.yaml", [RUBRIC | {"instructions": RULE}])
    return "labels.jsonl"


def test_an_edit_is_measured_case_by_case(monitor, labelled):
    assert "40 of the 40 verdicts are from another rubric" in monitor("calibrate", labelled).stdout
    found = json.loads(monitor("calibrate", labelled, "--rejudge", "--json").stdout)
    assert (len(found["fixed"]), [one["record_id"] for one in found["broken"]]) == (9, ["r-4"])
    change = found["rejudged"]
    assert (change["before"], change["after"], found["agreement"]) == (0.775, 0.975, 0.975)
    assert 0 < change["change"]["low"] < change["change"]["estimate"] == 0.2
    text = monitor("calibrate", labelled, "--rejudge").stdout
    assert "40 results: better" in text
    assert "r-4 " in text.partition("Broken")[2].partition("With the new")[0]


def test_a_check_that_saw_unredacted_text_keeps_its_result(monitor, write):
    checks = [{"name": "card", "type": "regex", "must_not_match": r"\d{16}"}]
    write("monitor.yaml", [{"rubric": write("rubric.yaml", [RUBRIC | {"checks": checks}])}])
    record = make_record(output="Your card is [CARD].")
    result = make_result(0, False, record, checks={"card": {"passed": False}})
    write("in.jsonl", [result.model_dump(mode="json") | {"label": "fail"}])
    assert (
        json.loads(monitor("calibrate", "in.jsonl", "--rejudge", "--json").stdout)["broken"] == []
    )


@pytest.mark.parametrize(
    "command", [("calibrate", "--rejudge"), ("tune", "-o", "r.yaml"), ("gate", "--save", "b.jsonl")]
)
def test_cases_without_text_are_refused(monitor, write, judge, command):
    results = [make_result(n, record=make_record(n, input=None, output="")) for n in range(3)]
    cases = [result.record if command[0] == "gate" else result for result in results]
    rows = [case.model_dump(mode="json") | {"label": "pass"} for case in cases]
    done = monitor(*command, write("in.jsonl", rows))
    assert (done.returncode, judge.count) == (2, 0)
    assert "include_text" in done.stderr


def test_the_paired_interval_holds_when_a_sessions_cases_move_together():
    draw, covered, claimed = random.Random(0), 0, 0
    for _ in range(400):
        sessions = [
            PairedAgreement(str(n), draw.random() < 0.8, draw.random() < 0.8) for n in range(40)
        ]
        found = compare_pairs(sessions * 5)
        covered += found.change.low <= 0 <= found.change.high
        claimed += found.p_value <= 0.025
    assert covered >= 0.92 * 400
    assert claimed <= 0.025 * 400
    assert compare_pairs([PairedAgreement(str(n), False, True) for n in range(6)]).p_value == 1 / 64


def test_a_mark_that_gains_nothing_is_not_advised(monitor, write):
    rows = [
        make_result(n, score >= 0.67, score=score).model_dump(mode="json") | {"label": score > 0.6}
        for n, score in enumerate([0.1, 0.6, 0.9, 1.0])
    ]
    assert "the present score 0.67" in monitor("calibrate", write("in.jsonl", rows)).stdout
