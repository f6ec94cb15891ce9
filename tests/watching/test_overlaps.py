"""Each cause gets one page of its own, whatever else is going on in the app."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.explain.impact import FailedOutput, ImpactTally
from monitor.judging.criteria import Criterion
from monitor.judging.rubric import Rubric
from monitor.watching import limits
from tests.watching.stories import Event, holds, pages, sampled_impact, week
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

FIRST, SECOND, END = 1000, 1400, 1800
M1, M2, M5 = ({"model": name} for name in ("m-1", "m-2", "m-5"))
R2, R3 = ({"release": name} for name in ("r2", "r3"))
ADDED = {"accuracy": "a", "clarity": "a", "tone": "a", "brevity": "a"}
STRICTER = {"accuracy": "b", "clarity": "b", "tone": "b"}
STORIES = {
    "two models": (Event(FIRST, on=M1, fail_rate=0.6), Event(SECOND, on=M2, fail_rate=0.45)),
    "a release is retried": (
        Event(FIRST, SECOND, R2, fail_rate=0.5),
        Event(SECOND, ships=R3, fail_rate=0.5),
    ),
    "a rollback and a new model": (
        Event(FIRST, FIRST + 240, R2, fail_rate=0.25),
        Event(SECOND, ships=M5, share=1 / 3, fail_rate=0.5),
    ),
    "the retriever fails too": (
        Event(FIRST, fail_rate=0.4),
        Event(SECOND, share=2 / 3, no_context=True),
    ),
    "quality falls with no retriever": (
        Event(FIRST, no_context=True),
        Event(SECOND, on=M2, fail_rate=0.6),
    ),
    "a model within a bad app": (Event(FIRST, fail_rate=0.2), Event(SECOND, on=M2, fail_rate=0.9)),
    "the app around a bad model": (
        Event(FIRST, on=M2, fail_rate=0.7),
        Event(SECOND, fail_rate=0.4),
    ),
    "a bad release just after a fix": (
        Event(FIRST, SECOND - 60, fail_rate=0.4),
        Event(SECOND, ships=R2, fail_rate=0.5),
    ),
}


def at(moment):
    return number_at(moment, 3000)


def alerts_of(*events, count=END, **options):
    return watch(week(count, *events, **options), None, make_watcher(updates=True))


@pytest.mark.parametrize("story", STORIES)
def test_a_second_problem_gets_a_page_with_its_own_suspect_and_start(story):
    events = STORIES[story]
    found = pages(alerts_of(*events, seed=2))
    assert [page.suspects[:1] for page in found] == [event.suspects for event in events]
    assert [page.signal == "no_context_rate" for page in found] == [e.no_context for e in events]
    assert [at(page.started_at) for page in found] == pytest.approx([FIRST, SECOND], abs=50)


def test_overlapping_incidents_go_through_restarts_unchanged():
    results = list(week(2400, Event(FIRST, 1700, on=M1, fail_rate=0.6), STORIES["two models"][1]))
    alerts, watcher = [], make_watcher(updates=True)
    for start in range(0, len(results), 260):
        alerts += watch(results[start : start + 260], None, watcher)
        watcher = restarted(watcher, updates=True)
    unbroken = watch(results, None, make_watcher(updates=True))
    assert without_feedback(alerts) == without_feedback(unbroken)
    assert [alert.suspects for alert in watcher.firing() if alert.kind == "drift"] == [[M2]]


def test_the_rest_of_the_traffic_is_no_problem_for_being_worse_than_the_broken_model_was():
    usual = Phase(3000, 0.01, models={"m-1": 0.7, "m-2": 0.3}, fail_rates={"m-2": 0.25})
    broken = usual.then(2500, fail_rates={"m-1": 0.5, "m-2": 0.25})
    assert [page.suspects for page in pages(watch(simulate(usual, broken)))] == [[M1]]


def test_one_cause_that_moves_many_slices_and_signals_is_one_page():
    every = ("accuracy", "clarity", "tone")
    events = [Event(FIRST, ships=R2 | M5, share=0.5, fail_rate=0.25, lowers=every, no_context=True)]
    events += [Event(FIRST, on=R2 | {"theme": f"topic {n}"}, fail_rate=0.8) for n in range(3)]
    (page,) = pages(alerts_of(*events, themes=True))
    assert R2 in page.suspects


def test_two_models_that_break_together_are_one_page_that_lasts_as_long_as_either():
    events = Event(FIRST, 1300, on=M1, fail_rate=0.7), Event(FIRST, 1900, on=M2, fail_rate=0.7)
    alerts = alerts_of(*events, count=3000, models={"m-1": 0.15, "m-2": 0.15, "m-3": 0.7})
    (page,) = pages(alerts)
    *earlier, ended = [alert for alert in alerts if alert.id == page.id]
    assert not any("recovering" in alert.news for alert in earlier)
    assert ended.status == "resolved" and at(ended.ended_at) == pytest.approx(1900, abs=60)


def test_a_storm_folds_into_one_page_that_says_so():
    models = {f"m-{n}": 1 for n in range(10)}
    events = [Event(1500 + 350 * n, on={"model": f"m-{n}"}, fail_rate=1) for n in range(8)]
    alerts = alerts_of(*events, count=4400, models=models)
    found = pages(alerts)
    assert ["storm" in page.summary for page in found] == [False] * 4 + [True]
    last = [alert for alert in alerts if alert.id == found[-1].id][-1]
    assert last.suspects == [{"model": f"m-{n}"} for n in range(4, 8)]


def test_an_incident_names_the_last_one_with_its_subject():
    events = [Event(start, start + 150, on=M2, fail_rate=0.8) for start in (FIRST, 2600)]
    other = Event(1800, 1950, on=M1, fail_rate=0.8)
    first, second, third = pages(alerts_of(*events, other, count=2800))
    assert (first.recurs, second.recurs, third.recurs) == (None, None, first.id)


def test_each_critical_check_has_its_own_incident():
    events = Event(20, 21, critical="no_promises"), Event(21, 41, critical="no_cards")
    alerts = alerts_of(*events, Event(200, 201, critical="no_cards"), count=300)
    promises, cards, again = pages(alerts)
    assert [page.signal for page in (promises, cards)] == ["no_promises", "no_cards"]
    assert again.recurs == cards.id
    failed = {alert.id: alert.impact.users for alert in alerts if alert.status == "resolved"}
    assert (failed[promises.id], failed[cards.id]) == (1, 20)


def test_checks_that_fail_together_are_one_page_and_a_flood_of_them_is_bounded():
    together = [Event(20, 25, critical=name) for name in ("a", "b")]
    flood = [Event(30 + n, 31 + n, critical=f"check {n}") for n in range(30)]
    found = pages(alerts_of(*together, *flood, count=70))
    assert len(found) == limits.INCIDENTS.most
    assert "a, b" in found[0].summary and "storm" in found[-1].summary


def test_an_unchanged_criterion_is_still_watched_after_a_rubric_edit():
    events = Event(FIRST, criteria=ADDED), Event(FIRST + 20, ships=R2, fail_rate=0.19)
    (page,) = pages(alerts_of(*events, count=1300))
    assert (page.signal, page.suspects) == ("criterion:accuracy", [R2])


def test_the_retriever_is_still_watched_after_every_criterion_is_reworded():
    events = Event(FIRST, criteria=STRICTER, fail_rate=0.15), Event(FIRST + 20, no_context=True)
    (page,) = pages(alerts_of(*events))
    assert page.signal == "no_context_rate" and at(page.at) < FIRST + 80


def test_a_stricter_rubric_during_an_incident_does_not_blame_the_release_that_fixed_it():
    bad = Event(FIRST, SECOND, R2, fail_rate=0.5)
    stricter = Event(SECOND - 100, criteria=STRICTER, fail_rate=0.17)
    alerts = alerts_of(bad, stricter, Event(SECOND, ships=R3), count=3000)
    (page,) = pages(alerts)
    assert [alert.status for alert in alerts if alert.id == page.id][-1] == "resolved"
    assert not any(R3 in alert.suspects for alert in alerts)


def test_a_criterions_version_follows_only_what_the_judge_is_told_about_it():
    def versions(*criteria, **fields):
        return Rubric(name="r", criteria=list(criteria), **fields).ref.criteria

    clear = Criterion(name="clear", question="Is it clear?")
    heavier = Criterion(name="clear", question="Is it clear?", weight=3)
    other = Criterion(name="kind", question="Is it kind?")
    assert versions(heavier, other, pass_at=9)["clear"] == versions(clear)["clear"]
    assert versions(Criterion(name="clear", question="Is it very clear?")) != versions(clear)
    assert versions(clear, instructions="Be harsh.") != versions(clear)


@pytest.mark.parametrize("kind", ["drift", "low_quality"])
def test_accepting_either_alert_of_a_sharp_fall_ends_both_for_good(kind):
    results = list(week(END, Event(FIRST, fail_rate=0.7)))
    fired = watch(results[:1200], None, watcher := make_watcher())
    chosen = next(alert for alert in fired if alert.kind == kind)
    ended = watcher.accept(chosen.id, results[1200].at)
    assert len(fired) == 2 and {alert.id for alert in ended} == {alert.id for alert in fired}
    assert watch(results[1200:], None, watcher) == watcher.firing() == []


def test_a_fall_that_is_accepted_before_it_passes_the_limit_stays_quiet():
    watcher = make_watcher()
    for result in week(END, Event(FIRST, fail_rate=0.5)):
        for alert in watcher.observe(result, result.at):
            assert alert.kind == "drift" and watcher.accept(alert.id, result.at)
    assert watcher.app("support").incidents.last_about


def test_accepting_one_incident_leaves_the_other_open_and_the_other_models_watched():
    third = Event(1720, on={"model": "m-3"}, fail_rate=0.9)
    results = list(week(1850, *STORIES["two models"], third, seed=2))
    first, second = pages(watch(results[:1700], None, watcher := make_watcher()))
    watcher.accept(first.id, results[1700].at)
    (page,) = pages(watch(results[1700:], None, watcher))
    assert page.suspects == [{"model": "m-3"}] and second in watcher.firing()


def test_the_impact_and_the_duration_are_the_faults_own():
    canary = Event(FIRST, 1750, R2, share=0.1, fail_rate=0.5)
    results = list(week(2400, canary))
    ended = watch(results, "drift")[-1]
    own = [result for result in results if result.record.tags == R2]
    failed = sum(result.review_result == "fail" for result in own)
    assert ended.impact.failed == ended.impact.users == failed
    assert ended.impact.excess == pytest.approx(failed - 0.05 * len(own), abs=2)
    assert ended.impact.failed_outputs is None
    assert [at(ended.started_at), at(ended.ended_at)] == pytest.approx([FIRST, 1750], abs=50)


def test_a_samples_impact_has_an_interval_that_mostly_holds_the_truth():
    outcomes = [(ended, failed) for ended, failed in map(sampled_impact, range(6)) if ended]
    assert sum(holds(ended.impact.failed_outputs, failed) for ended, failed in outcomes) >= 4
    ended, _ = outcomes[0]
    assert ended.impact.outputs == pytest.approx(2500, rel=0.2) and "an estimated" in ended.summary


EVENTS = st.builds(
    lambda start, lasts, **others: Event(start, start + lasts, **others),
    start=st.integers(150, 1000),
    lasts=st.integers(1, 700),
    ships=st.sampled_from([{}, {}, R2, R3, M5, R2 | M5]),
    share=st.sampled_from([0.1, 0.5, 1]),
    on=st.sampled_from([{}, {}, M1, M2, {"theme": "topic 1"}]),
    fail_rate=st.sampled_from([None, 0.3, 0.7, 1]),
    no_context=st.sampled_from([False, False, True]),
    critical=st.sampled_from([None, None, None, "a", "b"]),
    criteria=st.sampled_from([None, None, None, ADDED, STRICTER]),
)


@settings(max_examples=10)
@given(
    events=st.lists(EVENTS, min_size=2, max_size=6),
    per_day=st.sampled_from([100, 3000, math.inf]),
    accepts_at=st.integers(300, 2000),
    forgets_at=st.integers(300, 2000),
)
def test_in_any_mess_each_alert_fires_once_and_is_the_last_word_once_resolved(
    events, per_day, accepts_at, forgets_at
):
    watcher = make_watcher(updates=True)
    alerts = []
    for result in week(1600, *events, per_day=per_day, themes=True):
        alerts += watcher.observe(result, result.at)
        if result.number == accepts_at and watcher.firing():
            alerts += watcher.accept(watcher.firing()[0].id, result.at)
        if result.number == forgets_at:
            firing = watcher.firing()
            watcher = make_watcher(updates=True)
            watcher.reconcile(firing, lambda _: False)
        if result.number == 800:
            watcher.note_change("support")
            watcher = restarted(watcher, updates=True)
    still_firing = set()
    for id in {alert.id for alert in alerts}:
        first, *later = [alert for alert in alerts if alert.id == id]
        assert (first.status, first.update) == ("firing", 0)
        assert all(alert.is_update for alert in later[:-1])
        assert all(alert.started_at == first.started_at for alert in later)
        if not later or later[-1].is_update:
            still_firing.add(id)
    assert {alert.id for alert in watcher.firing()} == still_firing
    assert all(each.impact.failed <= each.impact.results for each in alerts if each.impact)


def test_a_slice_that_breaks_after_a_long_run_of_slight_bad_luck_has_its_own_start():
    first = Event(2511, on={"model": "m-1"}, fail_rate=0.65)
    second = Event(3348, on={"model": "m-2"}, fail_rate=0.35)
    _, page = pages(watch(week(3700, first, second, seed=1038, per_day=300)))
    assert page.suspects == second.suspects and number_at(page.started_at, 300) > 3250


def test_a_model_that_breaks_long_after_a_slight_alert_for_the_whole_app_gets_a_page():
    events = Event(2561, on=M1, fail_rate=0.444), Event(3274, on=M2, fail_rate=0.511)
    found = pages(watch(week(3600, *events, seed=1029, per_day=300)))
    assert [alert.suspects for alert in found] == [[], [M1], [M2]]


def test_an_estimate_of_failures_is_never_above_the_outputs():
    tally = ImpactTally()
    tally.add_results(5, outputs=50)
    for number in range(5):
        tally.add_failure(FailedOutput(number, 0, None, None, outputs=10))
    impact = tally.impact()
    assert impact.failed_outputs.high == impact.outputs == 50


@pytest.mark.parametrize("seed", [1, 3])
def test_an_incident_that_is_narrowed_to_a_slice_counts_only_that_slices_results(seed):
    events = [Event(400, 850, M5, 1 / 3)]
    for theme, rate in (("topic 0", 0.95), ("topic 1", 0.6)):
        events.append(Event(400, 850, on=M5 | {"theme": theme}, fail_rate=rate))
    results = list(week(1500, *events, seed=seed, themes=True, models={"m-1": 1}))
    ended = watch(results, "drift")[-1]
    assert ended.measured_on == M5
    shipped = sum(result.record.model == "m-5" for result in results)
    assert ended.impact.results == pytest.approx(shipped, rel=0.15)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_model_that_gets_one_theme_wrong_is_the_incident_and_the_theme_only_a_suspect(seed):
    events = (
        Event(400, 850, M5, 1 / 3),
        Event(400, 850, on=M5 | {"theme": "topic 0"}, fail_rate=0.95),
        Event(400, 850, on=M5 | {"theme": "topic 1"}, fail_rate=0.6),
    )
    results = list(week(1500, *events, seed=seed, themes=True, models={"m-1": 1}))
    _, resolved = watch(results, "drift")
    assert (resolved.measured_on, resolved.suspects[:2].count({"theme": "topic 0"})) == (M5, 1)
    on_the_model = sum(result.record.model == "m-5" for result in results)
    assert resolved.impact.results == pytest.approx(on_the_model, abs=10)


@pytest.mark.parametrize(("fail_rate", "is_rough"), [(1.0, True), (0.2, False)])
def test_a_headline_says_when_its_level_rests_on_few_results(fail_rate, is_rough):
    [page] = pages(alerts_of(Event(FIRST, fail_rate=fail_rate), count=SECOND))
    assert page.headline.endswith(f"from the first {page.impact.results} results.") == is_rough
    assert ("estimated" in page.headline) == is_rough
