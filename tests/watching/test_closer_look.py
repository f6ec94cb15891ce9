"""A closer look: when the sample is raised, what bounds a raise, and that rates stay fair."""

import random
from datetime import timedelta
from statistics import fmean

import pytest

from monitor.improving.calibration.labelled import in_random_sample
from monitor.judging.sampling import choose
from monitor.judging.sampling_settings import SamplingSettings
from monitor.messages import Heartbeat, LookSpend, Raise
from monitor.model.slices import slice_of
from monitor.reporting.sample_rate import sample_rate
from monitor.store.facets import Subtotal, shares_of
from monitor.watching.closer_look.follower import LookFollower
from monitor.watching.closer_look.forecast import seconds_to_catch
from monitor.watching.closer_look.look import Limits, Look
from monitor.watching.closer_look.planner import LookPlanner
from monitor.watching.settings import DriftSettings
from monitor.watching.stats.repeats import Repeats
from monitor.worker.score.conversations.sessions import session_key
from tests.support.basics import make_record, make_result
from tests.watching.looks import APP, Loop
from tests.watching.traffic import START, Phase, restarted

pytestmark = pytest.mark.slow

CLOSER, PER_DAY = {"rate": 0.05, "closer_look": {}}, 40_000
LIMITS, EVERYTHING, NOON = Limits(1.0, 0.25), Raise(rate=1), START + timedelta(hours=12)


@pytest.fixture(scope="module")
def calm():
    """A loop that has run for a day, and whose allowance is whole."""
    loop = Loop(CLOSER, PER_DAY, seed=1)
    assert not loop.play(Phase(PER_DAY + 100))
    return loop


def with_new(*names, share=0.1):
    return {"m-1": 1 - share * len(names)} | dict.fromkeys(names, share)


def test_a_rise_is_caught_sooner_and_then_the_rate_falls_until_the_recovery(calm):
    loop = calm.fork(0)
    delay, alert = loop.until_drift(Phase(10_000, 0.25))
    assert loop.looks[APP].reason == "suspicion" and loop.judged - calm.judged > 2 * 0.05 * delay
    assert alert.current == pytest.approx(0.25, abs=0.08)
    loop.play(Phase(500, 0.25))
    assert (loop.looks[APP].reason, loop.looks[APP].rate) == ("recovery", 0.1)
    assert not loop.play(Phase(5000))
    assert not loop.watcher.firing() and loop.looks[APP].reason != "recovery"


def test_only_a_new_models_records_are_raised_and_its_alert_names_it(calm):
    bad, loop = Phase(10_000, models=with_new("m-4"), fail_rates={"m-4": 0.4}), calm.fork(0)
    delay, alert = loop.until_drift(bad)
    assert delay < 1500 and alert.suspects == [{"model": "m-4"}]
    assert alert.current == pytest.approx(0.4, abs=0.12)
    loop = calm.fork(0)
    raised = [
        result.record.model
        for result in loop.run(Phase(6000, models=with_new("m-4")))
        if result.sampling.raised and result.sampling.raised.new_values
    ]
    assert set(raised) == {"m-4"} and 200 < len(raised) < 310
    assert loop.looks[APP].reason != "new_value" and not loop.watcher.firing()


def test_a_rare_new_models_alert_stays_open_when_its_raise_ends(calm):
    bad = Phase(12_000, models=with_new("m-4", share=0.01), fail_rates={"m-4": 0.8})
    loop = calm.fork(0)
    assert loop.until_drift(bad)[1].suspects == [{"model": "m-4"}]
    loop.play(bad)
    assert [alert.status for alert in loop.alerts] == ["firing"]


def test_five_new_values_a_day_get_a_raise_even_if_the_watcher_restarts(calm):
    loop, raised = calm.fork(0), set()
    for number in range(8):
        for result in loop.run(Phase(400, models=with_new(f"new-{number}", share=0.2))):
            if result.sampling.raised and result.sampling.raised.new_values:
                raised.add(result.record.model)
        loop.watcher = restarted(loop.watcher)
        loop.planner = LookPlanner(loop.limits, loop.looks)
    assert 3 <= len(raised) <= len(loop.looks[APP].admitted) == 5
    assert raised <= {where.value for where in loop.looks[APP].admitted}


