"""Our counters and histograms must be exposed exactly as prometheus_client's own would be."""

import random

import prometheus_client as library
import pytest

from monitor.common.instruments import Counter, Histogram

BOUNDS = [0.0, 0.1, 0.5, 1, 30]


def exposed(*collectors):
    registry = library.CollectorRegistry()
    for collector in collectors:
        registry.register(collector)
    lines = library.generate_latest(registry).decode().splitlines()
    return [line for line in lines if "_created" not in line]


@pytest.mark.parametrize("labels", [(), ("app", "kind")])
def test_the_same_updates_give_the_same_text(labels):
    ours = Counter("a_total", "Things.", labels), Histogram("b", "Sizes.", labels, BOUNDS)
    theirs = (
        library.Counter("a_total", "Things.", labels, registry=None),
        library.Histogram("b", "Sizes.", labels, registry=None, buckets=BOUNDS),
    )
    assert exposed(*ours) == exposed(*theirs)
    draw = random.Random(1)
    for step in range(500):
        values = [draw.choice(["x", 'y"\n', "z"]) for _ in labels]
        amount = draw.choice([*BOUNDS, 31, draw.random()])
        for counter, histogram in (ours, theirs):
            (counter.labels(*values) if labels else counter).inc(amount)
            (histogram.labels(*values) if labels else histogram).observe(amount)
            if labels and step % 97 == 0:
                counter.remove_by_labels({"kind": "z"})
                histogram.remove_by_labels({"app": "x"})
    assert exposed(*ours) == exposed(*theirs)


def test_a_wrong_number_of_label_values_is_refused():
    with pytest.raises(ValueError, match="has the labels"):
        Counter("a_total", "Things.", ("app",)).inc()
