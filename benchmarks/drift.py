"""Drift alerts beside river's ADWIN with its defaults, on the same simulated streams.

ADWIN is given the fail stream, and only its detections of a rise count. The watcher has its default
settings and watches every signal and model, and each drift alert of any kind counts against it.
Needs the `bench` dependency group.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

from benchmarks import closer_look, closer_look_kafka, drift_rhythms, overlaps
from monitor.messages import Result
from tests.watching.traffic import Phase, as_result, make_watcher, simulate, watch

BEFORE = Phase(5000)
MONTH = 100_000
QUIET = {
    "independent": ([Phase(25_000)], {}),
    "8-turn sessions": ([Phase(25_000)], {"turns": 8}),
    "50,000 a day, swinging 9% to 11%": ([Phase(75_000, swing=0.01)], {"per_day": 50_000}),
}
CHANGES = {
    "10% to 15%": ([BEFORE, Phase(8000, 0.15)], {}),
    "10% to 20%": ([BEFORE, Phase(8000, 0.2)], {}),
    "10% to 40%": ([BEFORE, Phase(8000, 0.4)], {}),
    "10% to 40%, 8-turn sessions": ([BEFORE, Phase(8000, 0.4)], {"turns": 8}),
    "a tenth of traffic to 50%": ([BEFORE, Phase(8000, fail_rates={"m-3": 0.5})], {}),
    "a criterion one point down": (
        [BEFORE, Phase(3000, ratings={"accuracy": 6.5, "clarity": 7.5})],
        {},
    ),
}
CULPRITS = {
    "a tenth of traffic to 50%": lambda alert: alert.suspects == [{"model": "m-3"}],
    "a criterion one point down": lambda alert: alert.signal == "criterion:accuracy",
}


def adwin_rises(results):
    """Yields each result, and whether ADWIN has just found a rise."""
    from river.drift import ADWIN

    adwin = ADWIN()
    for result in results:
        before = adwin.estimation
        adwin.update(result.review_result == "fail")
        yield result, adwin.drift_detected and adwin.estimation > before


def drift_alerts(watcher, result):
    alerts = watcher.observe(result, result.at)
    return [alert for alert in alerts if alert.kind == "drift" and alert.status == "firing"]


def false_alerts(case, seed):
    phases, options = QUIET[case]
    watcher, ours, theirs = make_watcher(), 0, 0
    for result, rose in adwin_rises(simulate(*phases, seed=seed, **options)):
        ours += len(drift_alerts(watcher, result))
        theirs += rose
    return ours, theirs


@lru_cache(maxsize=2)
def after_the_calm(seed, turns=1):
    """The watcher's checkpoint before the change, which all cases of a seed share."""
    watcher = make_watcher()
    watch(simulate(BEFORE, seed=seed, turns=turns), watcher=watcher)
    return dict(watcher.checkpoints())["support"]


def all_delays(seed):
    return [delays(case, seed) for case in CHANGES]


def delays(case, seed):
    """Ours, ADWIN's, and whether our alert names the right culprit, or none where there is none."""
    phases, options = CHANGES[case]
    watcher, ours, theirs, named = make_watcher(), float("inf"), float("inf"), False
    watcher.restore(after_the_calm(seed, **options))
    for result, rose in adwin_rises(simulate(*phases, seed=seed, **options)):
        delay = result.number - BEFORE.count
        if 0 < delay < ours and (alerts := drift_alerts(watcher, result)):
            ours, named = delay, CULPRITS.get(case, lambda alert: not alert.suspects)(alerts[0])
        if rose and delay > 0:
            theirs = min(theirs, delay)
        if delay >= max(ours, theirs):
            break
    return ours, theirs, named


def report_false_alerts(pool, seeds):
    print("| no change | months | false alerts a month | ADWIN's |\n| --- | --- | --- | --- |")
    for case, (phases, options) in QUIET.items():
        ours, theirs = map(sum, zip(*pool.map(partial(false_alerts, case), seeds), strict=True))
        months = len(seeds) * phases[0].count / (30 * options.get("per_day", MONTH / 30))
        print(f"| {case} | {months:.1f} | {ours / months:.2f} | {theirs / months:.2f} |")


