"""Joins spans into runs across messages and partitions, for the score role and for `replay`.

Open runs live only in memory. Their messages stay uncommitted until they are finished, so after a
crash they are rebuilt from Kafka, and no unredacted text is written anywhere.

Time is the topic's own. Each partition has a clock, which follows its messages' timestamps, and
the wall clock once it has none left to read. The slowest clock decides which runs have ended, so
a backlog gives the same runs as live traffic.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from monitor.common.gather import ItemGroup
from monitor.errors import RecordError, Skipped
from monitor.intake.runs.assemble import assemble_run
from monitor.intake.runs.gathering import RunGatherer
from monitor.intake.runs.steps import Step
from monitor.kafka.offsets import OffsetTracker
from monitor.kafka.plain_message import PlainMessage
from monitor.kafka.reader import KafkaMessage
from monitor.messages import Record
from monitor.pipeline.closed_runs import ClosedRuns, run_hash
from monitor.pipeline.inputs import as_record_error, ready_to_publish

_FAR_AHEAD_SECONDS = 5  # More than idle partitions' clocks trail the wall clock by.


@dataclass(eq=False)
class SpanPartition:
    """One partition that spans are read from."""

    topic: str
    number: int
    offsets: OffsetTracker
    closed: ClosedRuns
    clock: float = 0.0

    def advance(self, seconds: float) -> None:
        """Move the clock on, but never into the future, where a producer's may be."""
        self.clock = max(self.clock, min(seconds, time.time()))


@dataclass(slots=True)
class Run:
    trace_id: str
    timestamp: int
    """The broker's, of its first message."""
    held: list[tuple[SpanPartition, int]] = field(default_factory=list)
    """The partition and offset of each message with a span of it."""

    @property
    def last_message(self) -> PlainMessage:
        """Where its Result or its dead letter says that it came from."""
        partition, offset = self.held[-1]
        return PlainMessage(partition.topic, partition.number, offset, self.timestamp)

    @property
    def places(self) -> list[str]:
        return [f"{each.topic}:{each.number}:{offset}" for each, offset in self.held]


class RunJoiner:
    def __init__(self, idle_seconds: float) -> None:
        self._partitions: list[SpanPartition] = []
        self._gatherer = RunGatherer(idle_seconds)
        self._open: dict[str, Run] = {}
        self._being_judged: set[str] = set()

    def __len__(self) -> int:
        return len(self._open)

    @contextmanager
    def reading(
        self, topic: str, number: int, offsets: OffsetTracker, closed: ClosedRuns
    ) -> Iterator[SpanPartition]:
        """Own a partition. Afterwards its open runs are dropped, for the next owner to rebuild."""
        self._partitions.append(partition := SpanPartition(topic, number, offsets, closed))
        try:
            yield partition
        finally:
            self._drop(partition)

    async def wait_until_loaded(self) -> None:
        """Wait for every partition's closed runs, since a trace may have spans in any of them."""
        for partition in list(self._partitions):
            await partition.closed.loaded.wait()

    def add(self, partition: SpanPartition, message: KafkaMessage, steps: list[Step]) -> int:
        """Add a message's steps to their runs, and return how many came after their run's end."""
        here = (partition, message.offset)
        late = 0
        for step in steps:
            if (run := self._open.get(step.trace_id)) is None:
                if self._is_closed(step.trace_id):
                    late += 1
                    continue
                run = self._open[step.trace_id] = Run(step.trace_id, message.timestamp)
            if run.held[-1:] != [here]:
                run.held.append(here)
                partition.offsets.hold(message.offset)
            self._gatherer.add_step(step, partition.clock)
        return late

    def is_far_ahead(self, partition: SpanPartition) -> bool:
        """Say whether it should wait for the others, whose backlog keeps its runs from ending."""
        filling_up = self._gatherer.size > self._gatherer.limits.max_bytes / 2
        return filling_up and partition.clock > self._now() + _FAR_AHEAD_SECONDS

    def next_ended_size(self) -> int | None:
        """Return the bytes of the next run that has ended, or None if none has."""
        group = self._gatherer.next_due(self._now()) if self._open else None
        return group.size if group else None

    def take_ended(self) -> tuple[Run, Record | RecordError] | None:
        """Close a run that has ended, and return it with its Record or why it has none."""
        group = self._gatherer.pop_due(self._now())
        return self._close(group) if group else None

    def take_all(self) -> list[tuple[Run, Record | RecordError]]:
        """Close every run, because no more messages will come."""
        return [self._close(group) for group in self._gatherer.pop_all()]

    async def finish(self, run: Run, *, remember: bool = True) -> None:
        """Let the run's messages be committed, once a restart would know that it is closed."""
        if remember:
            digest = run_hash(run.trace_id)
            await asyncio.gather(
                *(each.closed.add(digest, at) for each, at in dict(run.held).items())
            )
        self._being_judged.discard(run.trace_id)
        for partition, offset in run.held:
            partition.offsets.release(offset)

    def _drop(self, partition: SpanPartition) -> None:
        self._partitions.remove(partition)
        for run in list(self._open.values()):
            run.held = [place for place in run.held if place[0] is not partition]
            if not run.held:
                self._gatherer.discard(self._open.pop(run.trace_id).trace_id)
        if not self._partitions:
            self._being_judged.clear()

    def _now(self) -> float:
        return min(partition.clock for partition in self._partitions)

    def _is_closed(self, trace_id: str) -> bool:
        digest = run_hash(trace_id)
        return trace_id in self._being_judged or any(digest in p.closed for p in self._partitions)

    def _close(self, group: ItemGroup[Step]) -> tuple[Run, Record | RecordError]:
        run = self._open.pop(group.key)
        try:
            record = assemble_run(group.items, incomplete=group.cut_short)
        except Skipped as skip:
            return run, skip
        except Exception as error:
            return run, as_record_error(error)
        self._being_judged.add(run.trace_id)
        return run, ready_to_publish(record, run.last_message)
