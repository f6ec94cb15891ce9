"""Makes a Call of each model call among a message's spans, which is what `unit: call` judges."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from monitor.errors import RecordError
from monitor.intake.calls import (
    Item,
    Labels,
    Prompt,
    add_labels,
    add_prompt,
    add_source,
    calls_among,
    leading_call,
    skip,
)
from monitor.intake.conventions import KNOWN
from monitor.intake.skips import SkipReason
from monitor.intake.spans import Span, SpanKind
from monitor.intake.tracing import contents
from monitor.intake.tracing.labels import (
    UNKNOWN,
    app_of,
    kind_of,
    metadata_of,
    model_of,
    session_of,
    span_tags,
    user_of,
)
from monitor.intake.values import first, label

MAX_PASSAGES = 200
"""For one record, the latest of its trace: a long agent run would otherwise grow quadratically."""


@dataclass
class _TraceFacts:
    """Holds what any span of a trace may say for all of its calls."""

    passages: list[tuple[int, str]] = field(default_factory=list)
    """Each with the time at which its retrieval began, in that order."""
    labels: Labels = field(default_factory=Labels)

    def add(self, span: Span) -> None:
        self.passages += [(span.start, found) for found in contents.retrieved(span, span.kind)]
        self.labels.session_id = self.labels.session_id or session_of(span, {})
        self.labels.user_id = self.labels.user_id or user_of(span, metadata_of(span))

    def context_of(self, span: Span) -> list[str]:
        # What was retrieved after a call, as after a query rewrite, was not its context.
        end = bisect_right(self.passages, span.end, key=lambda entry: entry[0])
        latest = self.passages[max(0, end - MAX_PASSAGES) : end]
        return list(dict.fromkeys(passage for _, passage in latest))


def calls_in(spans: list[Span]) -> list[Item]:
    """Read each model call, with what its trace had retrieved by then."""
    traces: dict[str, _TraceFacts] = defaultdict(_TraceFacts)
    for span in sorted(spans, key=lambda span: span.start):
        span.kind = kind_of(span)
        if span.trace_id:
            traces[span.trace_id].add(span)
    found: list[Item] = []
    seen: set[str] = set()
    for span, items in _without_repeats([(span, _read_span(span)) for span in spans]):
        if leading_call(items):
            identifier = f"{span.span_id}:{span.start}" if span.span_id in seen else span.span_id
            if span.span_id:
                seen.add(span.span_id)
            facts = traces[span.trace_id]
            add_labels(items, Labels(id=identifier, timestamp=span.start or None), overrule=True)
            add_labels(items, facts.labels)
            add_prompt(items, Prompt(context=facts.context_of(span)))
        found += items
    return found


def _without_repeats(readings: list[tuple[Span, list[Item]]]) -> list[tuple[Span, list[Item]]]:
    """Skip each span that only repeats a model call, as an agent's or a wrapper's span does."""
    outputs: dict[tuple[str, str], str] = {}
    for span, items in readings:
        call = leading_call(items)
        if call and span.kind == SpanKind.MODEL:
            outputs[span.trace_id, span.span_id] = call.reply.output
    in_trace = {(trace_id, output) for (trace_id, _), output in outputs.items()}
    kept = []
    for span, items in readings:
        call = leading_call(items)
        if call:
            output = call.reply.output
            if span.kind == SpanKind.AGENT and (span.trace_id, output) in in_trace:
                items = skip(SkipReason.NOT_A_MODEL_CALL)
            elif span.parent_id and outputs.get((span.trace_id, span.parent_id)) == output:
                items = skip(SkipReason.REPEAT)
        kept.append((span, items))
    return kept


def _read_span(span: Span) -> list[Item]:
    if span.kind == SpanKind.EMBEDDING:
        return skip(SkipReason.EMBEDDING)
    if span.kind != SpanKind.MODEL and not _stands_for_a_call(span):
        return skip(SkipReason.NOT_A_MODEL_CALL)
    contents.with_event_content(span)
    if span.failed or "error.type" in span.attributes:
        return skip(SkipReason.FAILED_CALL)
    cut = contents.cut_off(span)
    if cut:
        advice = f"A span's {cut} is cut off. Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
        return [RecordError("invalid_json", advice)]
    prompt = contents.asked(span)
    items = contents.replies(span)
    if span.kind == SpanKind.AGENT:
        items = items[-1:] or skip(SkipReason.NOT_A_MODEL_CALL)
    elif all(call.reply.is_empty for call in calls_among(items)):
        reason = contents.why_no_reply(span, prompt)
        if not items or reason == SkipReason.CONTENT_CAPTURE_OFF:
            items = skip(reason)
    answered_by = label(first(span.attributes, *KNOWN.answering_model))
    if answered_by and answered_by != UNKNOWN:
        add_labels(items, Labels(model=answered_by), overrule=True)
    add_labels(items, _labels_of(span))
    add_source(items, span.as_logged())
    return add_prompt(items, prompt) if prompt else items


def _labels_of(span: Span) -> Labels:
    metadata = metadata_of(span)
    return Labels(
        app=app_of(span),
        model=model_of(span),
        session_id=session_of(span, {}),
        user_id=user_of(span, metadata),
        trace_id=span.trace_id,
        span_id=span.span_id,
        span_name=span.name,
        tags=span_tags(span, metadata),
    )


def _stands_for_a_call(span: Span) -> bool:
    """Detect an agent's span that holds a reply. Many spans that say AGENT are only plumbing."""
    return span.kind == SpanKind.AGENT and bool(first(span.attributes, *KNOWN.call_marks))
