"""Faults that the judge can't see: errors in a run, and a retriever that returns nothing."""

from datetime import timedelta

import pytest

from monitor.messages import Heartbeat, StepError
from monitor.model.signals import NO_CONTEXT
from monitor.watching.observing import observation_of
from tests.support.basics import make_record, make_result
from tests.watching.rhythms import Shape, rollout, stream
from tests.watching.traffic import START, Phase, make_watcher, number_at, simulate, watch

BREAKS = {
    "error_rate": lambda result: vars(result.record).update(errors=[StepError(step="search")]),
    "no_context_rate": lambda result: vars(result).update(has_context=False),
}


@pytest.mark.parametrize("signal", BREAKS)
def test_a_broken_pipeline_pages_though_the_verdicts_are_as_ever(signal):
    results = list(simulate(Phase(1600)))
    for result in results[600:900:2]:
        BREAKS[signal](result)
    fired, resolved = watch(results)
    assert (fired.kind, fired.signal, fired.severity) == ("drift", signal, "critical")
    assert (fired.baseline, fired.current) == pytest.approx((0, 0.5), abs=0.15)
    assert number_at(fired.at) <= 650 and len(fired.examples) == 3
    assert (resolved.id, resolved.status) == (fired.id, "resolved")


def test_an_app_that_never_has_context_is_no_news():
    results = list(simulate(Phase(1500)))
    for result in results:
        result.has_context = False
    assert watch(results) == []


@pytest.mark.parametrize(
    ("record", "fields", "value"),
    [
        ({"context": ["A passage."]}, {}, 0),
        ({"context": [" "]}, {}, 1),
        ({"input": None, "output": ""}, {"has_context": True}, 0),
        ({"input": None, "output": ""}, {}, None),
        ({}, {"trimmed": True}, None),
    ],
)
def test_text_that_was_left_out_is_not_taken_for_missing_context(record, fields, value):
    result = make_result(record=make_record(**record), **fields)
    assert observation_of(result, 0, []).values.get(NO_CONTEXT) == value


@pytest.mark.parametrize("share", [0.4, 1])
def test_records_that_are_skipped_for_lack_of_context_page_from_heartbeats(share):
    watcher, alerts, skipped = make_watcher(), [], 0
    results = simulate(Phase(1000), per_day=1440)
    for minute in range(100):
        skipped += int(50 * share) * (20 <= minute < 30) + (minute % 10 == 3)
        now, seen = START + timedelta(minutes=minute), 50 * (minute + 1)
        counts = {"seen": seen, "scored": seen - skipped, "skipped": skipped, "no_context": skipped}
        beat = Heartbeat(scorer="a", at=now, day=now.date(), apps={"support": counts})
        alerts += watcher.tick(now, [beat], lambda app: True, True)
        alerts += watcher.observe(next(results), now)
    fired, resolved = alerts
    assert (fired.kind, fired.signal, fired.severity) == ("drift", "no_context_rate", "critical")
    assert fired.at - START <= timedelta(minutes=22) and fired.baseline < 0.01
    assert resolved.id == fired.id and resolved.at - START >= timedelta(minutes=30)


@pytest.mark.parametrize(("settings", "count"), [({}, 1), ({"min_change": 0.02}, 0)])
def test_a_rare_failure_that_triples_pages_unless_min_change_is_set(settings, count):
    shape = Shape(lambda hour: 0.005).plus(0.01, 32)
    assert len(watch(stream(shape, 0, 64), None, make_watcher(drift=settings))) == count


@pytest.mark.parametrize("trial_lasts", [200, 2000])
@pytest.mark.parametrize("seed", [2, 3])
def test_a_release_that_was_tried_before_there_was_a_baseline_is_the_suspect(seed, trial_lasts):
    watcher = make_watcher(drift={"tags": ["prompt_version"]})
    alerts = (a for r in rollout(seed, trial_lasts) for a in watcher.observe(r, r.at))
    alert = next(alert for alert in alerts if alert.kind == "drift")
    assert alert.suspects == [{"prompt_version": "v2"}]
