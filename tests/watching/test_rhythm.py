"""What recurs and ends is learnt, and what stays is not."""

import pickle
import random
from functools import cache

import pytest

from monitor.model.signals import FAIL
from monitor.model.slices import WHOLE
from monitor.watching.baseline.rhythm import FitContext, Rhythm, fit
from tests.watching.rhythms import (
    BATCH,
    FLAT,
    MONDAY,
    OFFICE,
    RANDOM_DAYS,
    Shape,
    history,
    hour_of,
    is_night,
    is_weekend,
    pages,
    stream,
)
from tests.watching.traffic import make_watcher, restarted, watch

pytestmark = pytest.mark.slow

DAY, WEEK, PER_DAY = 24, 168, 600
KINDS = ("low_quality", "drift")
BAD_NIGHTS = Shape(lambda hour: 0.2 if is_night(hour) else 0.04)


def run(watcher, shape, start, end, per_day=PER_DAY):
    return watch(stream(shape, start, end, per_day), None, watcher)


@cache
def _learnt(shape, start, end, per_day):
    watcher = make_watcher()
    return run(watcher, shape, start, end, per_day), pickle.dumps(watcher)


def learnt(shape=BAD_NIGHTS, start=6, end=WEEK + 12, per_day=PER_DAY):
    """A watcher that has seen the shape, and the alerts that it raised on the way."""
    alerts, watcher = _learnt(shape, start, end, per_day)
    return pickle.loads(watcher), alerts


def baseline(app):
    (detector,) = app.judgings.detectors.values()
    return detector.baseline


def expected(watcher, hour):
    at = MONDAY.timestamp() + 3600 * hour
    return baseline(watcher.app("support")).expected(WHOLE, FAIL, at)


