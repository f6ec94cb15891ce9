"""Verdicts on releases, from the real watcher over simulated rollouts."""

from dataclasses import replace
from datetime import timedelta

import pytest

from monitor.messages import Raise, Theme
from monitor.model import signals
from monitor.model.slices import slice_of
from monitor.model.tally import Cell, Tally
from monitor.notifying.pages import OpenPages
from monitor.privacy.tombstones import Scope, Tombstones
from monitor.watching.closer_look.follower import LookFollower
from monitor.watching.closer_look.look import Limits
from monitor.watching.closer_look.planner import LookPlanner
from monitor.watching.releases import rollout
from monitor.watching.releases.bounds import DifferenceEstimate
from monitor.watching.releases.difference import BlockSums
from tests.watching.rollouts import Side, Stream, Watch

OLD = Side(0.9)
GOOD = Side(0.1)
BAD = Side(0.1, fail_rate=0.4)
HALF = Side(0.5)


def started(seed=0, old=OLD, before=400, **config):
    stream = Stream(seed)
    return stream, Watch(**config).add(stream.of(before, v1=old))


def measure(release, name):
    return next(each for each in release.measures if each.name == name)


def test_a_bad_release_is_worse_with_its_reason_and_examples():
    stream, watch = started()
    release = watch.add(stream.of(1000, v1=OLD, v2=BAD)).verdict("v2")
    assert (release.verdict, release.baseline) == ("worse", "v1")
    assert release.decided_after < 60 < release.results
    assert release.summary.startswith("Release v2 is worse than release v1: its fail rate is")
    found = measure(release, "fail_rate")
    assert 0 < found.interval[0] < 0.3 < found.interval[1]
    assert found.difference == pytest.approx(found.current - found.baseline, abs=0.001)
    assert [example.feedback_text for example in release.examples] == [""] * 3
    assert watch.listed() == [("v2", "worse", "running")]


@pytest.mark.parametrize(("fail_rate", "verdict"), [(0.1, "no_worse"), (0.01, "better")])
def test_a_good_release_is_cleared_and_pages_nobody(fail_rate, verdict):
    stream, watch = started()
    watch.add(stream.of(3000, v1=HALF, v2=Side(0.5, fail_rate)))
    assert watch.verdict("v2").verdict == verdict
    assert watch.announced()[-1] == ("v2", verdict)
    assert watch.pages() == watch.watcher.firing() == []


def test_a_small_sample_is_undecided_and_says_what_it_needs():
    stream, watch = started()
    release = watch.add(stream.of(300, v1=OLD, v2=Side(0.1, 0))).verdict("v2")
    assert (release.verdict, release.decided_after) == ("undecided", None)
    assert 100 < release.results_needed < 1000
    assert release.seconds_needed == pytest.approx(release.results_needed * 50, rel=0.4)
    assert f"It needs about {release.results_needed} more results" in release.summary


def test_a_release_that_was_never_seen_and_the_first_value_are_undecided():
    _, watch = started()
    assert [watch.verdict(value).verdict for value in ("v1", "v9")] == ["undecided"] * 2
    assert watch.listed() == []


@pytest.mark.parametrize(
    ("changes", "name", "severity"),
    [
        ({"latency": 7.0}, "latency", "warning"),
        ({"cost": 0.03}, "cost", "warning"),
        ({"rating": 6.0}, "criterion:tone", "critical"),
        ({"critical_rate": 0.03}, "critical_rate", "critical"),
    ],
)
def test_every_measure_counts(changes, name, severity):
    old = Side(0.5, latency=2.0, cost=0.01, rating=8.0)
    stream, watch = started(1, old)
    release = watch.add(stream.of(1200, v1=old, v2=replace(old, **changes))).verdict("v2")
    assert [each.name for each in release.measures if each.verdict == "worse"] == [name]
    assert watch.announced() == [("v2", "worse")]
    assert [(each.signal, each.severity) for each in watch.alerts if each.verdict] == [
        (name, severity)
    ]