def report_delays(pool, seeds):
    print("| change | median delay | ADWIN's | ratio | blame right |\n" + "| --- " * 5 + "|")
    for case, runs in zip(CHANGES, zip(*pool.map(all_delays, seeds), strict=True), strict=True):
        *both, named = zip(*runs, strict=True)
        ours, theirs = map(statistics.median, both)
        share = f"{sum(named)} of {len(seeds)}"
        print(f"| {case} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} | {share} |")


def report_real_results(path, seeds):
    """The records of ctrl and then of t5, each in many orders; then all of them mixed."""
    results = [Result.model_validate_json(line) for line in path.read_bytes().splitlines()]
    ctrl, t5 = ([r for r in results if r.record.model == model] for model in ("ctrl", "t5"))
    moment = results[0].judged_at

    def firing(order):
        timed = [result.model_copy(update={"judged_at": moment}) for result in order]
        watcher = make_watcher()
        return [(n, a) for n, r in enumerate(timed, 1) for a in drift_alerts(watcher, r)]

    found, false = [], 0
    for rng in map(random.Random, seeds):
        alerts = firing(rng.sample(ctrl, len(ctrl)) + rng.sample(t5, len(t5)))
        if len(alerts) == 1 and alerts[0][1].suspects == [{"model": "t5"}]:
            found.append(alerts[0][0] - len(ctrl))
        false += len(firing(rng.sample(ctrl + t5, len(ctrl + t5))))
    print("In the file's order:", *(alert.summary for alert in watch(ctrl + t5, "drift")))
    print(f"One alert, naming t5: {len(found)} of {len(seeds)} orders", end="")
    print(f", a median of {statistics.median(found or [0]):.0f} results after the switch")
    print(f"Drift alerts in {len(seeds)} shuffles: {false}")


def report_speed(count=60_000):
    """The whole command, with start-up and parsing, on records of about 2 KB."""
    for criteria in (2, 5):
        phase = Phase(count, ratings={f"criterion-{n}": 7.5 for n in range(criteria)})
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "results.jsonl").open("w") as file:
                for light in simulate(phase, turns=8):
                    light.record.input, light.record.output = "question " * 120, "answer " * 130
                    print(as_result(light).model_dump_json(), file=file)
            before = sum(getrusage(RUSAGE_CHILDREN)[:2])
            command = [sys.executable, "-m", "monitor", "backtest", file.name]
            subprocess.run(command, check=True, capture_output=True)
            seconds = sum(getrusage(RUSAGE_CHILDREN)[:2]) - before
        print(
            f"backtest, {criteria} criteria, sessions: {count / seconds:,.0f} results a CPU-second"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [
        "false-alerts",
        "delays",
        "overlaps",
        "rhythms",
        "rare-events",
        "first-week",
        "closer-look",
        "closer-look-kafka",
        "speed",
    ]
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--streams", type=int, default=100, help="streams a case")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--results", type=Path, help="only: the Results of BEGIN's WoW records")
    parser.add_argument("--per-day", type=int, default=3000, help="rhythms: results a day")
    parser.add_argument("--months", type=float, default=6, help="rhythms: months a shape")
    parser.add_argument("--cold-starts", type=int, default=2, help="rhythms: streams a shape")
    parser.add_argument("--shape", action="append", choices=drift_rhythms.SHAPES)
    parser.add_argument(
        "--fail-rate-only", action="store_true", help="rhythms: run that one test, which is faster"
    )
    closer_look.add_options(parser)
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.streams)
    sys.stdout.reconfigure(line_buffering=True)
    if options.results:
        report_real_results(options.results, seeds)
        return
    if options.only in (None, "speed"):
        report_speed()
    with ProcessPoolExecutor(options.processes) as pool:
        if options.only in (None, "delays"):
            report_delays(pool, seeds)
        if options.only in (None, "overlaps"):
            overlaps.report(pool, seeds)
        if options.only in (None, "false-alerts"):
            report_false_alerts(pool, seeds)
        if options.only in (None, "rhythms"):
            drift_rhythms.report_rhythms(pool, options)
        if options.only in (None, "rare-events"):
            drift_rhythms.report_rare_events(pool, seeds)
        if options.only in (None, "first-week"):
            drift_rhythms.report_first_week(pool, seeds)
        if options.only in (None, "closer-look"):
            closer_look.report(pool, options)
    if options.only == "closer-look-kafka":
        closer_look_kafka.report(seeds[0], options.apps)


if __name__ == "__main__":
    main()