def test_a_bad_night_pages_once_and_is_announced_once():
    watcher, alerts = learnt()
    assert [hour_of(alert.at) // DAY for alert in pages(alerts)] in ([0], [1])
    notice, closed = (alert for alert in alerts if alert.severity == "info")
    assert (notice.status, closed.status, closed.id) == ("firing", "resolved", notice.id)
    assert "from 22:00 to 06:00 UTC" in notice.summary
    assert (notice.baseline, notice.current) == pytest.approx((0.04, 0.2), abs=0.04)
    assert watcher.firing() == []


def test_a_lasting_rise_is_measured_from_the_hour_and_is_never_learnt():
    watcher, start = learnt()[0], WEEK + 12
    alerts = run(watcher, BAD_NIGHTS.plus(0.1, start), start, start + 5 * WEEK, per_day=300)
    (alert,) = (alert for alert in alerts if alert.kind == "drift")
    assert alert.baseline == pytest.approx(0.04, abs=0.02)
    assert hour_of(alert.at) < start + DAY  # That is 300 results.
    ended = run(watcher, BAD_NIGHTS, start + 5 * WEEK, start + 5 * WEEK + 4 * DAY)
    assert [a.status for a in ended if a.kind == "drift"] == ["resolved"]
    assert (expected(watcher, 2), expected(watcher, 12)) == pytest.approx((0.2, 0.04), abs=0.03)


def test_a_lasting_rise_that_one_day_could_hide_still_pages():
    shape, start = RANDOM_DAYS.but(spread=0.03), 3 * WEEK
    watcher, _ = learnt(shape, 0, start, 400)
    (alert,) = pages(run(watcher, shape.plus(0.09, start), start, start + 10 * DAY, 400))
    assert (alert.kind, alert.baseline) == ("drift", pytest.approx(0.1, abs=0.025))
    assert [firing.id for firing in watcher.firing()] == [alert.id]


@pytest.mark.parametrize("night", [0, 2, 5])
def test_one_bad_night_is_no_rhythm(night):
    start = night * DAY + 22
    shape = Shape(lambda hour: 0.04).plus(0.18, start, start + 8)
    watcher = make_watcher()
    alerts = run(watcher, shape, 6, start + 3 * DAY)
    assert [alert for alert in alerts if alert.severity == "info"] == []
    assert expected(watcher, start + 3 * DAY + 4) == pytest.approx(0.04, abs=0.02)
    again = shape.plus(0.18, start + 3 * DAY, start + 3 * DAY + 8)
    assert pages(run(watcher, again, start + 3 * DAY, start + 4 * DAY))


def test_a_night_that_becomes_bad_pages_twice_and_is_then_a_rhythm():
    watcher, _ = learnt(Shape(lambda hour: 0.04), 6, 3 * DAY + 6)
    alerts = run(watcher, BAD_NIGHTS, 3 * DAY + 6, 8 * DAY + 6, 1200)
    assert [(hour_of(alert.at) - 6) // DAY for alert in pages(alerts)] == [3, 4]


def test_a_rise_that_is_being_tested_is_not_learnt():
    rhythm = Rhythm()
    for hour in range(3 * DAY):
        rhythm.record(hour, 500, 500 * (0.1 if hour < 2 * DAY else 0.14))
    fitting = FitContext(3 * DAY - 1, 2 * DAY, [], [], 0.1, None, 0.01, True, True)
    rhythm.learn(fitting)
    assert rhythm.level == pytest.approx(0.1)


def fitted(hours):
    return fit(hours, hours, len(hours.weights), None)


@pytest.mark.parametrize("days", [2, 3, 9, 20])
def test_one_bad_night_that_raised_no_alarm_leaves_no_pattern(days):
    found = fitted(history(lambda hour: 0.4 if 22 <= hour < 30 else 0.05, days, 100))
    assert max(found.shifts) - min(found.shifts) < 0.005


def test_a_few_days_are_no_spread():
    def rate(hour):
        return (0.08, 0.12, 0.1)[hour // DAY % 3]

    assert fitted(history(rate, 5, 100)).spread == 0
    assert fitted(history(rate, 12, 100)).spread > 0.01


def test_hours_that_vary_have_a_spread():
    rng = random.Random(0)
    found = fitted(history(lambda hour: rng.gauss(0.1, 0.02), 14, 2000))
    assert found.spread == pytest.approx(0.02, abs=0.005)


def test_chance_makes_no_pattern_in_light_traffic():
    rng = random.Random(0)

    def rate(hour):
        return sum(rng.random() < 0.04 for _ in range(12)) / 12

    with_pattern = sum(any(fitted(history(rate, 3, 12)).daily) for _ in range(200))
    assert with_pattern <= 8


def test_an_incident_that_happened_once_pages_again_at_the_same_hour():
    watcher, start = learnt()[0], WEEK + 12
    twice = BAD_NIGHTS.plus(0.18, start, start + 8).plus(0.18, start + DAY, start + DAY + 8)
    assert len(pages(run(watcher, twice, start, start + DAY + 8, 3000))) == 2


def test_a_change_of_clocks_pages_nobody_and_is_not_announced_again():
    watcher, _ = learnt(BATCH, 6, 5 * DAY, 1200)
    assert run(watcher, BATCH.but(zone=lambda hour: 1), 5 * DAY, 10 * DAY, 1200) == []
    assert expected(watcher, 1) > 0.12


def test_an_hour_over_the_limit_pages_every_night():
    shape = Shape(lambda hour: 0.6 if hour % DAY < 1 else 0.05, lambda h: 6 if h % DAY < 1 else 1)
    alerts = pages(run(make_watcher(), shape, 6, 6 * DAY + 6))
    nights = {kind: [hour_of(a.at) // DAY for a in alerts if a.kind == kind] for kind in KINDS}
    assert nights["low_quality"] == [1, 2, 3, 4, 5, 6]
    assert nights["drift"][-3:] == [4, 5, 6]


def test_a_weekend_in_another_time_zone_pages_once():
    shape = Shape(lambda hour: 0.18 if is_weekend(hour) else 0.06, zone=lambda hour: -8)
    watcher, alerts = learnt(shape, 2 * DAY, 2 * WEEK + DAY)
    assert len(pages(alerts)) == 1
    levels = [expected(watcher, hour) for hour in (5 * DAY + 3, 5 * DAY + 13, WEEK + 3, WEEK + 13)]
    assert levels == pytest.approx([0.06, 0.18, 0.18, 0.06], abs=0.025)


@pytest.mark.parametrize(("shape", "spread"), [(FLAT, 0), (RANDOM_DAYS.but(spread=0.04), 0.04)])
def test_the_spread_between_days_is_learnt_only_where_there_is_one(shape, spread):
    watcher, _ = learnt(shape, 0, 3 * WEEK, 400)
    rhythm = baseline(watcher.app("support")).whole.series[FAIL].rhythm
    assert (rhythm.spread, rhythm.shifts) == (pytest.approx(spread, rel=0.5), [])


def test_every_signal_has_a_rhythm_and_slices_follow_it():
    def results():
        for number, result in enumerate(stream(BAD_NIGHTS, 6, 6 * DAY, 1200)):
            result.record.model = f"m-{number % 2}"
            if is_night(hour_of(result.at)):
                result.output_length *= 3
                result.has_context = number % 3 > 0
            else:
                result.has_context = True
            yield result

    assert [hour_of(a.at) // DAY for a in pages(watch(results()))] == [0]


def test_a_nightly_customer_with_a_slice_of_its_own_stops_paging():
    def results():
        shape = Shape(volume=lambda hour: 4 if hour % DAY < 1 else 1)
        for number, result in enumerate(stream(shape, 6, 8 * DAY, 1200)):
            is_batch = hour_of(result.at) % DAY < 1 and number % 3
            result.record.model = "batch" if is_batch else "chat"
            result.review_result = "pass" if number % (4 if is_batch else 23) else "fail"
            yield result

    days = [hour_of(alert.at) // DAY for alert in pages(watch(results(), "drift"))]
    assert days and max(days) <= 3


def test_a_fix_that_has_held_for_days_becomes_the_baseline():
    broken, watcher = Shape(lambda hour: 0.15), make_watcher()
    shape = broken.plus(-0.11, 2 * WEEK, 2 * WEEK + 5 * DAY)
    (alert,) = run(watcher, shape, 0, 2 * WEEK + 6 * DAY)
    assert hour_of(alert.at) > 2 * WEEK + 5 * DAY
    assert alert.baseline == pytest.approx(0.04, abs=0.015)


def test_two_good_days_are_not_a_fix():
    shape = Shape(lambda hour: 0.15).plus(-0.11, WEEK + DAY, WEEK + 3 * DAY)
    assert run(make_watcher(), shape, 0, 2 * WEEK) == []


@pytest.mark.parametrize(
    "shape", [BAD_NIGHTS.plus(0.02, 0), Shape(lambda hour: 0.06 if is_night(hour) else 0.02)]
)
def test_a_new_rubric_starts_from_the_old_ones_rhythm(shape):
    watcher, start = learnt()[0], WEEK + 12

    def rejudged():
        for result in stream(shape, start, start + 3 * DAY, PER_DAY):
            result.rubric = result.rubric.model_copy(update={"version": "v2"})
            yield result

    assert watch(rejudged(), None, watcher) == []


def test_a_restart_changes_nothing():
    watcher, start = learnt()[0], WEEK + 12
    successor = restarted(watcher)
    shape = BAD_NIGHTS.plus(0.1, start + DAY)
    alerts = run(watcher, shape, start, start + 2 * DAY)
    assert run(successor, shape, start, start + 2 * DAY) == alerts != []
    assert successor.app("support").judgings == watcher.app("support").judgings


def test_an_alert_does_not_resolve_while_light_traffic_stays_bad():
    watcher, _ = learnt(OFFICE, 0, 3 * WEEK, 300)
    alerts = run(watcher, OFFICE.plus(0.1, 3 * WEEK), 3 * WEEK, 6 * WEEK, 300)
    assert [alert.status for alert in alerts if alert.kind == "drift"] == ["firing"]


def test_the_history_is_bounded():
    rhythm = Rhythm()
    for hour in range(100 * DAY):
        rhythm.record(hour, 1, 0)
    assert sum(map(len, rhythm.history.values())) < 6000