@pytest.mark.parametrize(("latency", "limit"), [(2.6, 1.5), (7.0, None), (7.0, 5)])
@pytest.mark.slow
def test_a_slower_release_is_cleared_within_its_limit(latency, limit):
    old = Side(0.5, latency=2.0)
    stream, watch = started(old=old, releases={"max_latency_ratio": limit})
    release = watch.add(stream.of(3000, v1=old, v2=Side(0.5, latency=latency))).verdict("v2")
    assert release.verdict == "no_worse"
    low, high = measure(release, "latency").interval
    assert low < latency / 2 < high


def test_a_release_that_is_better_overall_names_the_subset_where_it_is_worse():
    old = Side(0.5, languages={"en": (0.8, 0.4), "de": (0.2, 0.05)})
    new = Side(0.5, languages={"en": (0.8, 0.05), "de": (0.2, 0.4)})
    stream, watch = started(old=old, alerts={"low_quality": {"max_fail_rate": 1}})
    release = watch.add(stream.of(2000, v1=old, v2=new)).verdict("v2")
    assert release.verdict == "better"
    assert [(each.tag, each.value) for each in release.worse_in] == [("language", "de")]
    assert "It is much worse for language de" in release.summary


@pytest.mark.parametrize(("extra", "verdict"), [(0, "no_worse"), (0.15, "worse")])
@pytest.mark.parametrize("hard_share", [0.1, 0.7])
@pytest.mark.slow
def test_like_is_compared_with_like(hard_share, extra, verdict):
    old = Side(0.5, languages={"en": (0.6, 0.03), "de": (0.4, 0.35)})
    languages = {"en": (1 - hard_share, 0.03 + extra), "de": (hard_share, 0.35 + extra)}
    stream, watch = started(old=old, releases={"margin": 0.08})
    release = watch.add(stream.of(2500, v1=old, v2=Side(0.5, languages=languages))).verdict("v2")
    assert watch.announced() == [("v2", verdict)]
    assert "like is compared with like" in release.summary


@pytest.mark.parametrize(
    ("tag", "ignored", "verdict"),
    [("language", [], "undecided"), ("language", ["language"], "worse"), ("podName", [], "worse")],
)
def test_traffic_that_the_baseline_never_gets_is_not_compared(tag, ignored, verdict):
    old = Side(0.8, tags={tag: "a"})
    stream, watch = started(old=old, releases={"ignore_tags": ignored})
    release = watch.add(stream.of(1000, v1=old, v2=Side(0.2, 0.4, tags={tag: "b"}))).verdict("v2")
    assert release.verdict == verdict
    assert ("can't compare" in release.summary) == (verdict == "undecided")


@pytest.mark.parametrize(("fail_rate", "verdict"), [(0.1, "no_worse"), (0.3, "worse")])
@pytest.mark.slow
def test_a_release_that_took_all_the_traffic_is_held_to_the_past(fail_rate, verdict):
    stream = Stream(1, seconds_apart=40)
    watch = Watch().add(stream.of(5000, v1=OLD)).add(stream.of(2000, v2=Side(1, fail_rate)))
    release = watch.verdict("v2")
    assert (release.verdict, release.side_by_side) == (verdict, False)
    assert "expected level" in release.summary and "spread between days" in release.summary


def test_a_bad_day_is_not_blamed_on_a_release_where_days_vary_as_much():
    stream = Stream(seconds_apart=120)
    watch = Watch()
    for fail_rate in (0.03, 0.2, 0.05, 0.22, 0.04, 0.1):
        watch.add(stream.of(720, v1=Side(1, fail_rate)))
    assert watch.add(stream.of(720, v2=Side(1, 0.22))).verdict("v2").verdict == "undecided"


def test_the_fix_for_a_bad_release_is_not_held_to_that_release():
    stream, watch = started(before=2000)
    watch.add(stream.of(1500, v2=Side(1, 0.4))).add(stream.of(500, v3=Side(1, 0.3)))
    assert watch.announced() == [("v2", "worse"), ("v3", "worse")]


