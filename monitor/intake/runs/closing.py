"""Closes a request: tells a second request under one trace id from the late spans of the first.

What was closed before is known only by marks, which are short enough to be stored.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum, auto

from monitor.errors import Skipped
from monitor.intake.runs.assemble import assemble_run
from monitor.intake.runs.habits import Habits
from monitor.intake.runs.requests import ANSWERING, Request, tops_of
from monitor.intake.runs.steps import Step
from monitor.intake.skips import SkipReason
from monitor.intake.spans import SpanKind
from monitor.messages import Record, stable_id

IsMarked = Callable[[str], bool]


class _First(StrEnum):
    """Says how a trace's first run was closed. The trace's bare id marks it as closed for good."""

    ROOTED = auto()
    ROOTLESS = auto()
    SKIPPED = auto()
    """It had no answer yet, so what comes next lacks its steps."""


@dataclass(slots=True)
class Closing:
    steps: list[Step]
    incomplete: bool
    marks: list[str] = field(default_factory=list)
    """What to remember once it has a Result or a dead letter."""
    suffix: str = ""
    """It tells the run's id from that of the trace's first run."""

    def assemble(self) -> Record:
        record = assemble_run(self.steps, self.incomplete)
        if self.suffix:
            return record.model_copy(update={"id": f"{record.id}:{self.suffix}"})
        return record

    def marks_after(self, skip: Skipped) -> list[str]:
        """Forget a skipped run, so that a model call which comes later still makes one."""
        step = self.steps[-1]
        is_unfinished = skip.reason == SkipReason.INCOMPLETE_RUN and not step.turn
        return [_mark(step.trace_id, _First.SKIPPED)] if is_unfinished else []


def is_late(step: Step, is_marked: IsMarked, habits: Habits) -> bool:
    """Say whether a step belongs to a closed run, where that shows without its neighbours."""
    if not _has_had_a_run(step.trace_id, is_marked):
        return False
    return habits.is_of_closed_run(step) or _is_of_marked_span(step, is_marked)


def closing_of(request: Request, is_marked: IsMarked) -> Closing | None:
    """Return the run that a request makes, or None if it only adds to one that is closed."""
    if request.is_session:
        return _in_session(request, is_marked)
    trace_id = request.trace_id
    if is_marked(trace_id):
        return None
    incomplete = request.incomplete or is_marked(_mark(trace_id, _First.SKIPPED))
    if _has_had_a_run(trace_id, is_marked):
        return _after_the_first(request, is_marked)
    if request.is_cut and request.incomplete:
        return Closing(request.steps, incomplete, [trace_id])
    steps = request.steps
    first = _First.ROOTED if request.is_rooted else _First.ROOTLESS
    return Closing(steps, incomplete, [_mark(trace_id, first), *_span_marks(request, steps)])


def _in_session(request: Request, is_marked: IsMarked) -> Closing | None:
    marks = [_mark("turn", request.head.span_id)] if request.head else []
    if any(map(is_marked, marks)):
        return None
    return Closing(request.steps, request.incomplete, marks)


def _after_the_first(request: Request, is_marked: IsMarked) -> Closing | None:
    head = request.head
    was_rooted = is_marked(_mark(request.trace_id, _First.ROOTED))
    if (was_rooted and not request.is_rooted) or (head and _is_of_marked_span(head, is_marked)):
        return None
    steps = _new_steps(request, is_marked)
    # A root after a run that had none is that run's own, and so are bare calls.
    is_continued = not was_rooted and (request.is_rooted or head is None)
    wanted = (SpanKind.MODEL,) if is_continued else ANSWERING
    answering = [step.span_id for step in steps if step.kind in wanted]
    if not answering:
        return None
    return Closing(
        steps,
        request.incomplete or is_continued,
        _span_marks(request, steps),
        suffix=stable_id(head.span_id if head else min(answering))[:12],
    )


def _new_steps(request: Request, is_marked: IsMarked) -> list[Step]:
    """Leave out the steps of earlier runs, which are read again after a crash."""
    steps = request.steps
    head = request.head
    top_of = tops_of(steps)
    old_tops = {
        step.span_id
        for step in steps
        if top_of[step.span_id] == step.span_id
        and (_is_of_marked_span(step, is_marked) or (head and 0 < step.end < head.start))
    }
    return [
        step
        for step in steps
        if top_of[step.span_id] not in old_tops
        and not is_marked(_mark(step.trace_id, step.span_id))
    ]


def _span_marks(request: Request, steps: list[Step]) -> list[str]:
    """Mark the spans that would make a run again if they were read again."""
    if request.is_rooted:
        ids = {step.span_id for step in steps if step.is_root}
    else:
        ids = {step.span_id for step in steps if step.is_entry or step.kind in ANSWERING}
    return [_mark(request.trace_id, span_id) for span_id in sorted(ids)]


def _has_had_a_run(trace_id: str, is_marked: IsMarked) -> bool:
    return is_marked(_mark(trace_id, _First.ROOTED)) or is_marked(_mark(trace_id, _First.ROOTLESS))


def _is_of_marked_span(step: Step, is_marked: IsMarked) -> bool:
    ids = (step.span_id, step.parent_id) if step.parent_id else (step.span_id,)
    return any(is_marked(_mark(step.trace_id, span_id)) for span_id in ids)


def _mark(trace_id: str, what: str) -> str:
    return f"{trace_id}/{what}"
