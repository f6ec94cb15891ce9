from datetime import timedelta

import pytest

from tests.support.basics import make_record, make_result
from tests.watching.traffic import (
    START,
    Phase,
    make_watcher,
    restarted,
    simulate,
    watch,
)

pytestmark = pytest.mark.slow

LATER = START + timedelta(days=10)
HOUR = timedelta(hours=1)


def tick(watcher, now, caught_up=True):
    return watcher.tick(now, [], lambda app: True, caught_up)


def fresh(phase):
    for result in simulate(phase, seed=1):
        result.id, result.at = f"fresh-{result.id}", LATER
        yield result


def critical(number, at, **fields):
    return make_result(number, False, critical=["no-card-number"], judged_at=at, **fields)


def test_an_incident_that_is_long_over_is_recorded_as_historical():
    watcher = make_watcher()
    alerts = watch(simulate(Phase(600), Phase(200, 0.8), Phase(1000)), None, watcher, LATER)
    assert [alert.historical for alert in alerts] == [True] * 4
    assert [alert.status for alert in alerts] == ["firing", "resolved"] * 2
    assert tick(watcher, LATER) == []


def test_an_incident_that_lasts_pages_once_the_backlog_is_read():
    watcher, results = make_watcher(), list(simulate(Phase(600), Phase(200, 0.8)))
    assert watch(results, None, watcher, LATER) == []
    assert tick(watcher, LATER, caught_up=False) == watcher.firing() == []
    assert tick(watcher, LATER) == watcher.firing() == watch(results)


@pytest.mark.parametrize(("rate", "told"), [(0.8, [False] * 2), (0.1, [True] * 4)])
def test_fresh_results_confirm_a_held_alert_or_show_that_it_is_over(rate, told):
    watcher = make_watcher()
    watch(simulate(Phase(600), Phase(200, 0.8)), None, watcher, LATER)
    assert [alert.historical for alert in watch(fresh(Phase(1000, rate)), None, watcher)] == told


@pytest.mark.parametrize(
    ("ending", "statuses"), [(0.1, ["firing", "resolved"]), (0.7, ["firing"])], ids=["over", "not"]
)
@pytest.mark.parametrize("kind", ["drift", "low_quality"])
def test_partitions_that_drain_one_after_another_do_not_flap_it(ending, statuses, kind):
    results = list(simulate(Phase(2400), Phase(600, 0.7), Phase(2700, ending)))
    assert [a.status for a in watch(results[::3] + results[1::3] + results[2::3], kind)] == statuses


def test_a_timestamp_from_the_future_does_not_stop_the_clock():
    results = list(simulate(Phase(60, 1.0), Phase(500)))
    for result in results[:60]:
        result.at += timedelta(days=9999)
    watcher = make_watcher()
    fired, resolved = (a for result in results for a in watcher.observe(result, result.judged_at))
    assert fired.at < resolved.at < LATER


def test_a_flood_of_critical_outputs_is_one_alert_until_it_is_quiet():
    watcher = make_watcher()
    flood = [critical(n, START + n * HOUR / 60, sampling={"forced": True}) for n in range(200)]
    (alert,) = watch(flood, None, watcher)
    assert (alert.kind, alert.signal) == ("critical_output", "no-card-number")
    assert [example.result_id for example in alert.examples] == ["result-0"]
    assert tick(watcher, flood[-1].at + HOUR / 4) == []
    (resolved,) = tick(watcher, flood[-1].at + HOUR)
    assert (resolved.id, resolved.status) == (alert.id, "resolved")
    assert watch([critical(200, LATER)], None, watcher)[0].id != alert.id


def test_a_flood_that_is_scored_late_is_still_one_alert():
    watcher, alerts = make_watcher(), []
    for number in range(5):
        now = START + number * HOUR / 60
        record = make_record(number, timestamp=now - 0.75 * HOUR)
        alerts += watcher.observe(critical(number, now, record=record), now) + tick(watcher, now)
    assert [alert.status for alert in alerts] == ["firing"]


def test_a_held_alert_pages_at_its_deadline_though_the_backlog_never_ends():
    watcher = make_watcher()
    assert watch(simulate(Phase(600), Phase(200, 0.8)), None, watcher, LATER) == []
    assert tick(watcher, LATER, caught_up=False) == []
    watcher = restarted(watcher)
    assert tick(watcher, LATER + timedelta(seconds=89), caught_up=False) == []
    alerts = tick(watcher, LATER + timedelta(seconds=90), caught_up=False)
    assert [(alert.kind, alert.historical) for alert in alerts] == [
        ("drift", False),
        ("low_quality", False),
    ]
    assert "Its record is 9 d 20 h old" in alerts[0].summary


@pytest.mark.parametrize("late", [61 * HOUR / 60, 240 * HOUR])
def test_a_critical_output_pages_however_late(late):
    (alert,) = make_watcher().observe(critical(0, START), START + late)
    assert (alert.status, alert.historical) == ("firing", False)


def test_critical_outputs_that_waited_out_an_outage_are_one_page():
    watcher = make_watcher()
    records = [make_record(n, timestamp=START + n * HOUR) for n in range(20)]
    late = [critical(n, LATER, record=record, score=None) for n, record in enumerate(records)]
    (alert,) = watch(late, None, watcher, LATER)
    (ended,) = tick(watcher, LATER + HOUR)
    assert (ended.id, ended.impact.failed, ended.ended_at) == (alert.id, 20, records[-1].timestamp)


def test_a_critical_output_from_before_the_first_start_pages_nobody_and_hides_none():
    watcher = make_watcher()
    assert watcher.observe(critical(0, START), LATER, preexisting=True) == []
    assert tick(watcher, LATER, False) == tick(watcher, LATER + HOUR, False) == []
    assert [alert.historical for alert in tick(watcher, LATER)] == [True, True]
    assert watcher.observe(critical(1, LATER - 1.2 * HOUR), LATER, preexisting=True) == []
    *history, alert = watcher.observe(critical(2, LATER - 1.1 * HOUR), LATER)
    assert [each.historical for each in history] == [True, True]
    assert (alert.historical, alert.examples[0].result_id) == (False, "result-2")
