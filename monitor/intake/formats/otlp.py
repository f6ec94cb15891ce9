"""Decodes OTLP traces and logs, as JSON or protobuf, into plain spans."""

import base64
from collections.abc import Iterator
from typing import Any

from monitor.intake.formats.spans import Span
from monitor.intake.limits import MAX_VALUES, check_protobuf
from monitor.intake.values import Fields, as_list, as_object, first, text

# OpenInference repeats the kind of thing after each index.
_REPEATED = ("message", "message_content", "tool_call", "document", "prompt", "completion")
_ERROR_CODE = 2


class _SpanFields(Fields):
    """Holds a Span's own fields, which protobuf gives with no spellings to choose among."""


def spans_in(message: Fields, signal: str) -> Iterator[Span]:
    """Yield the "Spans" or "Logs" of a message, in camel case or protobuf's snake case."""
    snake = signal.lower()
    scopes = (f"scope{signal}", f"scope_{snake}", f"instrumentationLibrary{signal}")
    for group in as_list(first(message, f"resource{signal}", f"resource_{snake}", "batches")):
        resource = attributes_in(as_object(group.get("resource")).get("attributes"))
        for scope in as_list(first(group, *scopes, f"instrumentation_library_{snake}")):
            for entry in as_list(first(scope, "spans", "logRecords", "log_records")):
                is_ready = isinstance(entry, _SpanFields)
                yield Span(**entry, resource=resource) if is_ready else _span(entry, resource)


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
    return code == _ERROR_CODE or (isinstance(code, str) and code.upper().endswith("ERROR"))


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


def unflattened(attributes: Fields, prefix: str) -> list[Any]:
    """Rebuild the list that was flattened into `prefix.0.name`, `prefix.1.name` and so on."""
    tree: Fields = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and key[len(prefix) : len(prefix) + 1].isdecimal():
            *path, last = key[len(prefix) :].split(".")
            node = tree
            for name in path:
                if name not in _REPEATED:
                    if not isinstance(node.get(name), dict):
                        node[name] = {}
                    node = node[name]
            node.setdefault(last, value)
    return as_list(_with_lists(tree)) if tree else []


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(map(str.isdecimal, node)):
        return [_with_lists(node[name]) for name in sorted(node, key=int)]
    return {
        key: _with_lists(value) if type(value) is dict else value for key, value in node.items()
    }


def from_protobuf(data: bytes, max_values: int = MAX_VALUES) -> Fields | None:
    """Decode protobuf into its JSON shape, or return None. The bytes don't name their signal."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    for signal, kind, entries, convert in (
        ("spans", TracesData, "spans", _span_fields),
        ("logs", LogsData, "log_records", _log_fields),
    ):
        check_protobuf(data, kind.DESCRIPTOR, max_values)
        try:
            groups = [
                {
                    "resource": {"attributes": _plain_pairs(group.resource.attributes)},
                    f"scope_{signal}": [
                        {entries: [convert(entry) for entry in getattr(scope, entries)]}
                        for scope in getattr(group, f"scope_{signal}")
                    ],
                }
                for group in getattr(kind.FromString(data), f"resource_{signal}")
            ]
        except (DecodeError, ValueError):
            continue
        if any(
            group["resource"] != {"attributes": {}} or group[f"scope_{signal}"] for group in groups
        ):
            return {f"resource_{signal}": groups}
    return None


def _span_fields(span: Any) -> Fields:
    if not span.span_id:
        raise ValueError("a log record that happens to parse as a span")
    status = span.status
    start = span.start_time_unix_nano
    return _SpanFields(
        name=span.name,
        trace_id=_hex(span.trace_id),
        span_id=_hex(span.span_id),
        parent_id=_hex(span.parent_span_id),
        start=start,
        end=span.end_time_unix_nano or start,
        attributes=_plain_pairs(span.attributes),
        failed=status.code == _ERROR_CODE,
        status_message=status.message,
        dropped_attributes=span.dropped_attributes_count > 0,
        events=[(event.name, _plain_pairs(event.attributes)) for event in span.events],
    )


def _log_fields(log: Any) -> Fields:
    return {
        "traceId": log.trace_id.hex(),
        "spanId": log.span_id.hex(),
        "attributes": _plain_pairs(log.attributes),
        "eventName": log.event_name,
        "timeUnixNano": log.time_unix_nano or log.observed_time_unix_nano,
        "plain_body": _plain(log.body),
    }


def _hex(identifier: bytes) -> str:
    return identifier.hex() if any(identifier) else ""


def _plain_pairs(pairs: Any) -> Fields:
    # Most values are strings, and asking for a value's type first would double the time.
    return {pair.key: pair.value.string_value or _plain(pair.value) for pair in pairs}


def _plain(typed: Any) -> Any:
    kind = typed.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in typed.array_value.values]
    if kind == "kvlist_value":
        return _plain_pairs(typed.kvlist_value.values)
    if kind == "bytes_value":
        return typed.bytes_value.decode(errors="replace")
    return kind and getattr(typed, kind)
