"""Holds an app's latest sessions as bytes, since they are the largest part of its memory."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema

from monitor.model.signals import Signal
from monitor.model.stored import stored_as

_MAX_SESSIONS = 1000
_HEAD = "<HI"  # The number of the row's list of signals, and its turns. Its floats follow.
_SPARE_LISTS = 64


@dataclass(slots=True)
class SessionResiduals:
    turns: int = 0
    excess: dict[Signal, float] = field(default_factory=dict)  # The sums of weighted residuals.


class SessionTable(Mapping[int, SessionResiduals]):
    """Keeps the sessions that were put last, oldest first. A look-up returns a copy."""

    __slots__ = ("_lists", "_most", "_numbers", "_rows")

    def __init__(
        self, sessions: Mapping[int, SessionResiduals] | None = None, most: int = _MAX_SESSIONS
    ) -> None:
        self._most = most
        self._fill(dict(sessions or {}))

    def put(self, key: int, session: SessionResiduals) -> None:
        number = self._number_of(tuple(session.excess))
        floats = session.excess.values()
        self._rows.pop(key, None)
        self._rows[key] = struct.pack(f"{_HEAD}{len(floats)}d", number, session.turns, *floats)
        if len(self._rows) > self._most:
            del self._rows[next(iter(self._rows))]
        if len(self._lists) > len(self._rows) + _SPARE_LISTS:  # Some are no longer used.
            self._fill(dict(self))

    def __getitem__(self, key: int) -> SessionResiduals:
        row = self._rows[key]
        signals = self._lists[int.from_bytes(row[:2], "little")]
        _, turns, *floats = struct.unpack(f"{_HEAD}{len(signals)}d", row)
        return SessionResiduals(turns, dict(zip(signals, floats, strict=True)))

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def _number_of(self, signals: tuple[Signal, ...]) -> int:
        number = self._numbers.setdefault(signals, len(self._lists))
        if number == len(self._lists):
            self._lists.append(signals)
        return number

    def _fill(self, sessions: dict[int, SessionResiduals]) -> None:
        self._rows: dict[int, bytes] = {}
        self._lists: list[tuple[Signal, ...]] = []
        self._numbers: dict[tuple[Signal, ...], int] = {}
        for key, session in sessions.items():
            self.put(key, session)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return stored_as(handler.generate_schema(dict[int, SessionResiduals]), cls, dict)