def test_a_storm_and_a_changing_split_are_not_blamed_on_a_release():
    stream, watch = started(old=Side(1, 0.05))
    watch.add(stream.of(2000, v1=Side(0.95, 0.05), v2=Side(0.05, 0.05)))
    watch.add(stream.of(1500, v1=Side(0.5, 0.5), v2=Side(0.5, 0.5)))
    assert watch.verdict("v2").verdict != "worse"


def test_a_raised_sample_on_one_side_is_not_blamed_on_a_release():
    stream, watch = started()
    watch.add(
        stream.of(6000, v1=Side(0.5, 0.05, probability=0.5), v2=Side(0.5, 0.05, probability=0.05))
    )
    watch.add(stream.of(2000, v1=Side(0.5, 0.5, probability=0.1), v2=Side(0.5, 0.5)))
    assert watch.verdict("v2").verdict != "worse"


@pytest.mark.parametrize("sender", ["session_id", "user_id", "input"])
def test_one_senders_failures_are_one_piece_of_evidence(sender):
    stream, watch = started()
    watch.add(stream.of(300, v1=OLD, v2=GOOD))
    for _ in range(20):
        watch.add([*stream.of(4, v1=OLD), stream.one("v2", Side(1, 1), **{sender: "the same"})])
    assert watch.verdict("v2").verdict == "undecided"


@pytest.mark.parametrize(
    "shared", [{"session_id": "none"}, {"user_id": "anonymous"}, {"input": "Sum this up."}]
)
def test_what_all_requests_share_does_not_make_them_one_sender(shared):
    stream = Stream()
    watch = Watch()
    for _ in range(60):
        results = [stream.one("v1", OLD, **shared) for _ in range(9)]
        watch.add([*results, stream.one("v2", Side(1, 0.5), **shared)])
    assert watch.verdict("v2").verdict == "worse"


def test_a_user_who_is_logged_as_a_tag_is_no_subset():
    stream, watch = started()
    for user, fail_rate in [("ada-7", 0.9), ("bob-8", 0.0)] * 8:
        old = Side(tags={"user_id": user})
        watch.add(stream.of(40, v1=old, v2=replace(old, fail_rate=fail_rate)))
    assert "ada-7" not in watch.verdict("v2").model_dump_json()
    assert "ada-7" not in repr(watch.watcher.app("support").releases)


def test_a_stricter_rubric_midway_is_not_blamed_on_a_release():
    stream, watch = started()
    watch.add(stream.of(1000, v1=Side(0.95), v2=Side(0.05)))
    watch.add(stream.of(4000, rubric="v2", v1=Side(0.5, 0.2), v2=Side(0.5, 0.2)))
    assert watch.verdict("v2").verdict == "no_worse"


def test_a_release_has_no_past_to_be_held_to_under_a_new_rubric():
    stream, watch = started(before=2000)
    release = watch.add(stream.of(1000, rubric="v2", v2=Side(1, 0.2))).verdict("v2")
    assert release.verdict == "undecided"
    assert "too few earlier results under this rubric" in release.summary


@pytest.mark.slow
def test_a_cleared_release_can_turn_worse_however_long_it_was_good():
    stream, watch = started()
    watch.add(stream.of(8000, v1=HALF, v2=HALF)).add(stream.of(700, v1=HALF, v2=Side(0.5, 0.4)))
    release = watch.verdict("v2")
    assert watch.announced() == [("v2", "no_worse"), ("v2", "worse")]
    assert "was cleared, but is now worse" in release.summary
    assert release.decided_after < 2000


