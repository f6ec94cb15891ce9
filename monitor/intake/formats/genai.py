"""Finds the spans of OpenTelemetry data, and makes a record of each model call among them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from monitor.errors import RecordError
from monitor.intake.formats import contents, feedback
from monitor.intake.formats.exports import exported_spans
from monitor.intake.formats.labels import (
    app_of,
    kind_of,
    metadata_of,
    model_of,
    session_of,
    span_tags,
    user_of,
)
from monitor.intake.formats.otlp import spans_in
from monitor.intake.formats.parsed import Item, ParsedLog, Read, Traced, filled, skip
from monitor.intake.formats.spans import Span
from monitor.intake.values import Fields, as_object, first, label

MAX_PASSAGES = 200
"""For one record, the latest of its trace: a long agent run would otherwise grow quadratically."""


def trace(fields: Fields, read_inner: Read) -> Traced | None:
    """Find the spans of an OTLP request, or of an export that has no such envelope."""
    logs = None
    if "resourceLogs" in fields or "resource_logs" in fields:
        logs = _read_logs(spans_in(fields, "Logs"), read_inner)
    if "resourceSpans" in fields or "resource_spans" in fields or _is_tempo(fields):
        spans = list(spans_in(fields, "Spans"))
        logs = logs or Traced("", [])
        thumbs = feedback.in_telemetry(spans)
        return Traced("OTLP traces", spans + logs.spans, others=thumbs + logs.others)
    if logs:
        return logs
    return Traced("OTLP metrics", []) if "resourceMetrics" in fields else exported_spans(fields)


def read(fields: Fields, read_inner: Read) -> ParsedLog | None:
    if (found := trace(fields, read_inner)) is None:
        return None
    return ParsedLog(found.format, calls_in(found.spans) + found.others or skip("not_a_model_call"))


def _is_tempo(fields: Fields) -> bool:
    batches = fields.get("batches")
    return isinstance(batches, list) and bool(batches) and "resource" in as_object(batches[0])


def _read_logs(logs: Iterable[Span], read_inner: Read) -> Traced:
    """Join a call's events, one per message, into one span. Other logs may hold a record."""
    found = Traced("OTLP logs", [])
    open_calls: dict[tuple[str, str], Span] = {}
    for log in logs:
        if event := contents.MESSAGE_EVENT.fullmatch(log.name):
            key = (log.trace_id, log.span_id)
            call = open_calls.get(key)
            if call is None or (event[1] and call.events[-1][0] == "gen_ai.choice"):
                call = replace(log, name="", events=[], attributes={}, ended=False)
                found.spans.append(call)
                open_calls[key] = call
            call.attributes.update({"gen_ai.operation.name": "chat", **log.attributes})
            call.events.append((log.name, as_object(log.body)))
        elif thumbs := feedback.in_telemetry([log]):
            found.others += thumbs
        elif kind_of(log) or log.name.startswith("gen_ai."):
            attributes = as_object(log.body) | log.attributes
            found.spans.append(replace(log, name="", attributes=attributes, ended=False))
        else:
            found.others += _application_log(log, read_inner, found)
    return found


def _application_log(log: Span, read_inner: Read, traced: Traced) -> list[Item]:
    """Read the records in a log line. Spans in it, as a console exporter's, go into `traced`."""
    try:
        found = read_inner(log.body) or read_inner(log.attributes)
    except RecordError as problem:
        return [problem]
    if found is None:
        return skip("not_a_model_call")
    traced.spans += [span for inner in found.traces for span in inner.spans]
    return filled(found.items, app=app_of(log), timestamp=log.start or None, trace_id=log.trace_id)


def calls_in(spans: list[Span]) -> list[Item]:
    """Make a record of each model call, with what its trace had retrieved by then."""
    retrieved: dict[str, list[tuple[int, str]]] = defaultdict(list)
    sessions: dict[str, str | None] = {}
    users: dict[str, str | None] = {}
    for span in sorted(spans, key=lambda span: span.start):
        span.kind = kind_of(span)
        if key := span.trace_id:
            retrieved[key] += [(span.start, found) for found in contents.retrieved(span, span.kind)]
            sessions[key] = sessions.get(key) or session_of(span, {})
            users[key] = users.get(key) or user_of(span, metadata_of(span))
    found: list[Item] = []
    seen: set[str] = set()
    for span, items in _without_repeats([(span, _read_span(span)) for span in spans]):
        if isinstance(items[0], dict):
            # What was retrieved after a call, as after a query rewrite, was not its context.
            earlier = retrieved[span.trace_id]
            end = bisect_right(earlier, span.end, key=lambda entry: entry[0])
            context = dict.fromkeys(entry[1] for entry in earlier[max(0, end - MAX_PASSAGES) : end])
            identifier = f"{span.span_id}:{span.start}" if span.span_id in seen else span.span_id
            seen.update(filter(None, [span.span_id]))
            filled(items, overrule=True, id=identifier, timestamp=span.start or None)
            filled(items, context=list(context), session_id=sessions.get(span.trace_id))
            filled(items, user_id=users.get(span.trace_id))
        found += items
    return found


def _without_repeats(readings: list[tuple[Span, list[Item]]]) -> list[tuple[Span, list[Item]]]:
    """Skip each span that only repeats a model call, as an agent's or a wrapper's span does."""
    said = {
        (span.trace_id, span.span_id): items[0]["output"]
        for span, items in readings
        if isinstance(items[0], dict) and span.kind == "model"
    }
    in_trace = {(trace_id, output) for (trace_id, _), output in said.items()}
    kept = []
    for span, items in readings:
        output = items[0]["output"] if isinstance(items[0], dict) else None
        if output is not None and span.kind == "agent" and (span.trace_id, output) in in_trace:
            items = skip("not_a_model_call")
        elif output is not None and span.parent_id:
            items = skip("repeat") if said.get((span.trace_id, span.parent_id)) == output else items
        kept.append((span, items))
    return kept


def _read_span(span: Span) -> list[Item]:
    if span.kind != "model" and not _stands_for_a_call(span):
        return skip("embedding" if span.kind == "embedding" else "not_a_model_call")
    attributes = contents.with_event_content(span).attributes
    if span.failed or "error.type" in attributes:
        return skip("failed_call")
    if cut := contents.cut_off(span):
        advice = f"A span's {cut} is cut off. Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
        return [RecordError("invalid_json", advice)]
    request = contents.asked(span)
    items = contents.replies(span)
    if span.kind == "agent":
        items = items[-1:] or skip("not_a_model_call")
    elif not any(isinstance(item, dict) and first(item, "output", "tool_calls") for item in items):
        reason = contents.why_no_reply(span, request)
        items = items if items and reason != "content_capture_off" else skip(reason)
    answered_by = label(attributes.get("gen_ai.response.model"))
    # OpenLLMetry writes "unknown" where it has no name.
    filled(items, overrule=True, model=None if answered_by == "unknown" else answered_by)
    metadata = metadata_of(span)
    filled(
        items,
        app=app_of(span),
        model=model_of(span),
        session_id=session_of(span, {}),
        user_id=user_of(span, metadata),
        trace_id=span.trace_id,
        span_id=span.span_id,
        span_name=span.name,
        tags=span_tags(span, metadata),
        logged=span.as_logged(),
    )
    return filled(items, **request)


def _stands_for_a_call(span: Span) -> bool:
    """Detect an agent's span that holds a reply. Many spans that say AGENT are only plumbing."""
    marks = ("gen_ai.operation.name", "llm.model_name", "llm.output_messages.0.message.role")
    return span.kind == "agent" and bool(first(span.attributes, *marks))
