"""Remembers how far the latest sessions of one results partition have been judged.

Offsets can't say that alone: one open session holds the commit back while thousands close.
"""

import struct
from typing import NamedTuple

from monitor.kafka.reader import KafkaMessage
from monitor.state.ring import ENTRIES_PER_PAGE, HashRing
from monitor.state.rows import RingPage
from monitor.state.table import Table

_PAGES = 512
CAPACITY = (_PAGES - 1) * ENTRIES_PER_PAGE
_PACKED = struct.Struct(">qqq")


class JudgedUpTo(NamedTuple):
    offset: int
    """Of the session's last turn that is done with, on the results topic."""
    timestamp: int
    """The broker's newest time among those turns. It tells them from those of a new topic."""
    verdict: int
    """The offset of its latest Result on the conversations topic, or -1."""

    def covers(self, message: KafkaMessage) -> bool:
        return message.offset <= self.offset and message.timestamp <= self.timestamp


class JudgedSessions:
    def __init__(self, table: Table[RingPage], partition: int) -> None:
        """The table must be caught up with what the partition's last owner wrote."""
        self._ring = HashRing(table, str(partition), _is_spare, value_bytes=_PACKED.size)
        self._ring.load()

    def get(self, session: str) -> JudgedUpTo | None:
        packed = self._ring.get(session)
        return JudgedUpTo(*_PACKED.unpack(packed)) if packed else None

    async def put(self, session: str, judged: JudgedUpTo) -> None:
        """Note how far a session is judged, and return once the broker has it."""
        await self._ring.put(session, judged.offset, _PACKED.pack(*judged))


def _is_spare(_: RingPage, pages: int) -> bool:
    return pages >= _PAGES