def test_a_lasting_suspicion_spends_the_days_allowance_and_no_more():
    loop = Loop({"rate": 0.05, "closer_look": {"max_extra": 0.05}}, PER_DAY, seed=1)
    loop.play(Phase(PER_DAY), Phase(PER_DAY // 2, 0.135))
    assert 80 < loop.extra_by_day[(START + timedelta(1)).date()] <= 0.05 * 0.05 * PER_DAY * 1.05


def test_at_a_base_rate_of_one_nothing_is_raised():
    loop = Loop(CLOSER | {"rate": 1}, PER_DAY)
    assert loop.play(Phase(500), Phase(300, 0.4, models=with_new("m-4")))
    assert not +loop.reasons


def test_a_raise_keeps_the_mix_of_traffic_when_rules_set_other_rates():
    """With weights of 1 / base probability, the raise would make the bad model count tenfold."""
    rules = [{"model": "m-3", "rate": 0.05}]
    loop = Loop({"rate": 0.5, "rules": rules, "closer_look": {}}, PER_DAY, seed=1)
    usual = Phase(6000, fail_rates={"m-3": 0.6})
    loop.play(usual)
    loop.follower.raise_for = lambda _: EVERYTHING
    assert not loop.play(usual.then(1500))
    assert loop.watcher.evidence()[APP, "fail_rate"] < 0.05


def test_a_popular_question_keeps_its_weight_in_a_raise():
    """Asked once a minute, its copies would all be taken for retries, and leave the fail rate."""
    repeats, rng, at, weights = Repeats(), random.Random(0), 0.0, []
    sampling = choose(make_record(), SamplingSettings(rate=0.1), START, 1, EVERYTHING).sampling
    for number in range(6000):
        at += rng.expovariate(1)
        record = make_record(number, input="Popular" if rng.random() < 1 / 60 else f"{number}")
        weight = repeats.weight(make_result(number, record=record, sampling=sampling), at)
        weights += [weight] * (record.input == "Popular")
    # At the base rate one copy comes in ten minutes, so 37% have no other just before them.
    assert fmean(weights) == pytest.approx(0.37 + 0.05 * 0.63, abs=0.12)


def test_the_stores_rate_has_no_bias_and_its_interval_knows_the_weights():
    settings, total = SamplingSettings(rate=0.1), Subtotal()
    for number in range(6000):  # The first thousand are raised, and half of those fail.
        record, raise_ = make_record(number), EVERYTHING if number < 1000 else None
        if not (choice := choose(record, settings, START, raise_=raise_)).skip:
            result = make_result(number, not (raise_ and number % 2), sampling=choice.sampling)
            total.add(shares_of(result)[0].subtotal())
    assert total.fail_rate == pytest.approx(500 / 6000, abs=0.005)
    assert total.results > 1400 and total.size == pytest.approx(6000**2 / 51_000, rel=0.1)


def test_a_raise_widens_the_base_sample_and_obeys_the_rules():
    rules = [{"app": "a", "skip": True}, {"app": "b", "rate": 0}, {"app": "c", "force": True}]
    settings = SamplingSettings(rate=0.2, rules=rules, max_record_age_hours=1)
    for number in range(200):
        for app in "abcd":
            record = make_record(number, app=app, session_id=f"s-{number}")
            base, raised = (choose(record, settings, NOON, 1, r) for r in (None, Raise(rate=0.6)))
            if app in "ab" or raised.skip:
                assert raised == base and base.skip
                continue
            assert raised.sampling.without_raise == (None if base.skip else base.sampling)
            result = make_result(number, record=record, sampling=raised.sampling)
            assert bool(session_key(result)) == (not base.skip)
            is_drawn = not (base.skip or base.sampling.forced)
            assert result.in_base_sample == in_random_sample(result) == is_drawn
    assert choose(make_record(timestamp=START), settings, NOON, 1, EVERYTHING).skip == "too_old"


def raised_look(base_per_day=4000, **fields):
    hour = int(NOON.timestamp() // 3600)
    usual = {"at": NOON, "until": NOON + timedelta(minutes=1), "reason": "suspicion", "rate": 1}
    return {APP: Look(**usual | fields, scored_by_hour={hour: base_per_day})}


def beat(name, spend=None, **fields):
    spend = spend or LookSpend(day=NOON.date())
    return Heartbeat(scorer=name, at=NOON, day=NOON.date(), look_spend=spend, **fields)


def take_all(follower, **fields):
    record, taken = make_record(**fields), 0
    while follower.raise_for(record):
        follower.count_extra(record)
        taken += 1
    return taken


@pytest.mark.parametrize("busy", ["a", "abc"])
def test_replicas_with_stale_heartbeats_share_one_allowance(busy):
    followers = {name: LookFollower(LIMITS, name, NOON.date()) for name in "abc"}
    beats = {name: beat(name) for name in followers}
    beats["dead"] = beat("dead", LookSpend(day=NOON.date(), extra={APP: 100}), stopped=True)
    taken = 0
    for speaker in "abc" * 40:
        for name in busy:
            followers[name].update(raised_look(), list(beats.values()), NOON)
            taken += take_all(followers[name])
        beats[speaker] = beat(speaker, followers[speaker].spend())
    assert 890 < taken <= 900
    assert sample_rate(0.05, 1, followers["a"].statuses[APP]).reason == "held_by_max_extra"


@pytest.mark.parametrize(
    ("fields", "seconds", "extra", "reason"),
    [
        ({}, 0, 1000, "suspicion"),
        ({}, 60, 0, "base"),
        ({"waited_seconds": 31}, 0, 0, "held_by_backlog"),
        ({"judge_down_since": NOON, "judges": [{"holds_up": True}]}, 0, 0, "held_by_backlog"),
        ({"judge_down_since": NOON, "judges": [{"holds_up": False}]}, 0, 1000, "suspicion"),
        # At a cent a record, $20 is spent and the afternoon's base sample needs $20 more.
        ({"spent_usd": 20, "daily_usd": 60}, 0, 560, "suspicion"),
        ({"spent_usd": 20, "daily_usd": 50}, 0, 0, "held_by_budget"),
    ],
)
def test_a_raise_lapses_and_gives_way_to_a_backlog_and_the_budget(fields, seconds, extra, reason):
    follower = LookFollower(LIMITS, "a", NOON.date())
    beats = [beat("a", LookSpend(day=NOON.date(), judged=2000), **fields)]
    follower.update(raised_look(), beats, NOON + timedelta(seconds=seconds))
    assert take_all(follower) == pytest.approx(extra, abs=1 if extra else 0)
    assert sample_rate(0.05, 1, follower.statuses.get(APP)).reason == reason


def test_a_new_tag_value_is_raised_to_no_more_than_the_scorers_own_setting():
    follower = LookFollower(LIMITS._replace(rate=0.5), "a", NOON.date())
    follower.update(
        raised_look(reason="new_value", slices=[slice_of("prompt", "v2")]), [beat("a")], NOON
    )
    found = [follower.raise_for(make_record(tags={"prompt": value})) for value in ("v1", "v2")]
    assert found == [None, Raise(rate=0.5, new_values=["prompt"])]
    text = sample_rate(0.05, 1, follower.statuses[APP]).text
    assert text == "Judging 50% of outputs from the new prompt v2, and 5% of the rest."
    assert take_all(follower, tags={"prompt": "v2"}) == 300


def test_the_forecast_matches_the_watcher_and_knows_what_it_would_miss():
    fixed, closer = (seconds_to_catch(86_400, 0.05, DriftSettings(), it) for it in (None, LIMITS))
    assert fixed == pytest.approx(3800, rel=0.25) and closer < fixed / 2
    assert seconds_to_catch(86_400, 0.05, DriftSettings(min_change=0.3), None) is None