def test_a_release_that_is_rolled_back_and_shipped_again_starts_afresh():
    stream, watch = started()
    watch.add(stream.of(600, v1=OLD, v2=BAD)).add(stream.of(600, v1=OLD))
    assert watch.listed() == [("v2", "worse", "withdrawn")]
    [ended] = [each for each in watch.alerts if each.verdict and each.status == "resolved"]
    assert ended.ended_at == watch.verdict("v2").last_seen_at
    watch.add(stream.of(2, v2=BAD)).add(stream.of(300, v1=OLD))  # A session that goes on.
    assert watch.listed() == [("v2", "worse", "withdrawn")]
    watch.add(stream.of(3000, v1=HALF, v2=HALF)).add(stream.of(300, v1=OLD))
    assert watch.listed() == [("v2", "no_worse", "withdrawn")]
    watch.add(stream.of(800, v1=OLD, v2=BAD))
    assert watch.announced() == [("v2", "worse"), ("v2", "no_worse"), ("v2", "worse")]


def test_a_rollback_is_no_release_and_the_next_is_compared_with_what_runs():
    stream, watch = started()
    watch.add(stream.of(3000, v1=HALF, v2=HALF)).add(stream.of(500, v2=OLD))
    assert watch.listed() == [("v2", "no_worse", "finished")]
    watch.add(stream.of(800, v2=OLD, v3=BAD)).add(stream.of(1500, v1=OLD))
    assert watch.verdict("v3").baseline == "v2"
    assert watch.listed() == [("v2", "no_worse", "withdrawn"), ("v3", "worse", "withdrawn")]
    assert watch.announced() == [("v2", "no_worse"), ("v3", "worse")]


def test_three_values_at_once_each_have_their_own_verdict():
    stream, watch = started()
    watch.add(stream.of(300, v1=Side(0.3), v2=Side(0.7, 0.4)))
    watch.add(stream.of(4000, v1=Side(0.3), v2=Side(0.4, 0.4), v3=Side(0.3)))
    assert watch.announced() == [("v2", "worse"), ("v3", "no_worse")]
    assert watch.verdict("v3").baseline == "v1"


def test_a_tags_first_value_is_compared_with_the_traffic_that_has_none():
    stream = Stream()
    watch = Watch().add(stream.of(400, untagged=OLD)).add(stream.of(800, untagged=OLD, v1=BAD))
    release = watch.verdict("v1")
    assert (release.verdict, release.baseline) == ("worse", None)


@pytest.mark.parametrize("first", ["v1", "v2"])
def test_values_that_were_there_from_the_start_are_answered_for_and_page_nobody(first):
    stream = Stream()
    watch = Watch().add([stream.one(first, OLD), *stream.of(1500, v1=HALF, v2=Side(0.5, 0.25))])
    assert [watch.verdict(value).verdict for value in ("v1", "v2")] == ["better", "worse"]
    assert watch.listed() == [("v2", "worse", "running")]
    assert watch.announced() == []


def test_both_are_listed_where_neither_share_nor_number_tells_which_is_the_release():
    watch = Watch().add(Stream().of(400, stable=HALF, canary=Side(0.5, 0.5)))
    verdicts = {value: verdict for value, verdict, _ in watch.listed()}
    assert verdicts.keys() == {"stable", "canary"} and verdicts["canary"] == "worse"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("share", [0.1, 0.5, 1.0])
def test_a_bad_release_is_one_page(share, seed):
    stream, watch = started(seed, before=1000, drift=True)
    watch.add(stream.of(1200, v1=Side(1 - share), v2=Side(share, 0.6, model="m-2")))
    assert {"release", "drift"} <= {each.kind for each in watch.alerts}
    assert len(watch.pages()) == 1


def test_a_second_bad_release_and_a_fall_of_the_whole_app_each_page():
    stream, watch = started(before=1000, drift=True)
    watch.add(stream.of(1000, v1=OLD, v2=BAD))
    watch.add(stream.of(1000, v1=Side(0.8), v2=BAD, v3=BAD))
    assert len(watch.pages()) == 2
    watch.add(stream.of(400, v1=Side(0.8, 0.6), v2=BAD, v3=BAD))
    assert len(watch.pages()) == 3


def test_an_accepted_release_keeps_its_verdict_and_fires_no_more():
    stream, watch = started()
    [page] = watch.add(stream.of(800, v1=OLD, v2=BAD)).pages()
    assert {each.status for each in watch.watcher.accept(page.id, stream.at)} == {"resolved"}
    watch.add(stream.of(500, v1=OLD, v2=BAD))
    assert (watch.announced(), watch.verdict("v2").verdict) == ([("v2", "worse")], "worse")


