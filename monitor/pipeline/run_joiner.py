"""Joins spans into runs across messages and partitions, until each has ended.

Open runs live only in memory. Their messages stay uncommitted until they are finished, so after a
crash they are rebuilt from Kafka, and no unredacted text is written anywhere.

Time is the topic's own. Each partition has a clock, which follows its messages' timestamps, and
the wall clock once it has none left to read. The slowest clock decides which runs have ended, so
a backlog gives the same runs as live traffic.
"""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.common.gather import ItemGroup
from monitor.errors import RecordError
from monitor.intake.runs.assemble import assemble_run
from monitor.intake.runs.gathering import RunGatherer
from monitor.intake.runs.steps import Step
from monitor.kafka.plain_message import PlainMessage
from monitor.kafka.reader import KafkaMessage
from monitor.messages import Record
from monitor.pipeline.inputs import as_record_error, ready_to_publish
from monitor.pipeline.lane import Lane

_FAR_AHEAD_SECONDS = 5  # More than idle partitions' clocks trail the wall clock by.


class Place(NamedTuple):
    lane: Lane
    offset: int


@dataclass(slots=True)
class Run:
    trace_id: str
    timestamp: int
    """The broker's, of its first message."""
    held: list[Place] = field(default_factory=list)
    """Each message with a span of it."""
    has_root: bool = False

    @property
    def last_message(self) -> PlainMessage:
        """Where its Result or its dead letter says that it came from."""
        lane, offset = self.held[-1]
        return PlainMessage(lane.partition.topic, lane.partition.number, offset, self.timestamp)

    @property
    def places(self) -> list[str]:
        return [f"{lane.partition.topic}:{lane.partition.number}:{at}" for lane, at in self.held]


class EndedRun(NamedTuple):
    run: Run
    outcome: Record | RecordError
    """Its Record, or why it has none."""
    size: int


class RunJoiner:
    def __init__(self, idle_seconds: float) -> None:
        self._lanes: list[Lane] = []
        self._gatherer = RunGatherer(idle_seconds)
        self._open: dict[str, Run] = {}
        self._being_judged: set[str] = set()

    @property
    def open_runs(self) -> int:
        return len(self._open)

    @contextmanager
    def reading(self, lane: Lane) -> Iterator[Lane]:
        """Own a lane. Afterwards its open runs are dropped, for the next owner to rebuild."""
        self._lanes.append(lane)
        try:
            yield lane
        finally:
            self._drop(lane)

    async def wait_until_loaded(self) -> None:
        """Wait for every lane's closed runs, since a trace may have spans in any of them."""
        for lane in list(self._lanes):
            await lane.closed.loaded.wait()

    def add(self, lane: Lane, message: KafkaMessage, steps: list[Step]) -> int:
        """Add a message's steps to their runs, and return how many came after their run's end."""
        here = Place(lane, message.offset)
        late = 0
        for step in steps:
            if step.trace_id not in self._open:
                if self._is_closed(step.trace_id):
                    late += 1
                    continue
                self._open[step.trace_id] = Run(step.trace_id, message.timestamp)
            run = self._open[step.trace_id]
            run.has_root |= step.is_root
            if not run.held or run.held[-1] != here:
                run.held.append(here)
                lane.partition.offsets.hold(message.offset)
            self._gatherer.add_step(step, lane.clock)
        return late

    def is_far_ahead(self, lane: Lane) -> bool:
        """Say whether it should wait for the others, whose backlog keeps its runs from ending."""
        filling_up = self._gatherer.size > self._gatherer.limits.max_bytes / 2
        return filling_up and lane.clock > self._now() + _FAR_AHEAD_SECONDS

    def has_ended_run(self) -> bool:
        if not self._open:
            return False
        return self._is_at_end() or self._gatherer.next_due(self._now()) is not None

    def take_ended(self) -> EndedRun | None:
        """Close a run that has ended, if there is one."""
        if self._is_at_end():
            group = next(self._gatherer.pop_all(), None)
        else:
            group = self._gatherer.pop_due(self._now())
        return self._close(group) if group else None

    async def finish(self, run: Run, *, remember: bool = True) -> None:
        """Let the run's messages be committed, once a restart would know that it is closed."""
        if remember:
            last_offsets = dict(run.held)
            await asyncio.gather(
                *(lane.closed.add(run.trace_id, offset) for lane, offset in last_offsets.items())
            )
        self._being_judged.discard(run.trace_id)
        for lane, offset in run.held:
            lane.partition.offsets.release(offset)

    def _drop(self, lane: Lane) -> None:
        self._lanes.remove(lane)
        for run in list(self._open.values()):
            run.held = [place for place in run.held if place.lane is not lane]
            if not run.held:
                del self._open[run.trace_id]
                self._gatherer.discard(run.trace_id)
        if not self._lanes:
            self._being_judged.clear()

    def _now(self) -> float:
        return min(lane.clock for lane in self._lanes)

    def _is_at_end(self) -> bool:
        return self._now() == math.inf

    def _is_closed(self, trace_id: str) -> bool:
        if trace_id in self._being_judged:
            return True
        return any(trace_id in lane.closed for lane in self._lanes)

    def _close(self, group: ItemGroup[Step]) -> EndedRun:
        run = self._open.pop(group.key)
        try:
            record = assemble_run(group.items, incomplete=group.cut_short)
        except Exception as error:
            return EndedRun(run, as_record_error(error), group.size)
        self._being_judged.add(run.trace_id)
        return EndedRun(run, ready_to_publish(record, run.last_message), group.size)
