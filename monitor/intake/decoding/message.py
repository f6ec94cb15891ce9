"""Turns a message's bytes into a JSON value, whether they are gzip, protobuf, JSON or lines."""

import contextlib
import gzip
import io
import re
import zlib
from typing import Any

import orjson

from monitor.errors import RecordError
from monitor.intake.decoding.events import events_in
from monitor.intake.decoding.limits import SMALL_BYTES, check_json, too_large
from monitor.intake.decoding.protobuf import from_protobuf
from monitor.intake.values import parse_json

GZIP = b"\x1f\x8b"
_TWO_LINES = re.compile(rb"\{[^\n]*+\s++\{")


def gunzip(data: bytes, limit: int) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise RecordError(
            "invalid_gzip",
            "Its gzip data is damaged or cut off. Check that the producer sends it whole.",
        ) from None
    if len(data) > limit:
        raise too_large("It unpacks to", "max_unpacked_bytes", limit)
    return data


def parse_message(data: bytes, max_values: int) -> Any:
    """Return the value that the bytes hold, or None if they are blank."""
    # OTLP's first byte happens to be a newline, and its second may be a brace.
    if data.startswith(b"\n"):
        message = from_protobuf(data, max_values)
        if message:
            return message
    check_json(data, max_values)
    # To decode a large batch whole, and then split it, takes up to 15 times its size.
    if len(data) > SMALL_BYTES and _TWO_LINES.match(data):
        with contextlib.suppress(RecordError):
            lines = (as_text(line) for line in io.BytesIO(data))
            return [parse_json(line) for line in lines if not line.isspace()]
    with contextlib.suppress(orjson.JSONDecodeError):
        return orjson.loads(data)
    return _parse_text(as_text(data).strip())


def as_text(data: bytes) -> str:
    """Decode a message. Another encoding is refused, since one message is too little to tell it."""
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data[:2]:  # UTF-16 with no byte-order mark is valid UTF-8.
            return data.decode("utf-8-sig")
    raise RecordError(
        "invalid_json",
        "It is not UTF-8 text, OTLP protobuf or Avro with Schema Registry framing. Have the"
        " producer write its JSON in UTF-8.",
    )


def _parse_text(written: str) -> Any:
    if not written:
        return None
    events = events_in(written)
    if isinstance(events, list):
        return events
    if not written.startswith(("{", "[", '"')):
        raise RecordError(
            "invalid_json",
            "It is not JSON, OTLP protobuf or Avro with Schema Registry framing. Log one of those.",
        )
    try:
        return parse_json(written)
    except RecordError:
        with contextlib.suppress(RecordError):  # A shipper's batch of JSON lines
            return [parse_json(line) for line in written.split("\n") if line.strip()]
        raise
