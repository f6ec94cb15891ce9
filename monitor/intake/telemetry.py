"""Sorts what an OTLP request holds into spans, feedback and an application's own logs."""

from collections.abc import Iterable
from dataclasses import replace

from monitor.errors import RecordError
from monitor.intake.calls import Item, Labels, add_labels, skip
from monitor.intake.containers import otlp
from monitor.intake.conventions import KNOWN, genai
from monitor.intake.logs import feedback
from monitor.intake.parsed import Read, Traced
from monitor.intake.skips import SkipReason
from monitor.intake.spans import Span
from monitor.intake.tracing.labels import app_of, kind_of
from monitor.intake.values import Fields, as_object


def trace(fields: Fields, read_inner: Read) -> Traced | None:
    """Find the spans of an OTLP request."""
    if "scopeSpans" in fields:  # One resource's part of a request, as some exporters write it.
        fields = {"resourceSpans": [fields]}
    logs = None
    if otlp.has_logs(fields):
        logs = _read_logs(otlp.spans_in(fields, "Logs"), read_inner)
    if otlp.has_spans(fields):
        spans = list(otlp.spans_in(fields, "Spans"))
        logs = logs or Traced("", [])
        thumbs = feedback.in_telemetry(spans)
        return Traced("OTLP traces", spans + logs.spans, others=thumbs + logs.others)
    if logs:
        return logs
    return Traced("OTLP metrics", []) if "resourceMetrics" in fields else None


def _read_logs(logs: Iterable[Span], read_inner: Read) -> Traced:
    """Join a call's events, one per message, into one span. Other logs may hold a record."""
    found = Traced("OTLP logs", [])
    open_calls: dict[tuple[str, str], Span] = {}
    for log in logs:
        is_prompt = log.name in KNOWN.prompt_events
        if is_prompt or log.name in KNOWN.reply_events:
            key = (log.trace_id, log.span_id)
            call = open_calls.get(key)
            if call is None or (is_prompt and _has_replied(call)):
                call = replace(log, name="", events=[], attributes={}, ended=False)
                found.spans.append(call)
                open_calls[key] = call
            call.attributes.update({genai.OPERATION: "chat", **log.attributes})
            call.events.append((log.name, as_object(log.body)))
        elif texts := _texts_in_line(log):
            _add_texts(texts, log, found, open_calls)
        elif thumbs := feedback.in_telemetry([log]):
            found.others += thumbs
        elif kind_of(log) or log.name.startswith(KNOWN.event_prefixes):
            attributes = as_object(log.body) | log.attributes
            found.spans.append(replace(log, name="", attributes=attributes, ended=False))
        else:
            found.others += _application_log(log, read_inner, found)
    return found


def _has_replied(call: Span) -> bool:
    return bool(call.events) and call.events[-1][0] in KNOWN.reply_events


def _texts_in_line(log: Span) -> Fields | None:
    if not (log.span_id and isinstance(log.body, str)):
        return None
    return next(filter(None, (rule(log.body) for rule in KNOWN.log_rules)), None)


def _add_texts(
    texts: Fields, log: Span, found: Traced, open_calls: dict[tuple[str, str], Span]
) -> None:
    """Add a prompt or a reply to the call that lacks it, or begin the next call with it."""
    key = (log.trace_id, log.span_id)
    call = open_calls.get(key)
    if call is None or not call.attributes.keys().isdisjoint(texts):
        call = replace(log, name="", attributes={genai.OPERATION: "chat"}, events=[], ended=False)
        found.spans.append(call)
        open_calls[key] = call
    call.attributes.update(texts)


def _application_log(log: Span, read_inner: Read, traced: Traced) -> list[Item]:
    """Read the records in a log line. Spans in it, as a console exporter's, go into `traced`."""
    try:
        found = read_inner(log.body) or read_inner(log.attributes)
    except RecordError as problem:
        return [problem]
    if found is None:
        return skip(SkipReason.NOT_A_MODEL_CALL)
    traced.spans += [span for inner in found.traces for span in inner.spans]
    labels = Labels(app=app_of(log), timestamp=log.start or None, trace_id=log.trace_id)
    return add_labels(found.items, labels)
