"""Unwraps the envelopes of CloudEvents, Kafka Connect, Debezium, Fluent Bit and Vector."""

import base64
from typing import Any

from monitor.errors import RecordError
from monitor.intake.formats.details import details_of
from monitor.intake.formats.parsed import ParsedLog, Read, ambiguous, skip, unrecognised
from monitor.intake.formats.texts import INPUT_NAMES, OUTPUTS
from monitor.intake.values import Fields, by_plain_name, dig, first, label, parse_json, unpacked

# Each with the field that holds its line, and the fields that give it away.
_SHIPPERS = (
    ("Vector", "message", {"source_type"}),
    ("Fluent Bit", "log", {"@timestamp", "date", "time", "stream", "kubernetes", "container_id"}),
    ("Fluent Bit", "message", {"logtag"}),
)
_WRAPPERS = frozenset(
    {"data", "payload", "body", "record", "event", "log", "message", "msg", "value", "fields"}
    | {"extra", "detail", "log_processed", "jsonPayload", "_source", "trace"}
    | {"records", "items", "batch", "events", "logs", "logEvents", "runs", "samples", "test_cases"}
)


def unwrap(name: str, inner: Any, read: Read, **known: Any) -> ParsedLog:
    """Parse the content of a known envelope. If that fails, the error lists its fields."""
    if inner is None:
        return ParsedLog(name, skip("tombstone"))
    if (found := read(inner)) is None:
        raise unrecognised(
            parse_json(inner.decode()) if isinstance(inner, bytes) else unpacked(inner)
        )
    return found.inside(name, **known)


def cloudevents(fields: Fields, read: Read) -> ParsedLog | None:
    if "specversion" not in fields:
        return None
    encoded = fields.get("data_base64")
    data = base64.b64decode(encoded) if encoded else fields.get("data")
    return unwrap(
        "CloudEvents", data, read, id=label(fields.get("id")), timestamp=fields.get("time")
    )


def kafka_connect(fields: Fields, read: Read) -> ParsedLog | None:
    if fields.keys() != {"schema", "payload"}:
        return None
    return unwrap("Kafka Connect", fields["payload"], read)


def debezium(fields: Fields, read: Read) -> ParsedLog | None:
    has_operation = fields.get("op") in list("crudtm") and isinstance(fields.get("source"), dict)
    is_change = has_operation or ("before" in fields and isinstance(fields.get("after"), dict))
    if fields.get("__deleted") in ("true", True) or (is_change and fields.get("after") is None):
        return ParsedLog(
            "Debezium", skip("not_a_model_call" if fields.get("op") == "m" else "deleted")
        )
    if not is_change:
        return None
    timestamp = dig(fields, "source", "ts_ms") or fields.get("ts_ms")
    return unwrap("Debezium", fields["after"], read, timestamp=timestamp)


def wrapper(fields: Fields, read: Read) -> ParsedLog | None:
    """Unwrap a log shipper's event, or any object with a record under a name such as `data`."""
    if by_plain_name(fields).keys() & OUTPUTS:  # An exchange, whose `message` is what was asked
        fields = {name: value for name, value in fields.items() if not _is_text(name, value)}
    readings = {
        name: found
        for name, value in fields.items()
        if name in _WRAPPERS and (found := _read_inside(value, read))
    }
    marked = ((name, key) for name, key, marks in _SHIPPERS if key in fields and marks & {*fields})
    shipper, key = next(marked, (None, ""))
    if readings:
        if len({_outputs(found) for found in readings.values()}) > 1:
            raise ambiguous("record", readings)
        name, found = readings.popitem()
        known = details_of(by_plain_name(fields))
        known["timestamp"] = known["timestamp"] or first(fields, "date")
        return found.inside(shipper or name, **known)
    line = fields.get(key)
    if shipper and isinstance(line, str) and not line.lstrip().startswith("{"):
        return ParsedLog(shipper, skip("not_a_model_call"))
    if shipper:
        raise unrecognised(parse_json(line) if isinstance(line, str) else line)
    return None


def _is_text(name: str, value: Any) -> bool:
    return name in INPUT_NAMES and isinstance(value, str)


def _read_inside(value: Any, read: Read) -> ParsedLog | None:
    """Read an object, a list or the JSON in a line, after any time and level that stand first."""
    if not isinstance(value, str):
        return read(value) if isinstance(value, dict | list) else None
    found = read(value) if value.lstrip().startswith(("{", "[")) else None
    brace = value.find("{")
    return found or (read(value[brace:]) if brace > 0 else None)


def _outputs(found: ParsedLog) -> tuple[str, ...]:
    return tuple(
        item.reason if isinstance(item, RecordError) else item["output"] for item in found.items
    )
