"""The CPU and memory that reading takes, and how they grow with the size of a message.

python -m benchmarks.intake. Exits 1 if growth is not linear, or joining runs is too slow.
"""

import asyncio
import gc
import json
import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

from monitor.intake.files.rows import read_messages
from monitor.intake.reader import Intake
from monitor.intake.runs.assemble import assemble_run
from monitor.intake.settings import IntakeSettings
from monitor.messages import Result
from monitor.privacy.redaction import Redactor
from monitor.privacy.settings import PrivacySettings
from tests.intake.spans import export, rag_run
from tests.support.basics import make_record, make_result
from tests.support.otel import many_spans

WORDS = "Unused items can be returned within 30 days of delivery. "
# Ten times the size may cost this many times as much; quadratic growth would give 100.
LINEAR = 20
MIN_SPANS_PER_SECOND = 5000
INTAKE = Intake(IntakeSettings(unit="call"))
RUN_INTAKE = Intake(IntakeSettings(unit="run"))
PRIVACY = Redactor(PrivacySettings(redact=True))


def native(size):
    fields = {"timestamp": "2026-03-01T09:30:00Z", "model": "m-1", "tags": {"version": "7"}}
    record = make_record(output=WORDS * 10 * size, context=[WORDS * 10] * 2 * size, **fields)
    return record.model_dump_json(exclude_defaults=True).encode()


def flat(size):
    fields = {"request_id": "r-1", "ts": 1773480600000, "latency_ms": 640, "prompt": WORDS}
    return json.dumps(fields | {"response": WORDS * 33 * size}).encode()


def stream(size):
    chunks = [{"choices": [{"index": 0, "delta": {"content": "word "}}]}] * 300 * size
    messages = [{"role": "user", "content": WORDS}] * 10 * size
    return json.dumps({"request": {"messages": messages}, "chunks": chunks}).encode()


async def read(message):
    assert (await INTAKE.read(message, place="topic:0:0")).records


def runs(size):
    return b"".join(export(*rag_run(WORDS), trace=number + 1) for number in range(10 * size))


async def join(message):
    traces = defaultdict(list)
    for step in (await RUN_INTAKE.read(message, place="topic:0:0")).steps:
        traces[step.trace_id].append(step)
    assert all(assemble_run(steps).context for steps in traces.values())


async def mask(text):
    PRIVACY.mask(text)


async def cpu_seconds(work, value):
    """The best of five rounds of at least 0.1 s."""
    rounds = []
    for _ in range(5):
        gc.collect()
        start, count = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.1:
            await work(value)
            count += 1
        rounds.append(spent / count)
    return min(rounds)


async def peak_bytes(work, value):
    """Python's own allocations: protobuf's and RE2's are not traced."""
    tracemalloc.start()
    await work(value)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def results_per_second(count=20_000):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.jsonl")
        path.write_text((make_result().model_dump_json() + "\n") * count)
        start = time.process_time()
        assert sum(isinstance(m, Result) for _, m in read_messages(str(path), Result)) == count
        return count / (time.process_time() - start)


async def main():
    cases = {
        "native record": (read, native),
        "flat log": (read, flat),
        "stream of 300 chunks": (read, stream),
        "OTLP, 500 spans": (read, lambda size: many_spans(500 * size, padding=WORDS * 20)),
        "10 runs of 7 spans": (join, runs),
        "redacting prose": (mask, lambda size: WORDS * 35 * size + "someone@example.com"),
        "redacting hostile text": (mask, lambda size: ("a." * 400 + "@ " + "4444 " * 240) * size),
    }
    print(f"{'':24}{'bytes':>10}{'CPU, µs':>10}{'CPU at 10x':>12}{'memory at 10x':>15}")
    worst = 0.0
    for name, (work, make) in cases.items():
        usual, large = make(1), make(10)
        seconds = await cpu_seconds(work, usual)
        slower = await cpu_seconds(work, large) / seconds
        bigger = await peak_bytes(work, large) / await peak_bytes(work, usual)
        worst = max(worst, slower, bigger)
        print(f"{name:24}{len(usual):>10,}{seconds * 1e6:>10,.0f}{slower:>11.1f}x{bigger:>14.1f}x")
    print(f"A file of Results: {results_per_second():,.0f} lines per second of CPU")
    spans_per_second = 70 / await cpu_seconds(join, runs(1))
    print(f"Spans read and joined into runs: {spans_per_second:,.0f} per second of CPU")
    return worst > LINEAR or spans_per_second < MIN_SPANS_PER_SECOND


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
