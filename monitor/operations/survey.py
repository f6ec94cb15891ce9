"""What `monitor check` learns from the newest messages of an input topic."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import timedelta

from monitor.common.clock import utc_now
from monitor.common.gather import ItemGroup
from monitor.errors import RecordError, Skipped
from monitor.intake.reader import Intake
from monitor.intake.runs.assemble import assemble_run
from monitor.intake.runs.gathering import RunGatherer
from monitor.intake.runs.steps import Step
from monitor.intake.traces import CallsPerTrace
from monitor.judging.scorer import Scorer
from monitor.kafka.bus import Bus
from monitor.kafka.reader import TopicReader, open_reader
from monitor.messages import Record
from monitor.pipeline.inputs import logged_at, read_message

_DAY = timedelta(days=1)
_TOO_BRIEF = timedelta(minutes=10)
_LACKS_SPANS = ("not_a_model_call", "incomplete_run")


@dataclass
class Survey:
    messages: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    """By the words of the error."""
    skips: Counter[str] = field(default_factory=Counter)
    run_skips: Counter[str] = field(default_factory=Counter)
    """Those of whole runs, until the end of the survey decides which of them join `skips`."""
    records: int = 0
    fields: Counter[str] = field(default_factory=Counter)
    scorable: int = 0
    example: Record | None = None
    judged: int = 0
    cost_usd: float | None = 0.0
    """Of the `judged` records, which are those that sampling picks."""
    outputs: Counter[str] = field(default_factory=Counter)
    """By app, the records that the random sample is drawn from."""
    chances: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By app, the sum of their probabilities."""
    calls: CallsPerTrace = field(default_factory=CallsPerTrace)
    messages_a_day: float | None = None
    """None when there is too little traffic to tell."""
    spread_traces: int = 0
    """Those with spans in more than one partition."""
    behind: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By app, the seconds from each record's timestamp to its message's."""


async def survey(bus: Bus, topic: str, intake: Intake, scorer: Scorer, sample: int) -> Survey:
    found = Survey()
    runs = RunGatherer(idle_seconds=math.inf)
    partitions: defaultdict[str, set[int]] = defaultdict(set)
    async with open_reader(bus, topic) as reader:
        ranges = {number: offsets for number, offsets in (await reader.ranges()).items() if offsets}
        each = -(-sample // max(1, len(ranges)))
        newest = {number: offsets[-each:] for number, offsets in ranges.items()}
        async for message in reader.read(newest):
            found.messages += 1
            try:
                reading = await read_message(intake, message)
            except RecordError as error:
                found.unreadable[str(error)] += 1
                continue
            found.formats[reading.format] += 1
            found.unreadable.update(map(str, reading.problems))
            found.skips.update(reading.skips)
            for record in reading.records:
                _note(found, record, scorer)
                if record.timestamp:
                    behind = logged_at(message) - record.timestamp
                    found.behind[record.app].append(behind.total_seconds())
            for step in reading.steps:
                partitions[step.trace_id].add(message.partition)
                runs.add_step(step, at=0)
            while full := runs.pop_due(now=0):
                _note_run(found, full, scorer)
        found.messages_a_day = await _messages_a_day(reader)
    for run in runs.pop_all():
        _note_run(found, run, scorer)
    if found.records and newest != ranges:
        # A root span is exported last, so the rest of its run may lie before the sample.
        for reason in _LACKS_SPANS:
            del found.run_skips[reason]
    found.skips += found.run_skips
    found.spread_traces = sum(len(numbers) > 1 for numbers in partitions.values())
    return found


def _note_run(found: Survey, run: ItemGroup[Step], scorer: Scorer) -> None:
    try:
        _note(found, assemble_run(run.items, run.cut_short), scorer)
    except Skipped as skip:
        if any(step.is_root for step in run.items):  # The others may be cut by the sample's edge.
            found.run_skips[skip.reason] += 1
    except RecordError as error:
        found.unreadable[str(error)] += 1


def _note(found: Survey, record: Record, scorer: Scorer) -> None:
    found.records += 1
    found.calls.add(record)
    found.fields.update(name for name, value in record if value)
    found.example = scorer.redactor.redact(record)
    if reason := scorer.skip_reason(record):
        found.skips[reason] += 1
        return
    found.scorable += 1
    if chance := scorer.chance_of(record):
        found.outputs[record.app] += 1
        found.chances[record.app] += chance
    try:
        cost = scorer.estimate_usd(record, record.timestamp or utc_now())
    except Skipped:
        return
    found.judged += 1
    found.cost_usd = None if cost is None or found.cost_usd is None else found.cost_usd + cost


async def _messages_a_day(reader: TopicReader) -> float | None:
    """Count the last day's messages, scaled up if the topic is younger than a day."""
    now = utc_now()
    ranges = await reader.ranges_since(now - _DAY)
    starts = [m.timestamp async for m in reader.read({n: s[:1] for n, s in ranges.items()})]
    age = timedelta(seconds=now.timestamp() - min(starts) / 1000) if starts else None
    return sum(map(len, ranges.values())) * (_DAY / age) if age and age > _TOO_BRIEF else None
