import json
from xml.etree import ElementTree

import pytest

from tests.support.basics import run_monitor
from tests.watching.traffic import START, Phase, as_result, simulate

pytestmark = pytest.mark.slow

OPTIONAL = {"source", "checks", "origin", "sampling", "critical", "refused", "output_length"}
SWITCH = Phase(600), Phase(200, 0.7, models={"<script>&\x01\uffff": 1})


def lines(*phases, **record):
    results = [
        as_result(light).model_dump(mode="json", exclude=OPTIONAL) for light in simulate(*phases)
    ]
    return [json.dumps(result | {"record": result["record"] | record}) + "\n" for result in results]


def backtest(tmp_path, content, *arguments):
    (tmp_path / "results.jsonl").write_text("".join(content))
    done = run_monitor("backtest", "results.jsonl", *arguments, cwd=tmp_path)
    return done, [json.loads(line) for line in done.stdout.splitlines()]


def test_it_warns_of_a_file_that_is_newest_first(tmp_path):
    assert "out of order" not in backtest(tmp_path, lines(Phase(50)))[0].stderr
    assert "out of order" in backtest(tmp_path, lines(Phase(50))[::-1])[0].stderr


def test_it_prints_past_alerts_and_draws_them(tmp_path):
    done, alerts = backtest(tmp_path, lines(*SWITCH), "--chart", "chart.svg")
    assert done.returncode == 0
    assert [(alert["kind"], alert["historical"]) for alert in alerts] == [
        ("drift", False),
        ("low_quality", False),
        ("release", False),
    ]
    assert "Results: 800. Alerts: 1 drift, 1 low_quality, 1 release." in done.stderr
    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    words = " ".join(chart.itertext())
    for expected in ("800 outputs seen", "1. drift and low_quality", "model <script>&"):
        assert expected in words
    bands = chart.findall(".//{*}path[@class='band']")
    assert bands[0].get("d") and "expected" in words
    assert not [element for element in chart.iter() if "script" in element.tag]


def test_a_file_that_was_scored_at_once_gives_the_same_alerts(tmp_path):
    results = [json.loads(line) for line in lines(*SWITCH, timestamp=None)]
    at_once = [json.dumps(result | {"judged_at": START.isoformat()}) + "\n" for result in results]
    ids = [
        [alert["id"] for alert in backtest(tmp_path, each)[1]] for each in (at_once, lines(*SWITCH))
    ]
    assert ids[0] == ids[1] != []


@pytest.mark.parametrize("timestamp", ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00"])
def test_absurd_timestamps_give_way_to_the_time_of_judging(tmp_path, timestamp):
    _, alerts = backtest(tmp_path, lines(Phase(50, 1.0), timestamp=timestamp), "--chart", "c.html")
    assert [alert["at"][:10] for alert in alerts] == ["2026-03-01"]


def test_it_uses_the_config_and_needs_no_receiver_secret(tmp_path):
    (tmp_path / "monitor.yaml").write_text(
        "alerts:\n  low_quality: {max_fail_rate: 0.9}\n  receivers:\n"
        "    - {type: webhook, url: 'http://127.0.0.1:9/', secret: '${UNSET_HOOK_SECRET}'}\n"
    )
    _, alerts = backtest(tmp_path, lines(*SWITCH))
    assert [alert["kind"] for alert in alerts] == ["drift", "release"]


def test_a_bad_line_is_named_and_the_rest_is_read(tmp_path):
    first, *rest = lines(Phase(50, 1.0))
    done, alerts = backtest(tmp_path, [first, "{broken\n", *rest])
    assert (done.returncode, len(alerts)) == (1, 1)
    assert "results.jsonl:2" in done.stderr


def test_records_instead_of_results_are_refused_with_the_mend(tmp_path):
    done, _ = backtest(tmp_path, ['{"input": "a", "output": "b"}\n'])
    assert done.returncode == 2
    assert "monitor score" in done.stderr


def test_a_chart_of_an_unknown_kind_is_refused(tmp_path):
    done, _ = backtest(tmp_path, lines(Phase(1)), "--chart", "chart.png")
    assert (done.returncode, ".svg" in done.stderr) == (2, True)


def test_a_missing_file_leaves_an_earlier_chart_alone(tmp_path):
    (tmp_path / "chart.svg").write_text("earlier")
    done = run_monitor("backtest", "absent.jsonl", "--chart", "chart.svg", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "chart.svg").read_text()) == (2, "earlier")
