"""Finds a span's input and output where they are logged as its events."""

import re

from monitor.intake.conventions import KNOWN
from monitor.intake.conventions.openinference import INPUT, OUTPUT
from monitor.intake.spans import Span, SpanKind
from monitor.intake.tracing.labels import kind_of
from monitor.intake.tracing.whole import whole_input, whole_output
from monitor.intake.values import Fields, first

_EVENT_NAME = re.compile(r"(?i)(?:^|[._ -])(?:(input|prompt)|output|completion|answer)s?$")
_ANY_SIDE = ("content", "text", "message", "body", "value")
_INPUTS = ("input", "prompt", "question", "query", "messages", *_ANY_SIDE)
_OUTPUTS = ("output", "response", "completion", "answer", "result", *_ANY_SIDE)


def lift_texts(span: Span) -> None:
    """Give a span the attributes that its events stand for, unless it has its own."""
    found = _texts_in(span)
    for rule in KNOWN.event_rules:
        found |= rule(span)
    if not found:
        return
    span.attributes = found | span.attributes
    if found.keys() >= {INPUT, OUTPUT} and not (span.parent_id or kind_of(span)):
        span.kind = SpanKind.TRACE


def _texts_in(span: Span) -> Fields:
    found: Fields = {}
    for name, event in span.events:
        match = _EVENT_NAME.search(name[-20:])
        if match is None or name.startswith(KNOWN.event_prefixes):
            continue
        if match[1] and whole_input(span) is None:
            found.setdefault(INPUT, first(event, *_INPUTS, name))
        elif not match[1] and whole_output(span) is None:
            found[OUTPUT] = first(event, *_OUTPUTS, name)
    return {name: value for name, value in found.items() if value is not None}
