"""The watcher matches its incidents to the alerts topic, as it must when a checkpoint is lost."""

from datetime import timedelta

import pytest

from monitor.messages import Alert
from tests.watching.test_canaries import rounds
from tests.watching.test_heartbeats import beat, run, story
from tests.watching.traffic import Phase, make_watcher, restarted, simulate, watch

pytestmark = pytest.mark.slow

NORMAL = Phase(1500)
INCIDENTS = {
    "fail rate": {"fail_rate": 0.3},
    "one model": {"fail_rates": {"m-3": 0.7}},
    "criterion": {"ratings": {"accuracy": 6, "clarity": 7.5}},
    "shorter": {"length": 200},
    "longer": {"length": 800},
    "refusals": {"refusal_rate": 0.2},
}


def only_drift():
    return make_watcher(low_quality={"max_fail_rate": 1})


def adopt(watcher, *alerts):
    watcher.reconcile(alerts, lambda _: False)
    return watcher


def endings(alerts):
    return [(alert.id, alert.status) for alert in alerts]


@pytest.mark.parametrize("knows", ["the baseline", "nothing", "only the incident's level"])
@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_adopted_drift_lasts_while_its_cause_does_and_then_resolves(incident, knows):
    results = list(simulate(NORMAL, NORMAL.then(3000, **INCIDENTS[incident]), NORMAL.then(3000)))
    (alert,) = watch(results[:3000], None, only_drift())
    watcher = only_drift()
    known = {"the baseline": results[:1500], "nothing": []}.get(knows, results[2000:3000])
    assert watch(known, None, watcher) == []
    watcher = restarted(adopt(watcher, alert), low_quality={"max_fail_rate": 1})
    assert watch(results[3000:4500], None, watcher) == []
    assert adopt(watcher, alert).firing() == [alert]
    assert endings(watch(results[4500:], None, watcher)) == [(alert.id, "resolved")]


def test_an_adopted_alert_outlasts_an_open_one_about_another_signal():
    short = NORMAL.then(1500, length=200)
    (adopted,) = watch(simulate(NORMAL, short), None, only_drift())
    results = list(simulate(NORMAL, short.then(200, fail_rate=0.5), short, NORMAL))
    (own,) = watch(results[:1700], None, watcher := only_drift())
    alerts = []
    for result in results[1700:]:
        firing = [each for each in (own, adopted) if each.id not in {a.id for a in alerts}]
        alerts += watch([result], None, adopt(watcher, *firing))
    assert endings(alerts) == [(own.id, "resolved"), (adopted.id, "resolved")]
    assert alerts[0].at < results[3200].at < alerts[1].at


def test_an_alert_from_before_summaries_had_parts_ends_too():
    results = list(simulate(NORMAL, NORMAL.then(600, fail_rates={"m-3": 0.7}), NORMAL.then(3000)))
    (alert,) = watch(results[:2100], None, only_drift())
    old = Alert(**alert.model_dump(exclude={"headline", "details", "measured_on"}))
    assert endings(watch(results[2100:], None, adopt(only_drift(), old))) == [(old.id, "resolved")]


def test_an_adopted_alert_can_be_accepted_or_closed_while_it_waits():
    (alert,) = watch(simulate(NORMAL, Phase(300, 0.5)), None, only_drift())
    watcher = adopt(only_drift(), alert)
    assert endings(watcher.accept(alert.id, alert.at)) == [(alert.id, "resolved")]
    assert watcher.firing() == []
    adopt(watcher, alert).reconcile([], lambda _: True)
    assert watcher.firing() == []


def test_low_quality_is_adopted():
    results = list(simulate(Phase(600, 0.6), Phase(300, 0.05)))
    (alert,) = watch(results[:100], None, make_watcher())
    watcher = adopt(make_watcher(), alert)
    assert watch(results[100:600], None, watcher) == []
    assert endings(watch(results[600:], None, watcher)) == [(alert.id, "resolved")]


def test_a_critical_output_is_adopted_for_its_quiet_minutes():
    (result,) = simulate(Phase(1))
    result.critical = ["leak"]
    (alert,) = watch([result])
    watcher = adopt(make_watcher(), alert)
    early, late = (
        watcher.tick(alert.at + timedelta(minutes=n), [], lambda _: True, True) for n in (29, 31)
    )
    assert (early, endings(late)) == ([], [(alert.id, "resolved")])


@pytest.mark.parametrize("known", [0, 100])
def test_a_judge_that_moved_is_adopted(known):
    results = list(rounds([0] * 5 + [-0.3] * 12 + [0] * 4))
    (alert,) = watch(results[:180])
    watch(results[:known], None, watcher := make_watcher())
    assert watch(results[180:340], None, adopt(watcher, alert)) == []
    assert endings(watch(results[340:], None, watcher)) == [(alert.id, "resolved")]


def test_silence_is_adopted_whatever_its_id():
    def beats(now):
        return [beat(now, 100 if 10 < now < 60 else 10 * now)]

    (alert,) = run(beats, range(50))
    run(beats, range(20), watcher := make_watcher())
    ended = run(beats, range(50, 70), adopt(watcher, alert.model_copy(update={"id": "other"})))
    assert (story(ended), ended[0].id) == ([("no_traffic", "resolved", 60)], "other")


def test_another_roles_alert_is_left_alone():
    (alert,) = watch(rounds([0] * 5 + [-0.3] * 5))
    assert adopt(make_watcher(), alert.model_copy(update={"signal": "agreement"})).firing() == []


def test_what_the_topic_has_resolved_ends_silently_and_the_next_incident_pages():
    results = list(simulate(NORMAL, Phase(300, 0.6), Phase(50), Phase(300, 0.6)))
    first = watch(results[:1800], None, watcher := make_watcher())
    watcher.reconcile([], {alert.id for alert in first}.__contains__)
    assert watcher.firing() == watch(results[1800:1850], None, watcher) == []
    second = watch(results[1850:], None, watcher)
    assert {(a.kind, a.status) for a in second} == {("drift", "firing"), ("low_quality", "firing")}
