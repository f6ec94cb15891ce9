"""Reads a trace as Jaeger exports it."""

from typing import Any

from monitor.intake.containers.otlp import hex_id, is_entry, is_error
from monitor.intake.parsed import Read, Traced
from monitor.intake.spans import Span
from monitor.intake.times import nanoseconds
from monitor.intake.values import Fields, as_list, as_object, text


def trace(fields: Fields, _: Read) -> Traced | None:
    if "processes" not in fields or "traceID" not in fields:
        return None
    return Traced("Jaeger", [_span(span, fields["processes"]) for span in fields["spans"]])


def _span(span: Fields, processes: Fields) -> Span:
    attributes = _tags(span.get("tags"))
    process = as_object(processes.get(text(span.get("processID"))))
    events = [_tags(log.get("fields")) for log in as_list(span.get("logs"))]
    start = nanoseconds(span.get("startTime"))
    parents = (link.get("spanID") for link in as_list(span.get("references")))
    return Span(
        name=text(span.get("operationName")),
        trace_id=hex_id(span.get("traceID")),
        span_id=hex_id(span.get("spanID")),
        parent_id=hex_id(next(parents, None)),
        start=start,
        end=start + 1000 * int(span.get("duration") or 0),
        attributes=attributes,
        resource=_tags(process.get("tags")) | {"service.name": process.get("serviceName")},
        is_entry=is_entry(attributes.get("span.kind")),
        failed=attributes.get("error") is True or is_error(attributes.get("otel.status_code")),
        status_message=text(attributes.get("otel.status_description")),
        events=[(text(event.get("event")), event) for event in events],
    )


def _tags(listed: Any) -> Fields:
    return {text(tag["key"]): tag.get("value") for tag in as_list(listed)}
