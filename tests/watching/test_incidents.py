"""An incident's life: its first estimate, its updates, its relatives and its resolution."""

from datetime import timedelta
from itertools import pairwise
from statistics import fmean

import pytest

from monitor.explain.impact import FailedOutput, ImpactTally
from tests.support.basics import make_record, make_result
from tests.watching.rollouts import Side, Stream, Watch
from tests.watching.traffic import (
    Phase,
    make_watcher,
    number_at,
    restarted,
    simulate,
    watch,
    without_feedback,
)

pytestmark = pytest.mark.slow

NORMAL = Phase(1500, 0.04)
BAD = Phase(1500, 0.26)


def story(*phases, kind="drift", **options):
    return watch(simulate(*phases, **options), kind, make_watcher(updates=True))


def openings(alerts):
    return [alert.summary.split(":")[0].split(".")[0] for alert in alerts[1:]]


@pytest.mark.parametrize("seed", range(3))
def test_the_resolution_has_the_true_figures_and_a_sign_of_recovery_comes_first(seed):
    results = list(simulate(NORMAL, BAD, NORMAL, seed=seed))
    for result in results:
        result.record.user_id = f"u-{result.number % 70}"
    fired, *corrections, update, ended = watch(results, "drift", make_watcher(updates=True))
    widened = ["It is wider than it seemed"] if fired.suspects else []
    assert openings([fired, *corrections, update]) == [*widened, "It is recovering"]
    assert (ended.suspects, ended.measured_on) == ([], None)
    assert 3000 < number_at(update.at) < min(3200, number_at(ended.at))
    assert [(a.id, a.update) for a in (update, ended)] == [(fired.id, 1 + len(widened))] * 2
    failed = sum(result.review_result == "fail" for result in results[1500:3000])
    assert ended.during == pytest.approx(failed / 1500, abs=0.01)
    assert ended.impact.failed == pytest.approx(failed, abs=10)
    assert ended.impact.results == pytest.approx(1500, abs=60)
    assert (ended.impact.users, ended.impact.sessions) == (pytest.approx(70, abs=2), 0)
    assert number_at(ended.ended_at) == pytest.approx(3000, abs=50)
    assert f"fail rate was {ended.during:.0%}" in ended.summary and "For 1" in ended.summary


def test_a_first_estimate_is_not_too_high_on_average():
    firsts = [story(Phase(400, 0.04), Phase(150, 0.26), seed=seed) for seed in range(60)]
    estimates = [alerts[0].current for alerts in firsts if alerts and not alerts[0].suspects]
    assert len(estimates) > 45 and fmean(estimates) == pytest.approx(0.26, abs=0.03)


@pytest.mark.parametrize("lasted", [60, 1500])
def test_a_second_cause_is_an_update(lasted):
    _, update = story(NORMAL, BAD.then(lasted), Phase(600, 0.7))
    assert update.summary.startswith("It got worse: fail rate rose")
    assert number_at(update.at) < 1500 + lasted + 100
    assert update.current > 0.5 and update.impact.results > lasted


def test_a_fall_in_the_whole_app_is_an_update_on_an_alert_about_one_criterion():
    vague = NORMAL.then(800, ratings={"accuracy": 6, "clarity": 7.5})
    fired, update = story(NORMAL, vague, vague.then(200, fail_rate=0.5))
    assert fired.signal == update.signal == "criterion:accuracy"
    assert update.summary.startswith("It got worse: fail rate rose")


def test_a_slice_that_was_the_worst_from_the_start_is_a_suspect_of_the_same_incident():
    fired, *updates = story(NORMAL, BAD.then(1200, fail_rate=0.4, fail_rates={"m-3": 0.99}))
    assert {each.id for each in updates} == {fired.id}
    assert updates[-1].suspects == [{"model": "m-3"}]
    assert "A new suspect" in openings([fired, *updates])


