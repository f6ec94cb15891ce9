"""Learns what each app's runs usually hold, and which of their spans come late.

A run that lacks a usual part is worth waiting for. Learning from late spans alone would not do:
when an exporter slows down, many runs have been closed before the first late span shows it.
"""

import zlib
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from cachetools import FIFOCache, LRUCache

from monitor.intake.runs.steps import Step
from monitor.intake.spans import SpanKind

_COUNTED = (SpanKind.MODEL, SpanKind.RETRIEVER, SpanKind.TOOL, SpanKind.AGENT)
_MOST_OF_A_KIND = 20
_USUAL_SHARE = 0.5
_RUNS_TO_KNOW = 10
_RUNS_AVERAGED = 100
_RUNS_REMEMBERED = 300  # A part that came late is expected for this many more runs.
_LOSSES_TO_DOUBT = 3
_APPS = 1000
_CLOSED_REMEMBERED = 10_000
_IDS_REMEMBERED = 100


class Part(NamedTuple):
    """One thing that a run may hold, such as its second model call."""

    name: str
    number: int = 1


OUTERMOST = Part("outermost span")
EVERY_PARENT = Part("every parent")
Parts = frozenset[Part]


def parts_of(steps: list[Step]) -> Parts:
    kinds = list({step.span_id: step.kind for step in steps if step.kind}.values())
    ids = {step.span_id for step in steps}
    tops = [step for step in steps if step.parent_id not in ids or not step.parent_id]
    return _parts(
        any(step.is_root or step.is_entry for step in tops),
        not any(step.parent_id and not step.is_entry for step in tops),
        *(min(kinds.count(kind), _MOST_OF_A_KIND) for kind in _COUNTED),
    )


@lru_cache(maxsize=1000)
def _parts(has_outermost: bool, has_every_parent: bool, *counts: int) -> Parts:
    parts = [
        Part(kind, number + 1)
        for kind, count in zip(_COUNTED, counts, strict=True)
        for number in range(count)
    ]
    if has_outermost:
        parts.append(OUTERMOST)
    if has_every_parent:
        parts.append(EVERY_PARENT)
    return frozenset(parts)


@dataclass
class AppHabits:
    _runs: int = 0
    _shares: dict[Part, float] = field(default_factory=dict)
    _late: dict[Part, int] = field(default_factory=dict)
    """The count of runs when each part last came late."""
    _lost: dict[Part, deque[int]] = field(
        default_factory=lambda: defaultdict(partial(deque, maxlen=_LOSSES_TO_DOUBT))
    )
    """The same for the last times that it came later than a run may wait."""

    @property
    def are_known(self) -> bool:
        return self._runs >= _RUNS_TO_KNOW

    def learn(self, parts: Parts) -> None:
        self._runs += 1
        weight = 1 / min(self._runs, _RUNS_AVERAGED)
        for part in parts.union(self._shares):
            share = self._shares.get(part, 0)
            self._shares[part] = share + weight * ((part in parts) - share)

    def note_late(self, parts: Parts, *, is_lost: bool = False) -> None:
        for part in parts:
            self._late[part] = self._runs
            if is_lost:
                self._lost[part].append(self._runs)

    def missing_from(self, parts: Parts) -> Parts:
        """Name the parts that may still come."""
        usual = [part for part, share in self._shares.items() if share >= _USUAL_SHARE]
        late = [part for part, run in self._late.items() if self._is_recent(run)]
        return frozenset(usual + late) - parts

    def may_have_lost(self, parts: Parts) -> bool:
        """Say whether a run lacks a part that keeps coming later than a run may wait."""
        return any(
            part not in parts and len(runs) == _LOSSES_TO_DOUBT and self._is_recent(runs[0])
            for part, runs in self._lost.items()
        )

    def _is_recent(self, run: int) -> bool:
        return self._runs - run < _RUNS_REMEMBERED


class _Closed(NamedTuple):
    habits: AppHabits
    parts: Parts
    ids: bytes
    """A checksum of each span's id."""
    last_at: float


class Habits:
    def __init__(self, longest_wait: float) -> None:
        self._longest_wait = longest_wait
        self._apps: LRUCache[int, AppHabits] = LRUCache(_APPS)
        self._closed: FIFOCache[int, _Closed] = FIFOCache(_CLOSED_REMEMBERED)

    def of(self, app: str) -> AppHabits:
        key = hash(app)
        if key not in self._apps:
            self._apps[key] = AppHabits()
        return self._apps[key]

    def note_closed(
        self, habits: AppHabits, steps: list[Step], parts: Parts, last_at: float
    ) -> None:
        habits.learn(parts)
        ids = b"".join(_checksum(step.span_id) for step in steps[-_IDS_REMEMBERED:])
        self._closed[hash(steps[-1].trace_id)] = _Closed(habits, parts, ids, last_at)

    def is_of_closed_run(self, step: Step) -> bool:
        """Say whether a recent run held this span, or its parent."""
        closed = self._closed.get(hash(step.trace_id))
        return closed is not None and (
            _holds(closed, step.span_id) or bool(step.parent_id and _holds(closed, step.parent_id))
        )

    def note_late(self, step: Step, at: float) -> None:
        """Learn from a span that came after its run was closed, unless it is a repeat."""
        closed = self._closed.get(hash(step.trace_id))
        if closed is None or _holds(closed, step.span_id):
            return
        if step.is_root and OUTERMOST not in closed.parts:
            lacked = OUTERMOST
        elif step.kind in _COUNTED and not step.is_root:
            count = sum(part.name == step.kind for part in closed.parts)
            lacked = Part(step.kind, min(count + 1, _MOST_OF_A_KIND))
        else:
            return
        is_lost = at - closed.last_at > self._longest_wait
        closed.habits.note_late(frozenset([lacked]), is_lost=is_lost)


def _checksum(span_id: str) -> bytes:
    return zlib.crc32(span_id.encode(errors="replace")).to_bytes(4)


def _holds(closed: _Closed, span_id: str) -> bool:
    return _checksum(span_id) in closed.ids
