"""Joins the spans of a file into runs.

A file's spans may be in any order and it has no clock, so a run stays open until the file ends.
Only when the open runs fill their share of memory is the oldest one closed sooner.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from cachetools import LRUCache

from monitor.common.gather import ItemGroup
from monitor.errors import Skipped
from monitor.intake.runs.assemble import assemble_run
from monitor.intake.runs.gathering import RunGatherer
from monitor.intake.runs.steps import Step
from monitor.messages import Record

_CLOSED_REMEMBERED = 100_000
_QUIET_STEPS = 1000  # A run has ended if this many steps of others have followed its last.


class EndedRun(NamedTuple):
    line: int
    """Where the run's first span is."""
    format: str
    outcome: Record | Skipped


class OpenRuns:
    def __init__(self) -> None:
        self._gatherer = RunGatherer(math.inf)
        self._began: dict[str, tuple[int, str]] = {}
        self._closed: LRUCache[int, bool] = LRUCache(_CLOSED_REMEMBERED)
        self._count = 0

    def add(self, steps: list[Step], line: int, format: str) -> Iterator[EndedRun]:
        """Add one line's steps, and yield the runs that had to be closed for them."""
        for step in steps:
            if self._closed.get(hash(step.trace_id)):
                advice = "Its run was closed to save memory. Sort the file by trace id."
                yield EndedRun(line, format, Skipped("late_span", advice))
                continue
            self._count += 1
            self._began.setdefault(step.trace_id, (line, format))
            self._gatherer.add_step(step, at=self._count)
            while group := self._gatherer.next_due(-math.inf):
                has_root = group.ends_at != math.inf
                has_ended = has_root or self._count - group.last_at >= _QUIET_STEPS
                self._gatherer.discard(group.key)
                self._closed[hash(group.key)] = True
                yield self._ended(group, incomplete=group.cut_short or not has_ended)

    def finish(self) -> Iterator[EndedRun]:
        """Yield the runs that are open at the end of the file, in the order in which they began."""
        for group in self._gatherer.pop_all():
            yield self._ended(group, incomplete=False)

    def _ended(self, group: ItemGroup[Step], *, incomplete: bool) -> EndedRun:
        line, format = self._began.pop(group.key)
        try:
            return EndedRun(line, format, assemble_run(group.items, incomplete))
        except Skipped as skipped:
            return EndedRun(line, format, skipped)