def test_restarts_change_nothing():
    old = Side(0.6, latency=1.0, rating=8.0, languages={"en": (0.7, 0.1), "de": (0.3, 0.1)})
    stream = Stream()
    results = stream.of(400, v1=old) + stream.of(2600, v1=old, v2=old, v3=replace(old, latency=4.0))
    restarted = Watch()
    for start in range(0, len(results), 430):
        restarted.add(results[start : start + 430]).restart()
    steady = Watch().add(results)
    assert [restarted.verdict(each) for each in ("v2", "v3")] == [
        steady.verdict(each) for each in ("v2", "v3")
    ]
    assert restarted.announced() == steady.announced() == [("v3", "worse"), ("v2", "no_worse")]


def test_a_value_for_each_record_keeps_little_and_hides_no_release():
    stream, watch = started()
    for number in range(600):
        watch.add([*stream.of(1, v1=OLD, v2=Side(0.3, 0.5)), stream.one(f"id-{number}", OLD)])
    assert watch.announced() == [("v2", "worse")]
    assert len(watch.listed()) < 24


def test_forgetting_reaches_examples_and_themes():
    stream, watch = started()
    results = stream.of(1500, v1=HALF, v2=HALF)
    for number, result in enumerate(results):
        changes = {"theme": Theme(id=str(number % 2), name=["refunds", "ada lovelace"][number % 2])}
        if number % 2 and result.record.tags["release"] == "v2":
            changes["review_result"] = "fail"
        watch.add([result.model_copy(update=changes)])
    before = watch.verdict("v2")
    assert "ada lovelace" in before.summary
    tombstones = Tombstones()
    tombstones.add(Scope.THEME, "ada lovelace")
    tombstones.add(Scope.RESULT, before.examples[0].result_id)
    watch.watcher.forget(tombstones)
    after = watch.verdict("v2")
    assert after == tombstones.clean_release(before)
    assert after.examples == before.examples[1:]
    assert "lovelace" not in after.model_dump_json()


def test_the_watch_on_a_cleared_release_ends():
    stream, watch = started()
    watch.add(stream.of(3000, v1=HALF, v2=HALF))
    stream.at += timedelta(days=8)
    assert watch.add(stream.of(20, v1=HALF, v2=HALF)).listed() == [("v2", "no_worse", "finished")]


def test_verdicts_can_be_turned_off():
    stream, watch = started(releases={"enabled": False})
    assert watch.add(stream.of(800, v1=OLD, v2=BAD)).listed() == watch.announced() == []


def tally(watch, stream, **sides):
    """Add five seconds of all the traffic. Each side has its records, and its faults' counts."""
    stream.at += timedelta(seconds=5)
    cells = []
    for name, (records, faults) in sides.items():
        slices = (slice_of("release", name),)
        cells.append(Cell(slices, (), records))
        cells += [Cell(slices, (fault,), count) for fault, count in faults.items()]
    at = stream.at.timestamp()
    made = Tally(id=str(at), app="support", since=at - 5, until=at, cells=cells)
    watch.alerts += watch.watcher.observe_tally(made, stream.at)


@pytest.mark.parametrize(
    "fault",
    [signals.FAILED_CALL, signals.ERRORS, signals.LOOP, signals.THUMBS_DOWN, signals.check("json")],
)
def test_a_fault_in_all_the_traffic_is_found_with_no_judged_result(fault):
    stream = Stream()
    watch = Watch(drift=True)
    for _ in range(20):
        tally(watch, stream, v1=(100, {fault: 1}))
    for _ in range(20):
        tally(watch, stream, v1=(90, {fault: 1}), v2=(10, {fault: 3}))
    release = watch.verdict("v2")
    assert (release.verdict, release.results) == ("worse", 0)
    assert measure(release, fault.name).verdict == "worse"
    assert len(watch.pages()) == 1


