import json
from collections import Counter
from itertools import count, islice

import pytest

from monitor.judging.sampling import draw
from tests.support.basics import make_record, wait_for
from tests.support.workers import Worker, write_config

RATE = 0.2


@pytest.mark.slow
def test_every_replica_follows_a_raise_and_counts_its_results_apart(apache, judge, tmp_path):
    def records(model, numbers):
        for n in numbers:
            yield make_record(n, model=model, span_name="rewrite" if n % 10 == 0 else "answer")

    def send(batch):
        def read():
            return first.metric("messages_total") + second.metric("messages_total")

        before = read()
        apache.send(batch := list(batch))
        wait_for(lambda: read() == before + len(batch))
        return batch

    def rates(reason):
        return [each.metric("sample_ratio", reason=reason) for each in (first, second)]

    def results(model):
        return [each for each in apache.read("results") if each["record"]["model"] == model]

    def in_base(record):
        return draw(record) < RATE and record.span_name == "answer"

    apache.create(partitions=4)
    rules = [{"span_name": "rewrite", "skip": True}]
    sampling = {"rate": RATE, "rules": rules, "closer_look": {"max_extra": 2}}
    alerts = {"judge_failing": {"behind_seconds": 600}}  # A slow machine must hold no raise back.
    config = write_config(tmp_path, apache, judge.url, sampling=sampling, alerts=alerts)
    with Worker(config, "score", "watch") as first, Worker(config, "score") as second:
        wait_for(
            lambda: all("monitor_consumer_lag{" in w.get("/metrics")[1] for w in (first, second))
        )
        send(islice(filter(in_base, records("old", count())), 300))
        wait_for(lambda: len(results("old")) == 300)
        assert all(
            each["sampling"].keys() == {"probability", "forced"} for each in results("old")[:200]
        )
        wait_for(lambda: first.metric("drift_evidence_ratio"))
        send(islice(filter(in_base, records("new", count(10_000))), 1))
        wait_for(lambda: rates("new_value") == [1, 1])
        new = send(records("new", range(20_000, 20_100)))
        old = send(records("old", range(30_000, 30_100)))
        base = 301 + sum(map(in_base, new + old))
        extra = 90 - sum(map(in_base, new))
        wait_for(lambda: len(apache.read("results")) == base + extra)
        kinds = Counter(each["sampling"].get("raised", {}).get("base") for each in results("new"))
        assert kinds == {None: 1, "drawn": 90 - extra, "skipped": extra}

        def total(name, **labels):
            return first.metric(name, **labels) + second.metric(name, **labels)

        wait_for(lambda: total("other_results_total", kind="raised") == extra)
        wait_for(lambda: total("results_total") == base)
        assert total("estimated_outputs_total") == 90 + (301 + sum(map(in_base, old))) / RATE
        assert all(each.metric("other_results_total", kind="raised") for each in (first, second))
        first.stop()
        second.stop()
    messages = (m for m in apache.messages("state") if m.key().startswith(b"heartbeat/"))
    beats = {m.key(): json.loads(m.value()) for m in messages}.values()
    assert sum(beat["look_spend"]["extra"]["support"] for beat in beats) == extra
    assert sum(beat["apps"]["support"]["scored"] for beat in beats) == base
