"""The worker on Apache Kafka: `python -m benchmarks.worker [PART]...`."""

import json
import sys
import time
from statistics import median
from typing import NamedTuple

import yaml

from benchmarks.peers import CRITERIA, PEERS, run_peer
from benchmarks.rig import Rig, cpu_seconds, records, resident_mib
from tests.support.kafka import ApacheKafka

ROUNDS = 5


def steady_rate(rig, concurrency, latency, rounds):
    """Results a second over whole rounds of calls, after two rounds to warm up."""
    first, began, _ = rig.reach(2 * concurrency)
    last, ended, _ = rig.reach(first + rounds * concurrency)
    return (last - first) / (ended - began)


def full(address):
    """How full the default process keeps the judge, from one partition."""
    for concurrency, latency, rounds in ((256, 1, 25), (1000, 5, 8)):
        with Rig(address, latency, judge={"max_concurrency": concurrency}) as rig:
            rig.cluster.send(records(concurrency * (rounds + 5)))
            worker = rig.start("score", "watch")
            share = steady_rate(rig, concurrency, latency, rounds) / (concurrency / latency)
            memory = f"{resident_mib(worker):.0f} MiB"
        yield f"{concurrency} in flight, {latency} s judge: {share:.1%} of the limit, in {memory}"


def cpu(address):
    """Records a second with an instant judge, beside the peers: the median of five rounds.

    The machine's speed drifts within a minute, so the worker and each peer take turns.
    """
    for criteria in (5, 1):
        with Rig(address, 0, rubric="rubric.yaml") as rig:
            asked = [{"name": n, "question": q} for n, q in list(CRITERIA.items())[:criteria]]
            rubric = {"name": "bench", "scale": [1, 10], "pass_at": 7, "criteria": asked}
            (rig.folder / "rubric.yaml").write_text(yaml.safe_dump(rubric))
            worker = rig.start()
            work_off(rig, worker, 20_000)  # The broker's Java needs this long to warm up.
            lines = [f"{criteria} criteria: {work_off(rig, worker).per_cpu_second:,.0f} per CPU-s"]
            for peer in PEERS if "--no-peers" not in sys.argv else ():
                lines.append(beside(peer, rig, worker, criteria))
        yield from lines


class Pace(NamedTuple):
    per_second: float
    per_cpu_second: float


def work_off(rig, worker, count=6000):
    """Send more records, and time the worker on those that are left once all have been sent."""
    done = rig.count()
    rig.cluster.send(records(count, start=done))
    first, began, cpu_before = rig.reach(done, worker)
    last, ended, cpu_after = rig.reach(done + count, worker)
    return Pace((last - first) / (ended - began), (last - first) / (cpu_after - cpu_before))


def beside(peer, rig, worker, criteria):
    file = rig.folder / "records.jsonl"
    file.write_text("\n".join(map(json.dumps, records(3000 // criteria))))
    ours = []
    theirs = {16: [], 64: []}
    for _ in range(ROUNDS):
        for concurrency, rates in theirs.items():
            run = run_peer(peer, rig.judge_url, file, criteria, concurrency)
            rates.append(run["records"] / run["wall_seconds"])
        ours.append(work_off(rig, worker).per_second)
    best = max(theirs.values(), key=median)
    ratios = [our / their for our, their in zip(ours, best, strict=True)]
    return (
        f"  {peer} {run['version']}: {median(best):,.0f} a second against our {median(ours):,.0f};"
        f" we are {median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def memory(address):
    """The most resident memory of `score` and `watch` while they work off a backlog."""
    for backlog in (10_000, 100_000):
        with Rig(address, 0.01, partitions=4) as rig:
            rig.cluster.send(records(backlog))
            worker, most = rig.start("score", "watch"), 0
            while rig.count() < backlog:
                most = max(most, resident_mib(worker))
                time.sleep(0.2)
        yield f"a backlog of {backlog:,}: {most:.0f} MiB"


def scaling(address):
    """Workers of 16 calls each on a 0.5 s judge, over 8 partitions."""
    rates = {}
    for workers in (1, 2, 4):
        with Rig(address, 0.5, partitions=8, judge={"max_concurrency": 16}) as rig:
            for _ in range(workers):
                rig.start()
            rig.cluster.send(records(16 * workers * 60))
            rates[workers] = steady_rate(rig, 16 * workers, 0.5, 30)
        linear = rates[workers] / (workers * rates[1])
        yield f"{workers} workers: {rates[workers]:.1f} a second, {linear:.1%} of linear"


def sizing(address):
    """What a message costs when nearly all are left unjudged, and what a result costs `watch`."""
    with Rig(address, 0, sampling={"rate": 0.01}) as rig:
        worker = rig.start()
        cost = cpu_seconds_for(rig, worker, 100_000, rig.cluster.committed)
    yield f"score, sampling 1%: {100_000 / cost:,.0f} messages per CPU-second"
    with Rig(address, 0) as rig:
        rig.start()
        place = rig.cluster.topic("watch"), rig.cluster.topic("results")
        cost = cpu_seconds_for(
            rig, rig.start("watch"), 30_000, lambda: rig.cluster.committed(*place)
        )
        size = len(rig.cluster.messages("results")[0].value())
    yield f"watch: {30_000 / cost:,.0f} results per CPU-second, of {size:,} bytes each"


def cpu_seconds_for(rig, worker, count, committed):
    before = cpu_seconds(worker)
    rig.cluster.send(records(count))
    while sum(committed().values()) < count:
        time.sleep(0.5)
    return cpu_seconds(worker) - before


PARTS = {part.__name__: part for part in (full, cpu, memory, scaling, sizing)}

if __name__ == "__main__":
    with ApacheKafka() as broker:
        for name in [name for name in sys.argv[1:] if name != "--no-peers"] or PARTS:
            print(f"{name}: {PARTS[name].__doc__}")
            for line in PARTS[name](broker.address):
                print(f"  {line}", flush=True)
