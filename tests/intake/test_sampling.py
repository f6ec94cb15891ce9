from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from monitor.errors import Skipped
from monitor.judging.sampling import choose
from monitor.judging.sampling_settings import SamplingSettings
from monitor.judging.scorer import Scorer
from monitor.judging.settings import ScoringSettings
from tests.intake.helpers import read
from tests.support.basics import make_record

NOW = datetime(2026, 3, 1, tzinfo=UTC)
RECORDS = [make_record(number, tags={"vote": "down"}) for number in range(4000)]


def sample(records, thinning=1.0, **settings):
    chosen = SamplingSettings(**settings)
    choices = {record.id: choose(record, chosen, NOW, thinning) for record in records}
    return {name for name, c in choices.items() if c.skip is None and not c.sampling.forced}


def test_the_sample_has_its_rate_and_a_thinner_one_lies_within_it():
    full, thin = sample(RECORDS, rate=0.2), sample(RECORDS, 0.5, rate=0.2)
    assert len(full) == pytest.approx(800, abs=80)
    assert len(thin) == pytest.approx(400, abs=60)
    assert thin < full
    assert sample(RECORDS, rate=0) == set()


def test_a_session_is_in_or_out_as_a_whole():
    sessions = [[make_record(5 * s + n, session_id=f"s{s}") for n in range(5)] for s in range(40)]
    assert {len(sample(turns, rate=0.5)) for turns in sessions} == {0, 5}


def test_forcing_judges_every_match_and_leaves_the_random_sample_as_it_was():
    rules = [{"tags": {"vote": "down"}, "force": True}]
    settings = SamplingSettings(rate=0.2, rules=rules)
    assert {choose(record, settings, NOW).skip for record in RECORDS} == {None}
    assert sample(RECORDS, rate=0.2, rules=rules) == sample(RECORDS, rate=0.2)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"span_name": "rewrite query"}, ("agent", 1, "rule")),
        ({"app": "docs", "model": "m-2"}, ("groundedness", 0, "not_sampled")),
        ({"app": "docs"}, ("groundedness", 1, None)),
        ({"timestamp": NOW - timedelta(hours=2)}, ("agent", 1, "too_old")),
        ({"timestamp": NOW - timedelta(minutes=59)}, ("agent", 1, None)),
    ],
)
def test_the_first_matching_rule_decides_each_setting(fields, expected):
    rules = [
        {"span_name": "rewrite*", "skip": True},
        {"app": ["docs", "wiki"], "rubric": "groundedness"},
        {"model": "m-?", "rate": 0},
        {"rubric": "agent"},
    ]
    settings = SamplingSettings(rules=rules, max_record_age_hours=1)
    choice = choose(make_record(**fields), settings, NOW)
    assert (choice.rubric, choice.sampling.probability, choice.skip) == expected


def logs(count, **fields):
    return [{"input": f"Question {n}?", "output": "Yes."} | fields for n in range(count)]


async def results_of(tmp_path, logged, rate):
    """Read and score the logs as one process does, and return the sample's Results."""
    rubric = tmp_path / "short.yaml"
    rubric.write_text("{name: short, checks: [{name: short, type: length, max: 99}]}")
    scorer = Scorer(ScoringSettings(rubric=str(rubric), sampling={"rate": rate}))
    results = []
    for record in (await read(logged)).records:
        with suppress(Skipped):
            results.append(await scorer.sample_and_score(record, NOW))
    return results


@pytest.mark.parametrize(
    "fields",
    [
        {"id": "None"},
        {"id": "5f0c1f6e-8a55-4a0b-9a3e-0d2f6f1f7c11"},
        {"session_id": "null"},
        {"session_id": "anonymous"},
        {"session_id": "NO_SESSION"},
        {"session_id": 0},
    ],
)
async def test_an_id_that_all_logs_share_does_not_decide_for_all(tmp_path, fields):
    assert len(await results_of(tmp_path, logs(100, **fields), 0.5)) == pytest.approx(50, abs=15)


async def test_a_replay_in_another_order_draws_alike_under_a_constant_id(tmp_path):
    logged = logs(100, id="req-1", session_id="default")
    first = await results_of(tmp_path, logged, 0.5)
    again = await results_of(tmp_path, logged[::-1], 0.5)
    assert {result.id for result in first} == {result.id for result in again}


async def test_a_session_that_never_ends_is_drawn_record_by_record(tmp_path):
    results = await results_of(tmp_path, logs(600, session_id="web-1"), 0.5)
    later = [result for result in results if int(result.record.input[9:-1]) >= 200]
    assert len(later) == pytest.approx(200, abs=30)


SAME = {"input": "Hi", "output": "Sorry, try again."}


@pytest.mark.parametrize(
    ("logged", "counted"),
    [
        ([SAME | {"id": "None"}] * 10, 10),
        ([SAME | {"id": "req-1", "timestamp": 1789000000 + n} for n in range(10)], 10),
        ([SAME | {"id": "req-1", "user_id": f"u-{n}"} for n in range(10)], 10),
        (logs(10, id="req-1") + [SAME | {"id": "req-1"}] * 10, 20),
        ([SAME | {"id": "req-1"}] * 10, 1),
        (logs(2, id="req-1", timestamp=1789000000) * 2, 2),
    ],
)
async def test_equal_replies_each_count_unless_one_log_came_twice(tmp_path, logged, counted):
    assert len({result.id for result in await results_of(tmp_path, logged, 1)}) == counted
