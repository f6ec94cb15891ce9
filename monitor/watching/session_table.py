"""Holds an app's latest sessions as bytes, since they are the largest part of its memory."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_HEAD = "<HI"  # The number of the row's signal names, and its turns. Its floats follow.
_SPARE_NAMINGS = 64


@dataclass(slots=True)
class SessionResiduals:
    turns: int = 0
    excess: dict[str, float] = field(default_factory=dict)  # By signal, its weighted residuals.


class SessionTable(Mapping[int, SessionResiduals]):
    """Keeps the sessions that were put last, oldest first. A look-up returns a copy."""

    def __init__(self, sessions: Mapping[int, SessionResiduals], most: int) -> None:
        self._most = most
        self._fill(list(sessions.items()))

    def put(self, key: int, session: SessionResiduals) -> None:
        names = tuple(session.excess)
        if (naming := self._numbers.setdefault(names, len(self._names))) == len(self._names):
            self._names.append(names)
        self._rows.pop(key, None)
        self._rows[key] = struct.pack(
            f"{_HEAD}{len(names)}d", naming, session.turns, *session.excess.values()
        )
        if len(self._rows) > self._most:
            del self._rows[next(iter(self._rows))]
        if len(self._names) > len(self._rows) + _SPARE_NAMINGS:  # Some are no longer used.
            self._fill(list(self.items()))

    def __getitem__(self, key: int) -> SessionResiduals:
        row = self._rows[key]
        names = self._names[int.from_bytes(row[:2], "little")]
        _, turns, *floats = struct.unpack(f"{_HEAD}{len(names)}d", row)
        return SessionResiduals(turns, dict(zip(names, floats, strict=True)))

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def _fill(self, sessions: list[tuple[int, SessionResiduals]]) -> None:
        self._rows: dict[int, bytes] = {}
        self._names: list[tuple[str, ...]] = []
        self._numbers: dict[tuple[str, ...], int] = {}
        for key, session in sessions:
            self.put(key, session)
