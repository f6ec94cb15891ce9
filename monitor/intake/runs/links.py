"""Finds the trace of a row or a turn that names only its parent."""

from cachetools import LRUCache

from monitor.intake.spans import Span, TurnKind

_REMEMBERED = 20_000


class Links:
    def __init__(self) -> None:
        self._traces: LRUCache[str, str] = LRUCache(_REMEMBERED)
        self._announced = ""

    def complete(self, spans: list[Span], place: str) -> list[Span]:
        """Fill in the missing ids, and leave out the lines that only join others."""
        for span in spans:
            if span.turn == TurnKind.HEADER:
                self._announced = span.span_id
            elif span.is_linked:
                self._link(span)
            elif span.turn and not span.span_id:
                span.span_id = place
        return [span for span in spans if span.turn not in (TurnKind.HEADER, TurnKind.ASIDE)]

    def _link(self, span: Span) -> None:
        if span.parent_id:
            span.trace_id = self._traces.get(span.parent_id, span.parent_id)
        elif span.turn and self._announced:
            span.trace_id = self._announced
            self._announced = ""
        else:
            span.trace_id = span.span_id
        self._traces[span.span_id] = span.trace_id
        if span.turn:
            span.labels.session_id = span.trace_id
