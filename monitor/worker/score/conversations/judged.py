"""Remembers how far the latest sessions of one results partition have been judged.

Offsets can't say that alone: one open session holds the commit back while thousands close. The
entries are written to a ring of pages on the state topic, so they take bounded space. A session
appears only as a hash.
"""

import asyncio
import struct
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

from monitor.common.lru import LruCache
from monitor.kafka.reader import KafkaMessage
from monitor.state.topic import StateTopic

_PAGES = 512
_PER_PAGE = 64
CAPACITY = (_PAGES - 1) * _PER_PAGE
_VERSION = 1
_HEADER = struct.Struct(">BQ")  # The version, and the page's serial number.
_ENTRY = struct.Struct(">8s24s")  # The session's hash, and its Progress.
_PROGRESS = struct.Struct(">qqq")


class Progress(NamedTuple):
    offset: int
    """Of the session's last turn that is done with, on the results topic."""
    timestamp: int
    """The broker's newest time among those turns. It tells them from those of a new topic."""
    verdict: int
    """The offset of its latest Result on the conversations topic, or -1."""

    def covers(self, message: KafkaMessage) -> bool:
        return message.offset <= self.offset and message.timestamp <= self.timestamp


class JudgedSessions:
    def __init__(self, state: StateTopic, partition: int) -> None:
        # Under checkpoint/, which no release holds in memory, and in a version that has own keys.
        self._state = state
        self._prefix = f"checkpoint/sessions/v{_VERSION}/{partition}/"
        self._entries: LruCache[bytes, bytes] = LruCache(CAPACITY)
        self._serial = 0
        self._page = bytearray()
        self._unwritten: dict[int, bytes] = {}
        self._writing = asyncio.Lock()
        self._loaded = False

    async def load(self) -> None:
        """Read what earlier owners of the partition wrote. A second call does nothing."""
        if self._loaded:
            return
        pages: dict[str, tuple[int, bytes]] = {}
        async for slot, message in self._state.entries(self._prefix):
            with suppress(struct.error):
                version, serial = _HEADER.unpack_from(value := message.value or b"")
                if version == _VERSION and not (len(value) - _HEADER.size) % _ENTRY.size:
                    page = serial, value[_HEADER.size :]
                    pages[slot] = max(page, pages.get(slot, page))  # A former owner writes late.
        for serial, entries in sorted(pages.values()):
            self._serial = serial
            self._page = bytearray(entries)
            for session, progress in _ENTRY.iter_unpack(entries):
                self._entries.put(session, progress)
        self._loaded = True

    def get(self, session: str) -> Progress | None:
        packed = self._entries.entries.get(_hash(session))
        return Progress(*_PROGRESS.unpack(packed)) if packed else None

    async def put(self, session: str, progress: Progress) -> None:
        """Note a session's progress, and return once the broker has it."""
        entry = _hash(session), _PROGRESS.pack(*progress)
        self._entries.put(*entry)
        if len(self._page) >= _PER_PAGE * _ENTRY.size:
            self._serial = self._serial + 1
            self._page = bytearray()
        self._page += _ENTRY.pack(*entry)
        self._unwritten[self._serial] = _HEADER.pack(_VERSION, self._serial) + self._page
        async with self._writing:  # One write serves all who waited for it.
            for serial, page in list(self._unwritten.items()):
                await self._state.write(f"{self._prefix}{serial % _PAGES}", page)
                if self._unwritten[serial] is page:
                    del self._unwritten[serial]


def _hash(session: str) -> bytes:
    return blake2b(session.encode(errors="replace"), digest_size=8).digest()