def test_a_rollback_of_the_bad_model_is_a_sign_of_recovery():
    bad = NORMAL.then(800, models={"m-1": 0.9, "m-4": 0.1}, fail_rates={"m-4": 0.9})
    alerts = story(NORMAL, bad, NORMAL)
    assert openings(alerts) == ["It is recovering", "The suspect has no traffic any more"]


@pytest.mark.parametrize("turns", [1, 8])
def test_a_steady_incident_has_no_updates(turns):
    assert len(story(NORMAL, BAD.then(8000), turns=turns)) == 1


def test_there_are_three_updates_an_hour_at_most_and_the_rest_wait():
    swings = [Phase(300, 0.9), Phase(80, 0.04)] * 8
    alerts = story(NORMAL, BAD.then(300), *swings, Phase(3000, 0.9), per_day=50_000)
    times = [alert.at for alert in alerts if alert.is_update]
    assert len(times) > 3
    assert all(b - a > timedelta(hours=1) for a, b in zip(times, times[3:], strict=False))
    assert all(b.update == a.update + 1 for a, b in pairwise(alerts))


def test_a_restart_changes_nothing_in_the_story():
    results = list(simulate(NORMAL, BAD.then(500), Phase(400, 0.7), NORMAL, turns=4))
    alerts, watcher = [], make_watcher(updates=True)
    for start in range(0, len(results), 650):
        alerts += watch(results[start : start + 650], None, watcher)
        watcher = restarted(watcher, updates=True)
    assert any(alert.is_update for alert in alerts)
    unbroken = watch(results, None, make_watcher(updates=True))
    assert without_feedback(alerts) == without_feedback(unbroken)


def test_the_two_alerts_of_one_incident_are_linked():
    first, second = watch(simulate(NORMAL, Phase(300, 0.8)))
    assert (first.related_to, second.related_to) == (None, first.id)


def test_an_app_that_was_always_over_its_limit_pages_anew_when_it_gets_worse():
    low, drift = watch(simulate(Phase(1500, 0.4), Phase(300, 0.9)))
    assert (low.kind, drift.kind, drift.related_to) == ("low_quality", "drift", None)


@pytest.mark.parametrize("ratings", [{"accuracy": 7.5, "clarity": 7.5}, {"renamed": 7.5}])
def test_a_new_rubric_leaves_an_incident_open_until_failures_are_back_to_normal(ratings):
    edited = Phase(3000, 0.23, version="v2", ratings=ratings)
    fixed = edited.then(1500, fail_rate=0.04)
    alerts = watch(simulate(NORMAL, Phase(500, 0.23), edited, fixed, edited.then(300)), "drift")
    assert [alert.status for alert in alerts] == ["firing", "resolved", "firing"]
    assert number_at(alerts[1].at) > 5000
    assert alerts[1].during == pytest.approx(0.23, abs=0.02)


def test_a_rubric_edit_that_comes_with_the_fix_resolves_it():
    alerts = watch(simulate(NORMAL, BAD.then(500), NORMAL.then(1200, version="v2")), "drift")
    assert [alert.status for alert in alerts] == ["firing", "resolved"]


@pytest.mark.parametrize(("users", "error"), [(1000, 0), (8000, 0.1)])
def test_users_are_counted_once_each_in_bounded_memory(users, error):
    tally = ImpactTally()
    for number in range(9000):
        record = make_record(user_id=f"u-{number % users}")
        tally.add_failure(FailedOutput.of(make_result(record=record), number, 0))
    assert tally.impact().users == pytest.approx(users, rel=error)
    assert len(tally.users) <= 1001


def test_only_the_same_bad_release_recurs():
    stream, watch = Stream(), Watch()
    for name in ("v2", "v3", "v2"):
        watch.add(stream.of(400, v1=Side(1)))
        watch.add(stream.of(200, v1=Side(0.5), **{name: Side(0.5, fail_rate=0.7)}))
    first, other, again = watch.pages()
    assert (other.recurs, again.recurs) == (None, first.id)
