import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.kafka.offsets import METADATA_LIMIT, Commit, OffsetTracker


def redelivered(commit, offsets):
    tracker = OffsetTracker(commit)
    return [offset for offset in offsets if offset >= commit.offset and tracker.begin(offset)]


@given(
    gaps=st.lists(st.integers(1, 3), max_size=60),
    steps=st.lists(st.tuples(st.sampled_from("rrrffc"), st.integers(0, 100)), max_size=200),
)
def test_after_any_reads_finishes_and_crashes_exactly_the_unfinished_come_again(gaps, steps):
    log = [sum(gaps[: n + 1]) for n in range(len(gaps))]  # With holes, as compaction leaves.
    tracker, in_flight, finished = OffsetTracker(Commit(0)), [], set()
    for step, choice in steps:
        unread = [offset for offset in log if offset >= tracker.next]
        if step == "r" and unread:
            assert tracker.begin(unread[0]) == (unread[0] not in finished)
            in_flight += [unread[0]] * (unread[0] not in finished)
        elif step == "f" and in_flight:
            offset = in_flight.pop(choice % len(in_flight))
            tracker.finish(offset)
            finished.add(offset)
        elif step == "c":
            tracker, in_flight = OffsetTracker(tracker.commit()), []
        assert redelivered(tracker.commit(), log) == [o for o in log if o not in finished]


def finished_out_of_order(count, unfinished):
    tracker = OffsetTracker(Commit(0))
    for offset in range(count):
        tracker.begin(offset)
        if offset not in unfinished:
            tracker.finish(offset)
    return tracker


def test_one_slow_record_holds_the_commit_but_the_thousands_behind_it_are_not_redone():
    commit = finished_out_of_order(50_000, {7}).commit()
    assert commit.offset == 7
    assert redelivered(commit, range(50_001)) == [7, 50_000]


def test_a_thousand_scattered_calls_in_flight_fit_the_metadata():
    unfinished = random.Random(1).sample(range(20_000), 1000)
    commit = finished_out_of_order(20_000, set(unfinished)).commit()
    assert redelivered(commit, range(20_000)) == sorted(unfinished)


def test_metadata_over_the_limit_forgets_finished_offsets_and_never_unfinished_ones():
    unfinished = set(random.Random(1).sample(range(200_000), 20_000))
    commit = finished_out_of_order(200_000, unfinished).commit()
    again = set(redelivered(commit, range(200_000)))
    assert 0 < len(commit.metadata) <= METADATA_LIMIT
    assert unfinished < again < set(range(200_000))


def test_metadata_is_ignored_once_the_offset_was_moved_by_hand():
    metadata = finished_out_of_order(10, {3}).commit().metadata
    assert redelivered(Commit(1, metadata), range(10)) == list(range(1, 10))


@pytest.mark.parametrize("metadata", ["", "another program", "1:0:!!", "3:0::eJwz1DEGAAEhAJE="])
def test_foreign_metadata_is_ignored(metadata):
    assert redelivered(Commit(0, metadata), range(5)) == [0, 1, 2, 3, 4]


def test_lag_counts_what_is_unread_and_what_is_unfinished():
    assert finished_out_of_order(10, {2, 5}).lag(end=14) == 6


def test_a_held_message_is_no_lag_and_is_committed_after_its_last_release():
    tracker = OffsetTracker(Commit(0))
    tracker.begin(0)
    tracker.hold(0)
    tracker.hold(0)
    assert tracker.lag(1) == 1
    tracker.finish(0)
    tracker.release(0)
    assert (tracker.lag(1), tracker.commit().offset) == (0, 0)
    tracker.release(0)
    assert tracker.commit().offset == 1


def test_our_commit_is_told_from_a_reset_by_hand_and_skips_nothing():
    assert Commit(3).signed().is_ours
    assert not Commit(3).is_ours and not Commit(0, Commit(3).signed().metadata).is_ours
    assert redelivered(Commit(3).signed(), range(5)) == [3, 4]


def test_a_commit_names_its_topic_and_keeps_what_was_finished():
    commit = finished_out_of_order(10, {3}).commit().signed("a-topic_id")
    assert (commit.topic_id, redelivered(commit, range(11))) == ("a-topic_id", [3, 10])


def test_metadata_of_version_1_is_still_ours():
    commit = Commit(0, "1:0:eJwz1DEGAAEhAJE=")
    assert (commit.is_ours, commit.topic_id) == (True, "")
    assert redelivered(commit, range(5)) == [0, 4]
