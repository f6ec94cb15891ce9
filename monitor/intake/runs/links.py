"""Finds the trace of a row or a turn that names only its parent, or not even that."""

from typing import NamedTuple

from cachetools import LRUCache

from monitor.intake.spans import Span, SpanKind, TurnKind

_REMEMBERED = 20_000
_LONGEST_ID = 200
_MAX_DEPTH = 30


class _Link(NamedTuple):
    trace_id: str
    parent_id: str


class _Started(NamedTuple):
    span_id: str
    kind: SpanKind
    name: int


class Links:
    def __init__(self) -> None:
        self._links: LRUCache[int, _Link] = LRUCache(_REMEMBERED)
        self._started: LRUCache[int, list[_Started]] = LRUCache(_REMEMBERED)
        self._announced = ""

    def complete(self, spans: list[Span], place: str) -> list[Span]:
        """Fill in the missing ids, and leave out the lines that only join others."""
        for span in spans:
            if span.nested_under:
                self._nest(span, place)
            if span.turn == TurnKind.HEADER:
                self._announced = span.span_id
            elif span.is_linked:
                self._link(span)
            elif span.turn and not span.span_id:
                span.span_id = place
        return [span for span in spans if span.turn not in (TurnKind.HEADER, TurnKind.ASIDE)]

    def _nest(self, span: Span, place: str) -> None:
        """Put a start inside the step that is open, and give an end the id of its start."""
        key = hash(span.nested_under)
        stack = self._started.pop(key, [])
        span.span_id = place
        if span.ended:
            same = [depth for depth, one in enumerate(stack) if one.kind == span.kind]
            if same:
                span.span_id = stack[same[-1]].span_id
                del stack[same[-1] :]
        else:
            started = _Started(place, span.kind, hash(span.name))
            stack = _still_open(stack, started)
            span.parent_id = stack[-1].span_id if stack else ""
            stack.append(started)
        if stack:
            self._started[key] = stack[-_MAX_DEPTH:]

    def _link(self, span: Span) -> None:
        own = self._links.get(hash(span.span_id))
        if own and span.is_part and not span.parent_id:  # An end need not repeat its parent.
            span.parent_id = own.parent_id
        if span.parent_id:
            parent = self._links.get(hash(span.parent_id))
            span.trace_id = parent.trace_id if parent else span.parent_id
        elif span.turn and self._announced:
            span.trace_id = self._announced
            self._announced = ""
        else:
            span.trace_id = span.span_id
        if max(len(span.trace_id), len(span.parent_id)) <= _LONGEST_ID:
            self._links[hash(span.span_id)] = _Link(span.trace_id, span.parent_id)
        if span.turn:
            span.labels.session_id = span.trace_id
        elif span.kind == SpanKind.CHAIN and not span.parent_id:
            span.kind = SpanKind.TRACE


def _still_open(stack: list[_Started], started: _Started) -> list[_Started]:
    """Drop the steps whose end was never logged, so that they don't swallow the next request."""
    if stack and (stack[0].kind, stack[0].name) == (started.kind, started.name):
        return []
    return [one for one in stack if one.kind != SpanKind.MODEL]
