from datetime import UTC, datetime, timedelta

import pytest

from monitor.judging.sampling import choose
from monitor.judging.sampling_settings import SamplingSettings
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
