from datetime import UTC, datetime, timedelta

import pytest

from monitor.messages import Source
from monitor.pipeline.clock_skew import ClockSkews, skewed_apps
from tests.support.basics import make_record, make_result
from tests.support.logs import capture_logs

NOW = datetime(2026, 3, 1, tzinfo=UTC)
HOUR = 3600


def errors(times):
    """Return how far off each result's time is, given the seconds of its message and record."""
    skews, found = ClockSkews(), []
    for sent, stamped in times:
        logged_at = NOW + timedelta(seconds=sent)
        record = make_record(timestamp=NOW + timedelta(seconds=stamped))
        source = Source(topic="t", partition=0, offset=0, logged_at=logged_at)
        source, _ = skews.correct(record, source, logged_at)
        found.append((make_result(record=record, source=source).at - logged_at).total_seconds())
    return found


@pytest.mark.parametrize("gap", [1, 600])
@pytest.mark.parametrize(
    ("skew", "words"),
    [(-5 * HOUR, "5 h behind"), (5.5 * HOUR, "5 h 30 min ahead of"), (-1230, "Check its clock")],
)
def test_a_wrong_clock_gives_way_to_the_brokers_and_is_logged_hourly(skew, words, gap):
    with capture_logs() as logs:
        found = errors((n * gap, n * gap + skew - n % 4) for n in range(60))
    assert set(found[21:]) == {0}
    assert words in logs[0]["problem"] and "support" in logs[0]["problem"]
    assert len(logs) <= 1 + 60 * gap / HOUR


def test_one_host_with_a_wrong_zone_is_found_among_others():
    assert set(errors((n, n - 5 * HOUR * (n % 3 == 0)) for n in range(90))[30:]) == {0}


@pytest.mark.parametrize(
    "times",
    [
        [(n / 100, n - 5 * HOUR) for n in range(5000)],
        [(n, -5 * HOUR) for n in range(200)],
        [(HOUR * (n // 60 + 1), 60 * n) for n in range(300)],
    ],
    ids=["an upload", "one time for all", "hourly batches"],
)
def test_old_records_keep_their_own_time(times):
    assert errors(times) == pytest.approx([stamped - sent for sent, stamped in times])


def test_check_names_the_zone():
    (text,) = skewed_apps({"fine": [0.2] * 50 + [900], "ny": [5 * HOUR + 1.5] * 9})
    assert "ny are 5 h behind" in text and "no time zone" in text
