"""Remembers, on the state topic, which of a partition's runs already have their Result.

Offsets can't say it: a message that is held for one open run also carries spans of finished ones,
and is read again after a crash. The same memory makes a span that comes late a skip.

Hashes of trace ids are kept in a ring of Notes, whose `offset` is the last message with a span of
theirs. A Note is overwritten only once the commit has passed that, so no key is ever deleted.
"""

import asyncio
from base64 import b64decode, b64encode
from collections import deque
from datetime import timedelta
from hashlib import blake2b

from monitor.common.clock import utc_now
from monitor.kafka.offsets import OffsetTracker
from monitor.state.topic import Note, StateTopic

_HASH_BYTES = 8
_RUNS_PER_NOTE = 64
_LINGER_SECONDS = 0.1  # Runs that end this close together share one write.
# For late spans, a run is remembered for an hour, within these bounds on the size of the ring.
_KEPT = timedelta(hours=1)
_MIN_NOTES = 100
_MAX_NOTES = 1000


def run_hash(trace_id: str) -> bytes:
    return blake2b(trace_id.encode(errors="replace"), digest_size=_HASH_BYTES).digest()


class ClosedRuns:
    def __init__(self, state: StateTopic, name: str, offsets: OffsetTracker) -> None:
        self._state = state
        self._prefix = f"runs/{name}/"
        self._offsets = offsets
        self._ring: deque[tuple[int, Note]] = deque()  # Oldest first, each with its key's number.
        self._hashes: set[bytes] = set()
        self._unwritten: dict[bytes, int] = {}
        self._writing: asyncio.Event | None = None
        self.loaded = asyncio.Event()

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._hashes

    async def load(self, *, afresh: bool) -> None:
        """Take over the last owner's Notes, or delete them if everything is to be judged again."""
        notes = {k: note for k, note in self._state.notes.items() if k.startswith(self._prefix)}
        if afresh:
            await asyncio.gather(*(self._state.write(key, None) for key in notes))
            notes.clear()
        for key, note in sorted(notes.items(), key=lambda entry: entry[1].at):
            self._ring.append((int(key.removeprefix(self._prefix)), note))
            self._hashes.update(_hashes_in(note))
        self.loaded.set()

    async def add(self, digest: bytes, last_offset: int) -> None:
        """Note a run as closed, and return once the broker has that.

        One caller writes for all who wait. A lock would let them go one turn of the loop apart,
        which is too slow while large messages are being read.
        """
        self._unwritten[digest] = last_offset
        while digest in self._unwritten:
            if self._writing:
                await self._writing.wait()
                continue
            self._writing = written = asyncio.Event()
            try:
                await asyncio.sleep(_LINGER_SECONDS)
                await self._write(batch := dict(self._unwritten))
                self._unwritten = {h: at for h, at in self._unwritten.items() if h not in batch}
            finally:
                self._writing = None
                written.set()

    async def _write(self, batch: dict[bytes, int]) -> None:
        if self._ring and len(_hashes_in(self._ring[-1][1])) < _RUNS_PER_NOTE:
            number, note = self._ring.pop()
        else:
            number = self._free_number()
            note = Note(at=utc_now())
        packed = b64encode(b64decode(note.metadata) + b"".join(batch)).decode()
        note = Note(at=utc_now(), offset=max(note.offset, *batch.values()), metadata=packed)
        self._ring.append((number, note))
        self._hashes.update(batch)
        await self._state.write(f"{self._prefix}{number}", note)

    def _free_number(self) -> int:
        if len(self._ring) >= _MIN_NOTES:
            number, oldest = self._ring[0]
            is_old = utc_now() - oldest.at > _KEPT or len(self._ring) >= _MAX_NOTES
            if is_old and oldest.offset < self._offsets.lowest_unfinished:
                self._hashes.difference_update(_hashes_in(self._ring.popleft()[1]))
                return number
        return max((number for number, _ in self._ring), default=-1) + 1


def _hashes_in(note: Note) -> list[bytes]:
    packed = b64decode(note.metadata)
    return [packed[start : start + _HASH_BYTES] for start in range(0, len(packed), _HASH_BYTES)]