def test_a_release_that_nothing_judges_is_never_cleared_and_an_outage_is_not_its_fault():
    stream = Stream()
    watch = Watch()
    for number in range(100):
        failed = 40 <= number < 60
        sides = {"v1": (900, {signals.FAILED_CALL: 900 * failed})}
        if number >= 10:
            sides["v2"] = (100, {signals.FAILED_CALL: 100 * failed})
        tally(watch, stream, **sides)
    assert watch.verdict("v2").verdict == "undecided"


def test_a_release_is_new_though_its_results_came_before_the_tallies():
    stream, watch = started(before=100)
    watch.add(stream.of(30, v1=HALF, v2=Side(0.5, 0.5)))
    tally(watch, stream, v1=(5000, {}), v2=(500, {}))
    assert watch.add(stream.of(300, v1=HALF, v2=Side(0.5, 0.5))).announced() == [("v2", "worse")]


def test_the_closer_look_raises_both_sides_until_there_is_a_verdict():
    limits = Limits(rate=1.0, max_extra=1000)
    old = Side(0.9, probability=0.05)
    stream, watch = started(old=old, before=8000, drift=True)
    watch.watcher.apps()[0].throughput.scored = 400
    planner = LookPlanner(limits, {})
    follower = LookFollower(limits, "s", stream.at.date())
    looks = {}

    def raises():
        looks.update(planner.plan(watch.watcher.apps(), stream.at, [], bool))
        follower.update(looks, [], stream.at)
        return [follower.raise_for(stream.one(name, Side()).record) for name in ("v1", "v2")]

    watch.add(stream.of(3000, v1=old, v2=Side(0.1, probability=0.05)))
    for _ in range(400):
        follower.count_extra(stream.one("v2", Side()).record)
    baseline, release = raises()
    assert release == Raise(rate=1.0, new_values=["release"])
    assert 0.05 < baseline.rate <= 0.25
    watch.add(stream.of(300, v1=Side(0.9, probability=0.2), v2=Side(0.1, 0.9)))
    assert watch.verdict("v2").verdict == "worse"
    raises()
    assert looks["support"].reason != "new_value"


def test_a_verdict_that_joins_a_page_is_an_update_on_it():
    stream, watch = started()
    [verdict] = [each for each in watch.add(stream.of(600, v1=OLD, v2=BAD)).alerts if each.verdict]
    first = {"id": "first", "kind": "drift", "verdict": None, "related_to": None}
    pages = OpenPages()
    pages.add(verdict.model_copy(update=first), is_told=True)
    sent = pages.message_for(verdict.model_copy(update={"related_to": "first"}))
    assert (sent.id, sent.is_update, sent.summary) == ("first", True, verdict.summary)


def test_late_results_of_an_earlier_shipping_are_not_held_against_the_next():
    stream, watch = started()
    late = stream.of(300, v1=HALF, v2=Side(0.5, 0.9))
    for sides in ({"v1": (90, {}), "v2": (10, {})}, {"v1": (100, {})}, {"v2": (50, {})}):
        for _ in range(30):
            tally(watch, stream, **({"v1": (50, {})} | sides))
    assert watch.add(late).listed() == [("v2", "undecided", "running")]


def test_a_model_that_comes_each_night_is_soon_no_news():
    stream, watch = started()
    for _ in range(6):
        watch.add(stream.of(150, v1=HALF, untagged=Side(0.5, 0.7, model="batch")))
        watch.add(stream.of(300, v1=OLD))
    assert watch.announced() == [("batch", "worse")] * 3


def test_a_rollback_is_seen_in_a_file_whose_times_are_all_alike():
    stream = Stream(seconds_apart=0)
    watch = Watch().add(stream.of(100, v1=OLD)).add(stream.of(200, v1=HALF, v2=Side(0.5, 0.6)))
    watch.add(stream.of(400, v1=OLD)).add(stream.of(100, v1=HALF, v2=HALF))
    assert watch.listed() == [("v2", "undecided", "running")]


