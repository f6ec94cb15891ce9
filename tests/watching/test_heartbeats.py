from datetime import timedelta

import pytest

from monitor.messages import Heartbeat
from tests.watching.traffic import START, make_watcher, restarted


def minute(number):
    return START + timedelta(minutes=number)


def beat(at, scored=0, skipped=0, failed=0, scorer="a", **fields):
    activity = {"scored": scored, "skipped": skipped, "failed": failed}
    apps = {"support": {"seen": sum(activity.values()), **activity}}
    return Heartbeat(scorer=scorer, at=minute(at), day=minute(at).date(), apps=apps, **fields)


def run(beats_at, minutes, watcher=None, owns=lambda app: True):
    watcher, alerts = watcher or make_watcher(), []
    for now in minutes:
        alerts += watcher.tick(minute(now), beats_at(now), owns, True)
    return alerts


def story(alerts):
    return [(a.kind, a.status, (a.at - START) // timedelta(minutes=1)) for a in alerts]


@pytest.mark.parametrize(
    ("silent", "cause"),
    [
        (lambda now: beat(now, 100), "no records arrive"),
        (lambda now: beat(now, 100, skipped=now), "all records are being skipped"),
        (lambda now: beat(10, 100), "no scorer is running"),
    ],
)
def test_silence_fires_with_its_cause_and_resolves(silent, cause):
    def beats(now):
        return [silent(now) if 10 < now < 60 else beat(now, 10 * now, skipped=60 * (now >= 60))]

    alerts = run(beats, range(70))
    assert story(alerts) == [("no_traffic", "firing", 40), ("no_traffic", "resolved", 60)]
    assert cause in alerts[0].summary
    assert (alerts[0].app, alerts[0].started_at) == ("support", minute(10))


def test_an_app_that_is_skipped_from_the_start_fires():
    assert story(run(lambda now: [beat(now, skipped=9 * now)], range(1, 40))) == [
        ("no_traffic", "firing", 31)
    ]


def test_sparse_traffic_and_one_off_apps_are_not_silence():
    assert run(lambda now: [beat(now, now // 45)], range(0, 2000, 5)) == []
    assert run(lambda now: [beat(now, 2)], range(100)) == []


def test_counts_that_start_again_are_still_traffic():
    assert run(lambda now: [beat(now, 5000 if now < 5 else now)], range(60)) == []


def test_an_accepted_silence_is_allowed_from_then_on():
    def nightly(now):
        return [beat(now, 10 * (now // 200 * 100 + min(now % 200, 100)))]

    watcher = make_watcher()
    (alert,) = run(nightly, range(140), watcher)
    watcher.accept(alert.id, minute(140))
    assert run(nightly, range(140, 600), watcher) == []


def test_only_the_owner_raises_an_alert():
    def beats(now):
        return [beat(now, failed=50, judge_down_since=START, daily_usd=1, spent_usd=1)]

    assert len(run(beats, range(5))) == 3
    assert run(beats, range(5), owns=lambda app: False) == []


def test_an_outage_is_one_alert_across_replicas_and_restarts():
    def beats(now):
        down = {"judge_down_since": minute(5), "judge_problem": "It rejects the key."}
        if now < 50:
            return [beat(now, 50, scorer=name, **(down if now >= 5 else {})) for name in "ab"]
        return [beat(49, 50, stopped=True, **down), beat(now, max(0, now - 51), scorer="c")]

    alerts = run(beats, range(60))
    assert story(alerts) == [("judge_failing", "firing", 6), ("judge_failing", "resolved", 52)]
    assert alerts[0].app == "monitor"
    assert "It rejects the key." in alerts[0].summary


def test_an_app_whose_records_are_dead_lettered_fires_and_resolves():
    def beats(now):
        failed = 30 * max(0, min(now, 60) - 10)
        return [beat(now, 30 * now - failed, failed=failed)]

    assert story(run(beats, range(70))) == [
        ("judge_failing", "firing", 11),
        ("judge_failing", "resolved", 61),
    ]


def test_the_budget_alert_sums_dead_scorers_too_and_ends_at_midnight():
    def beats(now):
        spent = {"daily_usd": 10, "spent_usd": now % 1440 / 100}
        return [beat(0, scorer="dead", daily_usd=10, spent_usd=5), beat(now, **spent)]

    alerts = run(beats, range(0, 1600, 20))
    assert story(alerts) == [("budget", "firing", 400), ("budget", "resolved", 1440)]
    assert (alerts[0].baseline, alerts[0].current) == (10, 9)


def test_thinning_that_comes_and_goes_is_one_alert_until_the_budget_is_raised():
    def beats(now):
        return [beat(now, daily_usd=10 if now < 9 else 50, thinning=0.4 if now % 2 else 1)]

    alerts = run(beats, [*range(9), 10])
    assert story(alerts) == [("budget", "firing", 1), ("budget", "resolved", 10)]
    assert "thinned to 40%" in alerts[0].summary


def thinned(now, lasting, **fields):
    """A heartbeat from the slope, where an app is on its way to the thinning that lasts."""
    spend = {"burst": {"thinning": 0.99, "lasting_thinning": lasting}, "support": {}}
    return beat(now, daily_usd=10, spent_usd=8, thinning=0.99, app_spend=spend, **fields)


def test_the_budget_alert_names_the_app_and_follows_its_thinning():
    lasting = [0.3, 0.29, 0.2, 0.012, 0.011, 0.0001, 0.0001]
    first = make_watcher(updates=True)
    alerts = run(lambda now: [thinned(now, lasting[now])], range(4), first)
    successor = restarted(first, updates=True)
    alerts += run(lambda now: [thinned(now, lasting[now])], range(4, 7), successor)
    alerts += run(lambda now: [beat(now, daily_usd=10, spent_usd=8)], range(7, 60), successor)
    assert [(alert.update, alert.status) for alert in alerts] == [(n, "firing") for n in range(4)]
    assert len({alert.id for alert in alerts}) == 1
    assert "thinned to 30% of the usual for burst. Any other app keeps" in alerts[0].summary
    assert "to 1.2% of the usual for burst" in alerts[1].news
    assert "to 0.01% of the usual for burst" in alerts[2].news
    assert alerts[3].news.startswith("No app is thinned")
    assert not any("99%" in alert.summary or "support" in alert.summary for alert in alerts)
    assert len(run(lambda now: [thinned(now, lasting[now])], range(7))) == 1


@pytest.mark.parametrize(("thinned_app", "pages"), [("burst", True), ("support", False)])
def test_thinning_excuses_only_the_silence_of_the_app_that_is_thinned(thinned_app, pages):
    def beats(now):
        spend = {thinned_app: {"thinning": 0.01, "lasting_thinning": 0.01}}
        return [beat(now, 10 * min(now, 10), daily_usd=10, thinning=0.01, app_spend=spend)]

    assert ("no_traffic" in [alert.kind for alert in run(beats, range(60))]) == pages


def test_a_replay_or_a_replica_with_another_budget_does_not_flap_the_alert():
    def beats(now):
        worker = beat(now, 10 * now, spent_usd=9.5, daily_usd=10)
        other = beat(now + now % 2 / 2 - 0.25, scorer="b", daily_usd=5)
        return [worker, other, beat(now + 0.5, scorer="c", daily_usd=1000, replay=True)]

    assert story(run(beats, range(1, 10))) == [("budget", "firing", 1)]


def test_a_crash_before_the_checkpoint_repeats_the_id_or_still_resolves_it():
    def down(now):
        return [beat(now, 5, judge_down_since=START)]

    (alert,) = run(down, [2])
    assert [again.id for again in run(down, [3])] == [alert.id]
    successor = make_watcher()
    successor.reconcile([alert], lambda _: False)
    (resolved,) = run(lambda now: [beat(now, 9)], [4, 5, 6], successor)
    assert (resolved.id, resolved.status) == (alert.id, "resolved")
    assert run(down, [7], successor)[0].id != alert.id


def test_a_restored_watcher_neither_pages_again_nor_counts_twice():
    def beats(now):
        return [beat(now, scored=0 if now < 9 else 100, failed=40)]

    first = make_watcher()
    (alert,) = run(beats, range(3), first)
    second = restarted(first)
    assert run(beats, range(3, 9), second) == []
    assert [(each.id, each.status) for each in run(beats, [9], second)] == [(alert.id, "resolved")]
