"""A small mapping of names to floats, in a quarter of a dict's memory."""

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any


@lru_cache(1024)
def _layout(names: tuple[str, ...]) -> tuple[dict[str, int], struct.Struct]:
    return {name: index for index, name in enumerate(names)}, struct.Struct(f"{len(names)}d")


class PackedFloats(Mapping[str, float]):
    """It can't be changed. All those that have the same names share one copy of them."""

    __slots__ = ("_data", "_layout")

    def __init__(self, values: Mapping[str, float]) -> None:
        self._layout = _layout(tuple(values))
        self._data = self._layout[1].pack(*values.values())

    def __getitem__(self, name: str) -> float:
        return memoryview(self._data).cast("d")[self._layout[0][name]]

    def __contains__(self, name: object) -> bool:
        return name in self._layout[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout[0])

    def __len__(self) -> int:
        return len(self._layout[0])

    def __reduce__(self) -> tuple[type, tuple[dict[str, float]]]:
        return PackedFloats, (dict(self.items()),)

    def items(self) -> Any:
        names, floats = self._layout
        return dict(zip(names, floats.unpack(self._data), strict=True)).items()
