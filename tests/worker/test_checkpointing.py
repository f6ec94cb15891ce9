import pytest

from monitor.kafka.offsets import Commit, OffsetTracker
from monitor.worker.watch.pace import CheckpointPace


def rounds(size, results_every, seconds=86_400, apps=1):
    pace, times = CheckpointPace(0), []
    for second in range(seconds):
        if not second % results_every:
            pace.note_results(second)
        if pace.is_due(second):
            pace.note_saved(second, [size] * apps)
            times.append(second)
    return times


@pytest.mark.parametrize("results_every", [1, 30])
@pytest.mark.parametrize("size", [20_000, 200_000, 700_000])
def test_an_app_of_any_size_writes_under_50_mb_a_day(size, results_every):
    assert 30e6 < size * len(rounds(size, results_every)) < 50e6


def test_a_small_checkpoint_and_the_end_of_a_burst_are_written_soon():
    assert rounds(2000, 1, seconds=31) == [10, 20, 30]
    assert rounds(200_000, 1000, seconds=21) == [10, 20]


def test_many_small_apps_are_written_less_often():
    assert rounds(2000, 1, seconds=300, apps=2000) == [10, 210]


def test_results_that_no_checkpoint_covers_are_not_lag_and_are_not_committed():
    offsets = OffsetTracker(Commit(0))
    offsets.commit_up_to = 4
    for offset in range(10):
        offsets.begin(offset)
    offsets.finish_below(10)
    assert (offsets.lag(10), offsets.commit()) == (0, Commit(4))
