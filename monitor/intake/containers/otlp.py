"""Reads the spans and log records of an OTLP request."""

import base64
from collections.abc import Iterator
from typing import Any

from monitor.intake.decoding.protobuf import ENTRY_KINDS, ERROR_CODE, SpanFields
from monitor.intake.spans import Span
from monitor.intake.values import Fields, as_list, as_object, first, text


def spans_in(message: Fields, signal: str) -> Iterator[Span]:
    """Yield the "Spans" or "Logs" of a message, in camel case or protobuf's snake case."""
    snake = signal.lower()
    scopes = (f"scope{signal}", f"scope_{snake}", f"instrumentationLibrary{signal}")
    for group in as_list(first(message, f"resource{signal}", f"resource_{snake}", "batches")):
        resource = attributes_in(as_object(group.get("resource")).get("attributes"))
        for scope in as_list(first(group, *scopes, f"instrumentation_library_{snake}")):
            for entry in as_list(first(scope, "spans", "logRecords", "log_records")):
                if isinstance(entry, SpanFields):
                    yield Span(**entry, resource=resource)
                else:
                    yield _span(entry, resource)


def _span(entry: Fields, resource: Fields) -> Span:
    attributes = attributes_in(entry.get("attributes"))
    starts = ("startTimeUnixNano", "start_time_unix_nano", "timeUnixNano", "time_unix_nano")
    observed = ("observedTimeUnixNano", "observed_time_unix_nano")
    start = int(first(entry, *starts) or 0) or int(first(entry, *observed) or 0)
    status = as_object(entry.get("status"))
    return Span(
        name=text(first(entry, "name", "eventName", "event_name") or attributes.get("event.name")),
        trace_id=hex_id(first(entry, "traceId", "trace_id")),
        span_id=hex_id(first(entry, "spanId", "span_id")),
        parent_id=hex_id(first(entry, "parentSpanId", "parent_span_id")),
        start=start,
        end=int(first(entry, "endTimeUnixNano", "end_time_unix_nano") or 0) or start,
        attributes=attributes,
        resource=resource,
        is_entry=is_entry(entry.get("kind")),
        failed=is_error(status.get("code")),
        status_message=text(status.get("message")),
        dropped_attributes=bool(first(entry, "droppedAttributesCount", "dropped_attributes_count")),
        events=[
            (text(event.get("name")), attributes_in(event.get("attributes")))
            for event in as_list(entry.get("events"))
        ],
        body=entry["plain_body"] if "plain_body" in entry else _value(entry.get("body")),
    )


def is_error(code: Any) -> bool:
    return code == ERROR_CODE or (isinstance(code, str) and code.upper().endswith("ERROR"))


def is_entry(kind: Any) -> bool:
    return kind in ENTRY_KINDS or text(kind).upper().endswith(("SERVER", "CONSUMER"))


def hex_id(identifier: Any) -> str:
    """Return an id in hex, as OTLP writes it. Protobuf's own JSON mapping uses base64."""
    if isinstance(identifier, int | float):  # As the Python SDK holds it
        identifier = f"{int(identifier):016x}"
    written = text(identifier)
    if written.endswith("="):
        written = base64.b64decode(written).hex()
    written = written.removeprefix("0x")
    return written.lower() if written.strip("0") else ""


def attributes_in(pairs: Any) -> Fields:
    if isinstance(pairs, dict):
        return pairs
    return {text(pair["key"]): _value(pair.get("value")) for pair in as_list(pairs)}


def _value(typed: Any) -> Any:
    for kind, value in (typed or {}).items():
        if kind.startswith("array"):
            return [_value(item) for item in as_list(value.get("values"))]
        if kind.startswith("kvlist"):
            return attributes_in(value.get("values"))
        return int(value) if kind.startswith("int") else value
    return None


def _is_tempo(fields: Fields) -> bool:
    batches = fields.get("batches")
    return isinstance(batches, list) and bool(batches) and "resource" in as_object(batches[0])


def has_spans(fields: Fields) -> bool:
    return "resourceSpans" in fields or "resource_spans" in fields or _is_tempo(fields)


def has_logs(fields: Fields) -> bool:
    return "resourceLogs" in fields or "resource_logs" in fields
