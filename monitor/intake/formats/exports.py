"""Reads spans with no OTLP envelope: the console exporter's, Phoenix's, Jaeger's and MLflow's."""

import re
from typing import Any

from monitor.intake.formats.otlp import attributes_in, hex_id, is_error
from monitor.intake.formats.parsed import Traced
from monitor.intake.formats.spans import Span
from monitor.intake.formats.texts import OUTPUTS
from monitor.intake.times import nanoseconds
from monitor.intake.values import (
    Fields,
    as_list,
    as_object,
    decoded,
    dig,
    first,
    plain_name,
    text,
    unpacked,
)

_STARTS = ("start_time", "startTime", "start_time_unix_nano", "startTimeUnixNano")
_ENDS = ("end_time", "endTime", "end_time_unix_nano", "endTimeUnixNano")
_PARENTS = ("parent_id", "parent_span_id", "parentSpanId", "parentId")
_SPAN_IDS = ("span_id", "spanId", "context.span_id")
# In these, a list or an object is one attribute's value, not more attributes.
_WHOLE_VALUE = re.compile(
    r"metadata|events|(in|out)put\.value|(mlflow|langfuse|ai)\..*"
    r"|gen_ai\..*(messages|instructions|arguments|result|documents)"
)


def exported_spans(fields: Fields) -> Traced | None:
    """Read one span, an object that lists `spans`, or an MLflow trace."""
    if "info" in fields and (listed := _listed_spans(as_object(fields.get("data")))):
        return _mlflow(as_object(fields["info"]), listed)
    if "processes" in fields and "traceID" in fields:
        return Traced("Jaeger", [_jaeger(span, fields["processes"]) for span in fields["spans"]])
    if listed := _listed_spans(fields):
        return Traced("spans", listed)
    return Traced("spans", [_span(fields)]) if is_span(fields) else None


def is_span(fields: Any) -> bool:
    if not isinstance(fields, dict) or "name" not in fields:
        return False
    if not (first(fields, *_SPAN_IDS) or "span_id" in as_object(fields.get("context"))):
        return False
    is_flat_log = any(plain_name(name) in OUTPUTS for name in fields)
    return "context.span_id" in fields or ("attributes" in fields and not is_flat_log)


def _listed_spans(fields: Fields) -> list[Span]:
    listed = fields.get("spans")
    is_spans = isinstance(listed, list) and all(map(is_span, listed))
    return [_span(entry) for entry in as_list(listed)] if is_spans else []


def _mlflow(info: Fields, spans: list[Span]) -> Traced:
    metadata = as_object(first(info, "trace_metadata", "request_metadata"))
    tags = metadata | as_object(info.get("tags"))
    known = {
        "session.id": metadata.get("mlflow.trace.session"),
        "user.id": metadata.get("mlflow.trace.user"),
        "metadata": {name: tag for name, tag in tags.items() if not name.startswith("mlflow")},
    }
    for span in spans:
        span.trace_id = text(first(info, "trace_id", "request_id")) or span.trace_id
        span.attributes = known | span.attributes
    return Traced("MLflow", spans, is_whole=info.get("state") != "IN_PROGRESS")


def _jaeger(span: Fields, processes: Fields) -> Span:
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
        failed=attributes.get("error") is True or is_error(attributes.get("otel.status_code")),
        status_message=text(attributes.get("otel.status_description")),
        events=[(text(event.get("event")), event) for event in events],
    )


def _tags(listed: Any) -> Fields:
    return {text(tag["key"]): tag.get("value") for tag in as_list(listed)}


def _span(fields: Fields) -> Span:
    ids = as_object(fields.get("context")) or fields
    attributes = _flattened(attributes_in(unpacked(fields.get("attributes")))) | _flattened(
        {name[11:]: value for name, value in fields.items() if name.startswith("attributes.")}
    )
    if kind := fields.get("span_kind"):
        attributes.setdefault("openinference.span.kind", kind)
    status = as_object(fields.get("status"))
    resource = as_object(fields.get("resource"))
    code = first(status, "code", "status_code") or first(fields, "status_code", "status")
    message = first(status, "message", "description") or fields.get("status_message")
    events = as_list(unpacked(first(fields, "events", "span_events")))
    start = nanoseconds(first(fields, *_STARTS))
    return Span(
        name=text(fields["name"]),
        trace_id=hex_id(first(ids, "trace_id", "traceId", "context.trace_id")),
        span_id=hex_id(first(ids, *_SPAN_IDS)),
        parent_id=hex_id(first(fields, *_PARENTS) or dig(fields, "parent", "span_id")),
        start=start,
        end=nanoseconds(first(fields, *_ENDS)) or start,
        attributes=attributes,
        resource=attributes_in(resource.get("attributes", resource)),
        failed=is_error(code),
        status_message=text(decoded(message)),
        events=[
            (text(first(event, "name", "event_name")), attributes_in(event.get("attributes")))
            for event in events
            if isinstance(event, dict)
        ],
    )


def _flattened(attributes: Fields, prefix: str = "") -> Fields:
    """Give nested attributes, which Phoenix exports, their dotted names again."""
    flat: Fields = {}
    for key, value in attributes.items():
        name = prefix + key
        if name in ("llm.input_messages", "llm.output_messages", "retrieval.documents"):
            value = unpacked(value)
        if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
            inner = {str(number): one for number, one in enumerate(value)}
        else:
            inner = value if isinstance(value, dict) else {}
        if inner and not _WHOLE_VALUE.fullmatch(name):
            flat |= _flattened(inner, f"{name}.")
        elif value is not None:
            flat[name] = value
    return flat
