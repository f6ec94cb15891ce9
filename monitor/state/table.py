"""A table: one family of keys on the state topic, whose values all have one type."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Generic, TypeVar

from pydantic import BaseModel

Row = TypeVar("Row", bound=BaseModel)
Write = Callable[[str, Row | None], Awaitable[int]]
"""Stores a row under a key, or deletes it with None. Returns the offset of the write."""


class Table(Mapping[str, Row], Generic[Row]):
    """A mapping of the rows that have been read so far.

    A write shows here only once it has come back from the topic, so all replicas see the same
    writes in the same order. `StateTopic.read_through` waits for that.
    """

    def __init__(self, model: type[Row], write: Write[Row], kept: timedelta | None = None) -> None:
        """With `kept`, a row is deleted that long after its field `at`."""
        self.model = model
        self._kept = kept
        self._write = write
        self._rows: dict[str, Row] = {}
        self._listeners: list[Callable[[str, Row | None], None]] = []

    def __getitem__(self, key: str) -> Row:
        return self._rows[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def under(self, prefix: str) -> dict[str, Row]:
        """Return the rows whose keys start with `prefix`, by the rest of the key."""
        return {
            key.removeprefix(prefix): row
            for key, row in self._rows.items()
            if key.startswith(prefix)
        }

    def expired(self, now: datetime) -> list[str]:
        if self._kept is None:
            return []
        written_at = attrgetter("at")
        return [key for key, row in self._rows.items() if now - written_at(row) >= self._kept]

    async def put(self, key: str, row: Row) -> int:
        return await self._write(key, row)

    async def delete(self, key: str) -> int:
        return await self._write(key, None)

    def listen(self, listener: Callable[[str, Row | None], None]) -> None:
        """Call `listener` with each row that is read from now on, or None for a deletion."""
        self._listeners.append(listener)

    def apply(self, key: str, row: Row | None) -> None:
        """Take in a write that was read from the topic."""
        if row is None:
            self._rows.pop(key, None)
        else:
            self._rows[key] = row
        for listener in self._listeners:
            listener(key, row)


def scratch_table(model: type[Row], rows: Mapping[str, Row] | None = None) -> Table[Row]:
    """Return a table that lives only in memory, for work that must leave no trace."""

    async def write(key: str, row: Row | None) -> int:
        table.apply(key, row)
        return 0

    table = Table(model, write)
    for key, row in (rows or {}).items():
        table.apply(key, row)
    return table
