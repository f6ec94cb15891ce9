"""Unwraps the envelopes of CloudEvents, Kafka Connect, Debezium, Fluent Bit and Vector."""

import base64
from typing import Any, NamedTuple

from monitor.errors import RecordError
from monitor.intake.calls import NO_USAGE, Labels, found_under, respell_origins, skip
from monitor.intake.fields.details import details_of
from monitor.intake.fields.names import INPUT_NAMES, is_output
from monitor.intake.log_lines import read_line
from monitor.intake.parsed import ParsedLog, Read, ambiguous, unrecognised
from monitor.intake.skips import SkipReason
from monitor.intake.values import (
    Fields,
    by_plain_name,
    dig,
    first,
    label,
    parse_json,
    spellings_of,
    unpacked,
)


class _Shipper(NamedTuple):
    name: str
    line: str
    """The field that holds the application's line."""
    marks: set[str]
    """Any of these fields gives it away."""


_SHIPPERS = (
    _Shipper("Vector", "message", {"source_type"}),
    _Shipper(
        "Fluent Bit", "log", {"@timestamp", "date", "time", "stream", "kubernetes", "container_id"}
    ),
    _Shipper("Fluent Bit", "message", {"logtag"}),
)
_DEBEZIUM_OPERATIONS = ("c", "r", "u", "d", "t", "m")
_WRAPPERS = frozenset(
    {"data", "payload", "body", "record", "event", "log", "message", "msg", "value", "fields"}
    | {"extra", "detail", "log_processed", "jsonPayload", "_source", "trace"}
    | {"records", "items", "batch", "events", "logs", "logEvents", "runs", "samples", "test_cases"}
)


def unwrap(name: str, inner: Any, read: Read, labels: Labels) -> ParsedLog:
    """Parse the content of a known envelope. If that fails, the error lists its fields."""
    if inner is None:
        return ParsedLog(name, skip(SkipReason.TOMBSTONE))
    found = read(inner)
    if found is None:
        raise unrecognised(
            parse_json(inner.decode()) if isinstance(inner, bytes) else unpacked(inner)
        )
    return found.inside(name, labels)


def cloudevents(fields: Fields, read: Read) -> ParsedLog | None:
    if "specversion" not in fields:
        return None
    encoded = fields.get("data_base64")
    data = base64.b64decode(encoded) if encoded else fields.get("data")
    labels = Labels(id=label(fields.get("id")), timestamp=fields.get("time"))
    return unwrap("CloudEvents", data, read, labels)


def kafka_connect(fields: Fields, read: Read) -> ParsedLog | None:
    if fields.keys() != {"schema", "payload"}:
        return None
    return unwrap("Kafka Connect", fields["payload"], read, Labels())


def debezium(fields: Fields, read: Read) -> ParsedLog | None:
    has_operation = fields.get("op") in _DEBEZIUM_OPERATIONS and isinstance(
        fields.get("source"), dict
    )
    is_change = has_operation or ("before" in fields and isinstance(fields.get("after"), dict))
    if fields.get("__deleted") in ("true", True) or (is_change and fields.get("after") is None):
        reason = SkipReason.NOT_A_MODEL_CALL if fields.get("op") == "m" else SkipReason.DELETED
        return ParsedLog("Debezium", skip(reason))
    if not is_change:
        return None
    timestamp = dig(fields, "source", "ts_ms") or fields.get("ts_ms")
    return unwrap("Debezium", fields["after"], read, Labels(timestamp=timestamp))


def wrapper(fields: Fields, read: Read) -> ParsedLog | None:
    """Unwrap a log shipper's event, or any object with a record under a name such as `data`."""
    if any(map(is_output, by_plain_name(fields))):  # An exchange: its `message` is what was asked.
        fields = {name: value for name, value in fields.items() if not _is_text(name, value)}
    readings: dict[str, ParsedLog] = {}
    for name, value in fields.items():
        inner = _read_inside(value, read) if name in _WRAPPERS else None
        if inner:
            readings[name] = inner
    marked = (each for each in _SHIPPERS if each.line in fields and each.marks & fields.keys())
    shipper = next(marked, None)
    if readings:
        if len({_outputs(found) for found in readings.values()}) > 1:
            raise ambiguous("record", readings)
        name, found = readings.popitem()
        details = details_of(by_plain_name(fields))
        details.labels.timestamp = details.labels.timestamp or first(fields, "date")
        if len(found.items) > 1:
            details.usage = NO_USAGE  # It is the whole batch's.
        details.add_to(found_under(name, found.items))
        respell_origins(found.items, spellings_of(fields))
        return found.inside(shipper.name if shipper else name, Labels())
    if shipper is None:
        return None
    line = fields[shipper.line]
    if isinstance(line, str) and not line.lstrip().startswith("{"):
        return ParsedLog(shipper.name, skip(SkipReason.NOT_A_MODEL_CALL))
    raise unrecognised(parse_json(line) if isinstance(line, str) else line)


def _is_text(name: str, value: Any) -> bool:
    return name in INPUT_NAMES and isinstance(value, str)


def _read_inside(value: Any, read: Read) -> ParsedLog | None:
    if isinstance(value, str):
        return read_line(value, read)
    return read(value) if isinstance(value, dict | list) else None


def _outputs(found: ParsedLog) -> tuple[str, ...]:
    return tuple(
        item.reason if isinstance(item, RecordError) else item.reply.output for item in found.items
    )
