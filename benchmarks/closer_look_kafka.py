"""A closer look with three replicas on Apache Kafka, each with the score and watch roles.

Each app first gets a day's base sample at once, without the outputs that would be skipped. Then
all its outputs come at a steady pace, and after a calm they change, until a drift alert fires.
"""

import math
import random
import statistics
import tempfile
import time
from bisect import bisect_right
from collections import Counter
from contextlib import ExitStack, closing, redirect_stdout
from datetime import UTC, datetime
from io import StringIO
from itertools import count, islice
from pathlib import Path

from benchmarks.closer_look import CHANGES, CLOSER
from benchmarks.rig import broker_address
from monitor.judging.sampling import draw
from tests.support.basics import make_record
from tests.support.kafka import Cluster
from tests.support.scripted_judge import ScriptedJudge
from tests.support.workers import Worker, write_config
from tests.watching.traffic import Phase

_CASES = list(CHANGES)[:4]
_WARM_UP, _PER_SECOND, _CALM, _LONGEST_WAIT = 3000, 20, 600, 12_000


class App:
    def __init__(self, name, case, seed):
        self.name, self.case, self.times = name, case, []
        self._rng, self._ids = (
            random.Random(f"{seed} {name}"),
            (f"{seed}-{name}-{n}" for n in count()),
        )

    def output(self, phase, name):
        [model] = self._rng.choices(list(phase.models), list(phase.models.values()))
        fails = self._rng.random() < phase.fail_rates.get(model, phase.fail_rate)
        fields = {"id": name, "app": self.name, "model": model, "timestamp": datetime.now(UTC)}
        return make_record(name, output=f"{'BAD' if fails else 'Yes'} {name:>30}", **fields)

    def base_sample(self):
        outputs = (self.output(Phase(0), name) for name in self._ids)
        return list(islice((it for it in outputs if draw(it) < CLOSER["rate"]), _WARM_UP))

    def next_second(self):
        phase = Phase(0, **CHANGES[self.case]) if len(self.times) >= _CALM else Phase(0)
        outputs = [self.output(phase, name) for name in islice(self._ids, _PER_SECOND)]
        self.times += [each.timestamp for each in outputs]
        return outputs


def play(cluster, workers, apps):
    """Return each app's first drift alert."""
    for app in apps:
        cluster.send(app.base_sample())
    while sum(each.metric("results_total") for each in workers) < _WARM_UP * len(apps):
        assert all(each.process.poll() is None for each in workers)
        time.sleep(5)
    paged, due = {}, time.monotonic()
    while going := [
        a for a in apps if a.name not in paged and len(a.times) < _CALM + _LONGEST_WAIT
    ]:
        cluster.send([output for app in going for output in app.next_second()])
        for alert in cluster.read("alerts"):
            if alert["kind"] == "drift" and alert["status"] == "firing":
                paged.setdefault(alert["app"], alert)
        time.sleep(max(0, (due := max(due + 1, time.monotonic())) - time.monotonic()))
    return paged


def report(seed, apps_a_case):
    cases = enumerate(_CASES * apps_a_case)
    apps = [App(f"app-{number}", case, seed) for number, case in cases]
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(StringIO()))  # The workers' logs.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(closing(Cluster(stack.enter_context(broker_address()))))
        cluster.create(partitions=6)
        judge = stack.enter_context(ScriptedJudge(keep_calls=False))
        config = write_config(folder, cluster, judge.url, sampling=CLOSER)
        workers = [stack.enter_context(Worker(config, "score", "watch")) for _ in range(3)]
        paged = play(cluster, workers, apps)
        by_replica = [round(each.metric("other_results_total", kind="raised")) for each in workers]
        raised = (r for r in cluster.read("results") if "raised" in r["sampling"])
        extra = Counter(
            r["record"]["app"] for r in raised if r["sampling"]["raised"]["base"] == "skipped"
        )

    def delay(app):
        """It is negative for an alert from before the change."""
        if app.name not in paged:
            return math.inf
        return bisect_right(app.times, datetime.fromisoformat(paged[app.name]["at"])) - _CALM

    print("| change | outputs until the alert | median | extra records |\n" + "| --- " * 4 + "|")
    for case in _CASES:
        delays = [delay(app) for app in apps if app.case == case]
        spent = [extra[app.name] for app in apps if app.case == case]
        print(f"| {case} | {delays} | {statistics.median(delays):,} | {spent} |")
    print("Extra records by replica:", *by_replica)
