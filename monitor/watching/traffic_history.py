"""Remembers four weeks of an app's traffic, to tell a quiet night or weekend from an outage."""

import struct
from dataclasses import dataclass
from statistics import median_high

_BIN, _CELL, _MOST = 900, 2, 1000  # The seconds and bytes of a bin, and the count that fills it.
_HOUR, _DAY, _WEEK = (seconds // _BIN for seconds in (3600, 86_400, 7 * 86_400))
_KEPT = 4 * _WEEK + _DAY
_SHORT_QUIET = 4 * _HOUR
_LONGEST_QUIET = 4 * _DAY  # A longer silence is never usual, and is not learnt.
# From the start of the epoch's weeks, on a Thursday in UTC, the weekend in any time zone.
_WEEKEND = range(_DAY + 10 * _HOUR, 4 * _DAY + 12 * _HOUR)


@dataclass(slots=True)
class TrafficHistory:
    first: int = 0  # The number of the first bin.
    counts: bytes = b""  # The records scored in each quarter of an hour.

    def add(self, count: int, at: float, previous: float) -> None:
        """Count records at a time. Nothing was scored since the time `previous`."""
        now = int(at // _BIN)
        silent_from = int(previous // _BIN) + 1
        self._assume_usual(now if now - silent_from > _LONGEST_QUIET else silent_from)
        if not self.counts:
            self.first = now
        start = max(0, now - self.first) * _CELL
        counts = self.counts.ljust(start + _CELL, b"\0")
        total = min(_MOST, count + struct.unpack_from("<H", counts, start)[0])
        counts = counts[:start] + struct.pack("<H", total) + counts[start + _CELL :]
        self.counts = counts[-_KEPT * _CELL :]
        self.first += (len(counts) - len(self.counts)) // _CELL

    def usually_fewer(self, count: float, since: float, until: float) -> bool:
        """Say whether these hours usually bring fewer than `count` records. False if not known.

        The same hours of earlier weeks decide, and until there are two of those, earlier days.
        """
        start = since / _BIN
        end = until / _BIN
        if not self.counts or end - start > _LONGEST_QUIET:
            return False
        weeks = sorted(self._earlier(start, end, _WEEK, 4))
        if len(weeks) > 1:
            return weeks[1] < count  # Not the lowest, which may have been an outage.
        if weeks and weeks[0] < count and int(end) % _WEEK in _WEEKEND:
            return True
        days = self._earlier(start, end, _DAY, 7)
        return bool(days) and median_high(days) < count

    def _earlier(self, start: float, end: float, period: int, most: int) -> list[float]:
        """Count the records in each earlier period, give or take an hour for a change of clocks."""
        windows = [(start + slip, end + slip) for slip in (-_HOUR, 0, _HOUR)]
        if end - start > _SHORT_QUIET:  # It may begin at closing time and end at opening time.
            windows = [(start + _HOUR, end - _HOUR)]
        return [
            min(self._between(since - back, until - back) for since, until in windows)
            for back in range(period, (most + 1) * period, period)
            if start - back >= self.first
        ]

    def _between(self, start: float, end: float) -> float:
        start = max(0.0, start - self.first)
        end = max(0.0, end - self.first)
        cells = self.counts[int(start) * _CELL : (int(end) + 1) * _CELL]
        cells = cells.ljust((int(end) + 1 - int(start)) * _CELL, b"\0")
        counts: tuple[int, ...] = struct.unpack(f"<{len(cells) // _CELL}H", cells)
        return sum(counts) - counts[0] * (start % 1) - counts[-1] * (1 - end % 1)

    def _assume_usual(self, until: int) -> None:
        """Fill bins that were not watched, or were one long outage, from the week before."""
        missing = until - self.first - len(self.counts) // _CELL
        if missing > _KEPT or (missing > 0 and len(self.counts) < _WEEK * _CELL):
            self.counts = b""
        elif missing > 0:
            week = self.counts[-_WEEK * _CELL :]
            self.counts += (week * (1 + missing // _WEEK))[: missing * _CELL]
