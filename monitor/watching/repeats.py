"""Weighs repeats of one input, since a retried request is one piece of evidence and not ten."""

import math
import zlib
from dataclasses import dataclass, field

from monitor.common.text import short_digest
from monitor.messages import Result

_WINDOW = 600  # The seconds within which the same input is a repeat.
_COPY_WEIGHT = 0.05  # With no ids, a copy may be a retry or another user.
_MANY_COPIES, _COPY_MEMORY = 30, 500  # More copies among about so many results are real traffic.
_MAX_ENTRIES = 2000
_TIDY_EVERY = 100
_FEW_COPIES = 2


@dataclass(slots=True)
class Repeats:
    count: int = 0
    senders: dict[int, float] = field(default_factory=dict)  # By input and id, when it counted.
    # By input with no ids: its last time, the last `count`, and its decaying number of copies.
    copies: dict[int, tuple[float, int, float]] = field(default_factory=dict)

    def weight(self, result: Result, at: float) -> float:
        """Add a result, and return how much of a new piece of evidence it is, from 0 to 1."""
        record = result.record
        digest = result.input_digest
        if digest is None:
            if not record.input:
                return 1.0
            digest = short_digest(record.input)
        self.count += 1
        if not self.count % _TIDY_EVERY:
            self._tidy(at)
        if not (record.user_id or record.session_id):
            window = float(_WINDOW)
            if raised := result.sampling.raised:
                # A raise sees more copies of a popular question, which must not weigh less for it.
                window *= raised.base_probability / (result.sampling.probability or 1)
            return self._copy_weight(digest, at, window)
        keys = [
            zlib.crc32(f"{digest} {kind} {name}".encode(errors="replace"))
            for kind, name in (("user", record.user_id), ("session", record.session_id))
            if name
        ]
        if any(abs(at - self.senders.get(key, math.inf)) < _WINDOW for key in keys):
            return 0.0
        for key in keys:
            self.senders.pop(key, None)
            self.senders[key] = at
        return 1.0

    def _copy_weight(self, digest: int, at: float, window: float) -> float:
        if (last := self.copies.pop(digest, None)) is None:
            self.copies[digest] = (at, self.count, 1.0)
            return 1.0
        copies = 1 + self._copies_left(last)
        self.copies[digest] = (at, self.count, copies)
        return _COPY_WEIGHT if abs(at - last[0]) < window and copies <= _MANY_COPIES else 1.0

    def _copies_left(self, entry: tuple[float, int, float]) -> float:
        return entry[2] * math.exp((entry[1] - self.count) / _COPY_MEMORY)

    def _tidy(self, now: float) -> None:
        senders = list(self.senders.items())[-_MAX_ENTRIES:]
        self.senders = {key: at for key, at in senders if now - at < _WINDOW}
        self.copies = {
            digest: entry
            for digest, entry in list(self.copies.items())[-_MAX_ENTRIES:]
            if now - entry[0] < _WINDOW or self._copies_left(entry) > _FEW_COPIES
        }
