"""Measures an Avro value before it is decoded.

Avro writes no field names, and nothing at all for a null, so a few bytes can stand for gigabytes.
"""

from typing import Any

from monitor.intake.decoding.limits import OBJECT_WEIGHT, TooMany, too_large, varint
from monitor.intake.settings import IntakeSettings
from monitor.intake.values import MAX_DEPTH, Fields, too_deep

_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_LONG_ESCAPES = bytes(set(range(32)) - set(b"\b\t\n\f\r"))  # JSON writes six bytes for each.


def check_avro(data: bytes, schema: Any, named: Fields, settings: IntakeSettings) -> None:
    """Raise if the value passes a limit as JSON, and ValueError or LookupError if it is damaged.

    `schema` and `named` are what fastavro's `parse_schema` returns and fills.
    """
    _Walk(data, named, settings).value(schema, 0)


class _Walk:
    def __init__(self, data: bytes, named: Fields, settings: IntakeSettings) -> None:
        self._data = data
        self._named = named
        self._settings = settings
        self._at = 0
        self._values = 0
        self._bytes = 0

    def value(self, schema: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(schema, list):
            schema = schema[self._long()]
        if isinstance(schema, str):
            schema = self._named.get(schema, schema)
        kind = schema if isinstance(schema, str) else schema["type"]
        self._count(values=1)
        if kind in _WIDTHS:
            self._at += _WIDTHS[kind]
        elif kind in ("int", "long"):
            self._long()
        elif kind in ("string", "bytes", "fixed"):
            self._text(schema["size"] if kind == "fixed" else self._long())
        elif kind == "enum":
            self._count(size=len(schema["symbols"][self._long()]))
        elif kind in ("array", "map"):
            self._collection(schema, depth)
        else:
            self._count(values=OBJECT_WEIGHT)
            for field in schema["fields"]:
                self._count(size=len(field["name"]))
                self.value(field["type"], depth + 1)

    def _collection(self, schema: Fields, depth: int) -> None:
        is_map = schema["type"] == "map"
        inner = schema["values" if is_map else "items"]
        self._count(values=OBJECT_WEIGHT)
        while count := self._long():
            if count < 0:  # The block's size in bytes follows.
                self._long()
            if not is_map and isinstance(inner, str) and inner in _WIDTHS:  # Such as an embedding.
                self._count(values=abs(count))
                self._at += abs(count) * _WIDTHS[inner]
                continue
            for _ in range(abs(count)):
                if is_map:
                    self._text(self._long())
                self.value(inner, depth + 1)

    def _text(self, size: int) -> None:
        if not 0 <= size <= len(self._data) - self._at:
            raise ValueError("a text runs past the end")
        written = self._data[self._at : self._at + size]
        self._at += size
        self._count(size=size + 5 * (size - len(written.translate(None, _LONG_ESCAPES))))

    def _long(self) -> int:
        if self._at >= len(self._data):
            raise ValueError("the data ends early")
        zigzag, self._at = varint(self._data, self._at)
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _count(self, values: int = 0, size: int = 0) -> None:
        self._values += values
        self._bytes += size
        if self._values > self._settings.max_values:
            raise TooMany("values", "max_values", self._settings.max_values).as_record_error()
        if self._bytes > self._settings.max_unpacked_bytes:
            raise too_large(
                "It unpacks to", "max_unpacked_bytes", self._settings.max_unpacked_bytes
            )
