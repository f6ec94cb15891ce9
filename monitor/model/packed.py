"""A small mapping of signals to floats, in a quarter of a dict's memory."""

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema

from monitor.model.signals import Signal
from monitor.model.stored import stored_as

_FLOAT = struct.Struct("d")


class _Layout(NamedTuple):
    places: dict[Signal, int]  # In bytes.
    floats: struct.Struct


@lru_cache(1024)
def _layout_of(signals: tuple[Signal, ...]) -> _Layout:
    places = {signal: place * _FLOAT.size for place, signal in enumerate(signals)}
    return _Layout(places, struct.Struct(f"{len(signals)}d"))


class PackedFloats(Mapping[Signal, float]):
    """It can't be changed. All those that have the same signals share one copy of them."""

    __slots__ = ("_data", "_layout")

    def __init__(self, values: Mapping[Signal, float]) -> None:
        self._layout = _layout_of(tuple(values))
        self._data = self._layout.floats.pack(*values.values())

    def __getitem__(self, signal: Signal) -> float:
        value: float = _FLOAT.unpack_from(self._data, self._layout.places[signal])[0]
        return value

    def __contains__(self, signal: object) -> bool:
        return signal in self._layout.places

    def __iter__(self) -> Iterator[Signal]:
        return iter(self._layout.places)

    def __len__(self) -> int:
        return len(self._layout.places)

    def __reduce__(self) -> tuple[type, tuple[dict[Signal, float]]]:
        return PackedFloats, (self.as_dict(),)

    def as_dict(self) -> dict[Signal, float]:
        return dict(zip(self._layout.places, self._layout.floats.unpack(self._data), strict=True))

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return stored_as(handler.generate_schema(dict[Signal, float]), cls, cls.as_dict)
