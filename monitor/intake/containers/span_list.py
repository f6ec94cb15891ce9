"""Reads spans with no envelope, alone or in a list, as the console exporter and Phoenix write."""

import re
from typing import Any

from monitor.intake.containers.otlp import attributes_in, hex_id, is_entry, is_error
from monitor.intake.conventions import KNOWN
from monitor.intake.fields.names import OUTPUTS
from monitor.intake.parsed import Read, Traced
from monitor.intake.spans import Span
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
_OTHER_ATTRIBUTES = ("labels", "tags", "meta")
_STEP_TEXTS = ("input", "inputs", "outputs", "result")
_REREAD = ("attributes", "resource", "events")
_WHOLE_VALUE = re.compile("|".join(KNOWN.unsplit_patterns))


def trace(fields: Fields, _: Read) -> Traced | None:
    """Read an object that lists `spans`, or one span."""
    listed = listed_spans(fields)
    if listed:
        return Traced("spans", listed)
    return Traced("spans", [_span(fields)]) if is_span(fields) else None


def is_span(fields: Any) -> bool:
    if not _is_named_with_an_id(fields):
        return False
    if "context.span_id" in fields:
        return True
    has_attributes = "attributes" in fields or bool(_attributes_elsewhere(fields))
    return has_attributes and not _is_flat_log(fields)


def listed_spans(fields: Fields) -> list[Span]:
    """Read the list `spans`, in which some may have no attributes and none need name its trace."""
    listed = fields.get("spans")
    if not (isinstance(listed, list) and all(map(_may_be_a_span, listed))):
        return []
    spans = [_span(entry) for entry in listed] if any(map(is_span, listed)) else []
    for span in spans:
        span.trace_id = span.trace_id or hex_id(first(fields, "trace_id", "traceId"))
    return spans


def _may_be_a_span(fields: Any) -> bool:
    return is_span(fields) or (_is_named_with_an_id(fields) and not _is_flat_log(fields))


def _is_named_with_an_id(fields: Any) -> bool:
    if not isinstance(fields, dict) or "name" not in fields:
        return False
    return bool(first(fields, *_SPAN_IDS)) or "span_id" in as_object(fields.get("context"))


def _is_flat_log(fields: Fields) -> bool:
    return any(plain_name(name) in OUTPUTS for name in fields)


def _attributes_elsewhere(fields: Fields) -> Fields:
    """Find attributes under another name. Only a namespace tells them from a step's tags."""
    if "attributes" in fields or not fields.keys().isdisjoint(_STEP_TEXTS):
        return {}
    found = first(fields, *_OTHER_ATTRIBUTES)
    return found if isinstance(found, dict) and re.search("[./]", "".join(found)) else {}


def _span(fields: Fields) -> Span:
    ids = as_object(fields.get("context")) or fields
    own = _attributes_elsewhere(fields) or attributes_in(unpacked(fields.get("attributes")))
    attributes = _flattened(own) | _flattened(
        {name[11:]: value for name, value in fields.items() if name.startswith("attributes.")}
    )
    if fields.get("span_kind"):
        for name in KNOWN.kind_column:
            attributes.setdefault(name, fields["span_kind"])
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
        is_entry=is_entry(fields.get("kind")),
        logged={name: value for name, value in fields.items() if name not in _REREAD},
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
        if name in KNOWN.nested_lists:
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
