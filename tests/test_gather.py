from monitor.common.gather import Gatherer, GatherLimits

LIMITS = GatherLimits(
    idle_seconds=60, max_seconds=600, max_items=100, max_group_bytes=500, max_bytes=900
)


def closed(gatherer, now):
    groups = iter(lambda: gatherer.pop_due(now), None)
    return [(group.key, group.items, group.cut_short) for group in groups]


def test_a_group_is_due_after_silence_or_soon_after_its_announced_end():
    gatherer = Gatherer(LIMITS)
    gatherer.add("quiet", 1, 1, at=0)
    gatherer.add("quiet", 2, 1, at=50)
    gatherer.add("ended", 3, 1, at=50, ends_in=10)
    gatherer.add("ended", 4, 1, at=59)
    assert closed(gatherer, 59.9) == []
    assert closed(gatherer, 109) == [("ended", [3, 4], False)]
    assert closed(gatherer, 110) == [("quiet", [1, 2], False)]
    assert (gatherer.size, gatherer.groups) == (0, {})


def test_a_group_that_never_ends_is_cut_short_by_age_count_or_size():
    gatherer = Gatherer(LIMITS)
    for number in range(200):
        gatherer.add("many", number, 1, at=0)
        gatherer.add("large", number, 100, at=0)
    assert closed(gatherer, 0) == [("large", [*range(5)], True), ("many", [*range(100)], True)]
    for at in range(0, 601, 50):
        gatherer.add("slow", at, 1, at)
    assert closed(gatherer, 600) == [("slow", [*range(0, 601, 50)], True)]


def test_the_oldest_groups_make_way_and_only_unfinished_ones_count_as_cut_short():
    gatherer = Gatherer(LIMITS)
    for key in "abcde":
        gatherer.add(key, key, 300, at=0, ends_in=10 if key == "a" else None)
    assert closed(gatherer, 0) == [("a", ["a"], False), ("b", ["b"], True)]
    assert [group.key for group in gatherer.pop_all()] == list("cde")
