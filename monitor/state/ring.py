"""Remembers a bounded number of ids on the state topic, as hashes, each with a small value."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple

from monitor.common.clock import utc_now
from monitor.state.rows import RingPage
from monitor.state.table import Table

ENTRIES_PER_PAGE = 64
_HASH_BYTES = 8

IsSpare = Callable[[RingPage, int], bool]
"""Takes the oldest page and the number of pages, and says whether that page may be overwritten."""


def short_hash(id: str) -> bytes:
    return blake2b(id.encode(errors="replace"), digest_size=_HASH_BYTES).digest()


class _Slot(NamedTuple):
    number: int
    page: RingPage


class _Entry(NamedTuple):
    value: bytes
    offset: int


class HashRing:
    """Entries are appended to pages, and a new page takes the key of the oldest.

    So a write is small however much is remembered, and no key is ever deleted.
    """

    def __init__(
        self,
        table: Table[RingPage],
        name: str,
        is_spare: IsSpare,
        *,
        value_bytes: int = 0,
        linger_seconds: float = 0,
    ) -> None:
        """Entries that are put within `linger_seconds` of each other share one write."""
        self._table = table
        self._prefix = f"{name}/"
        self._is_spare = is_spare
        self._entry_bytes = _HASH_BYTES + value_bytes
        self._linger_seconds = linger_seconds
        self._slots: deque[_Slot] = deque()  # Oldest first.
        self._values: dict[bytes, bytes] = {}
        self._unwritten: dict[bytes, _Entry] = {}
        self._writing: asyncio.Event | None = None

    def load(self) -> None:
        """Take over the pages of the last owner. The table must be caught up."""
        pages = self._table.under(self._prefix)
        slots = [_Slot(int(number), page) for number, page in pages.items()]
        self._slots.extend(sorted(slots, key=lambda slot: slot.page.serial))
        for slot in self._slots:
            self._values.update(self._entries_of(slot.page))

    async def delete_stored(self) -> None:
        """Delete the pages of the last owner, in place of `load`."""
        numbers = self._table.under(self._prefix)
        await asyncio.gather(*(self._table.delete(self._prefix + number) for number in numbers))

    def get(self, id: str) -> bytes | None:
        return self._values.get(short_hash(id))

    async def put(self, id: str, offset: int, value: bytes = b"") -> None:
        await self.put_all([id], offset, value)

    async def put_all(self, ids: Iterable[str], offset: int, value: bytes = b"") -> None:
        """Remember ids from the message at `offset`, and return once the broker has them.

        One caller writes for all who wait. A lock would let them go one turn of the loop apart,
        which is too slow while large messages are being read.
        """
        digests = [short_hash(id) for id in ids]
        for digest in digests:
            self._values[digest] = value
            self._unwritten[digest] = _Entry(value, offset)
        while not self._unwritten.keys().isdisjoint(digests):
            if self._writing:
                await self._writing.wait()
            else:
                await self._write_for_all()

    async def _write_for_all(self) -> None:
        written = asyncio.Event()
        self._writing = written
        try:
            await asyncio.sleep(self._linger_seconds)
            batch = dict(self._unwritten)
            slot = self._append(batch)
            await self._table.put(f"{self._prefix}{slot.number}", slot.page)
            for digest, entry in batch.items():
                if self._unwritten[digest] is entry:
                    del self._unwritten[digest]
        finally:
            self._writing = None
            written.set()

    def _append(self, batch: dict[bytes, _Entry]) -> _Slot:
        has_room = self._slots and self._count(self._slots[-1].page) < ENTRIES_PER_PAGE
        number, page = self._slots.pop() if has_room else self._new_slot()
        added = b"".join(digest + entry.value for digest, entry in batch.items())
        longer = RingPage(
            at=utc_now(),
            serial=page.serial,
            offset=max(page.offset, *(entry.offset for entry in batch.values())),
            entries=page.entries + added,
        )
        self._slots.append(_Slot(number, longer))
        return self._slots[-1]

    def _new_slot(self) -> _Slot:
        serial = self._slots[-1].page.serial + 1 if self._slots else 0
        empty = RingPage(at=utc_now(), serial=serial, offset=0, entries=b"")
        if not (self._slots and self._is_spare(self._slots[0].page, len(self._slots))):
            highest = max((slot.number for slot in self._slots), default=-1)
            return _Slot(highest + 1, empty)
        oldest = self._slots.popleft()
        for digest, value in self._entries_of(oldest.page):
            if self._values.get(digest) == value:  # Otherwise a later page has it too.
                del self._values[digest]
        return _Slot(oldest.number, empty)

    def _count(self, page: RingPage) -> int:
        return len(page.entries) // self._entry_bytes

    def _entries_of(self, page: RingPage) -> Iterator[tuple[bytes, bytes]]:
        for index in range(self._count(page)):
            start = index * self._entry_bytes
            entry = page.entries[start : start + self._entry_bytes]
            yield entry[:_HASH_BYTES], entry[_HASH_BYTES:]