def test_sides_that_log_in_large_batches_are_not_taken_to_come_and_go():
    stream = Stream()
    watch = Watch()
    for number in range(60):
        tally(watch, stream, v1=(4000, {}))
        if number >= 5:
            tally(watch, stream, v2=(500, {signals.ERRORS: 50 * (number >= 10)}))
    assert watch.announced() == [("v2", "worse")]
    assert watch.listed() == [("v2", "worse", "running")]


def test_many_bad_releases_at_once_are_a_storm_of_five_pages():
    stream, watch = started(alerts={"low_quality": {"max_fail_rate": 1}})
    watch.add(stream.of(600, v1=Side(), **{f"bad-{n}": Side(0.1, 0.9) for n in range(8)}))
    assert (len(watch.announced()), len(watch.pages())) == (8, 5)


def test_an_alert_whose_checkpoint_was_lost_pages_no_more_and_still_ends():
    stream, watch = started()
    [page] = watch.add(stream.of(600, v1=OLD, v2=BAD)).pages()
    successor = Watch()
    successor.watcher.reconcile([page], lambda _: False)
    successor.add(stream.of(600, v1=OLD, v2=BAD)).add(stream.of(600, v1=OLD))
    assert [(each.id, each.status) for each in successor.alerts] == [(page.id, "resolved")]


def test_a_crowd_of_values_that_were_always_there_is_left_alone_and_a_new_one_is_not():
    crowd = {f"c{n}": Side() for n in range(8)}
    stream = Stream()
    watch = Watch().add(stream.of(600, **crowd))
    assert watch.listed() == []
    assert watch.add(stream.of(600, **crowd, v2=Side(1, 0.7))).announced() == [("v2", "worse")]


@pytest.mark.parametrize(
    ("margin", "listed"), [(0.3, ("no_worse", "finished")), (0.01, ("undecided", "running"))]
)
def test_values_that_were_always_there_are_left_alone_once_decided(margin, listed, monkeypatch):
    monkeypatch.setattr(rollout, "_WATCHED_IF_DECIDED", 1000)
    watch = Watch(releases={"margin": margin}).add(Stream().of(1200, v1=OLD, v2=Side(0.2)))
    assert watch.listed() == [("v2", *listed)]
    assert watch.watcher.app("support").releases.rollouts["prompt_version"].values == {}


@pytest.mark.parametrize("before", [[0.4] * 2, [0.2, 0.3]], ids=["bad", "worsening"])
def test_an_app_that_was_already_failing_is_not_blamed_on_a_release(before):
    stream, watch = started(before=1500)
    for fail_rate in before:
        watch.add(stream.of(60, v1=Side(1, fail_rate)))
    release = watch.add(stream.of(400, v2=Side(1, 0.4))).verdict("v2")
    assert release.verdict == "undecided"
    assert "The app was already worse than usual just before it" in release.summary


@pytest.mark.parametrize(("fail_rate", "verdict"), [(0.3, "undecided"), (0.8, "worse")])
def test_an_app_whose_days_vary_may_have_a_far_worse_one(fail_rate, verdict):
    stream = Stream(seconds_apart=180)
    watch = Watch()
    for usual in (0.04, 0.16, 0.05, 0.15, 0.08):
        watch.add(stream.of(480, v1=Side(1, usual)))
    release = watch.add(stream.of(400, v2=Side(1, fail_rate))).verdict("v2")
    assert release.verdict == verdict
    assert "compared with the 5 days before" in release.summary
    assert "Anything else that changed" in release.summary


def test_sessions_cost_no_more_results_than_their_design_effect():
    evidence = BlockSums(weight=400, release=42, baseline=40, variance=36, share=40)
    single = DifferenceEstimate(evidence)
    in_sessions = DifferenceEstimate(evidence * 5, design_effect=5)
    assert in_sessions.high(0.03) == pytest.approx(single.high(0.03))
    assert in_sessions.low(0.03) == pytest.approx(single.low(0.03))
