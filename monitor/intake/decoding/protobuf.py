"""Decodes OTLP's protobuf into the shape of its JSON."""

from typing import Any

from monitor.intake.decoding.limits import check_protobuf
from monitor.intake.settings import MAX_VALUES
from monitor.intake.values import Fields

ERROR_CODE = 2
ENTRY_KINDS = (2, 5)  # A server's span, and a consumer's


class SpanFields(Fields):
    """Holds a Span's own fields, which protobuf gives with no spellings to choose among."""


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
    return SpanFields(
        name=span.name,
        trace_id=_hex(span.trace_id),
        span_id=_hex(span.span_id),
        parent_id=_hex(span.parent_span_id),
        start=start,
        end=span.end_time_unix_nano or start,
        attributes=_plain_pairs(span.attributes),
        is_entry=span.kind in ENTRY_KINDS,
        failed=status.code == ERROR_CODE,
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
