"""Remembers the hours in which alarms were on, so that a rhythm knows what was not normal."""

from dataclasses import dataclass, field

from monitor.watching.rhythm import HourSpan
from monitor.watching.signals import STYLE

_MAX_SPANS = 100


@dataclass(slots=True)
class AlarmLog:
    """Keeps one span for alarms that overlap. An alarm about style says nothing of quality."""

    quality: list[HourSpan] = field(default_factory=list)
    style: list[HourSpan] = field(default_factory=list)

    def begin(self, signal: str, since: int, now: int, alarmed: list[str]) -> None:
        """Note a new alarm, given the signals that are alarmed already."""
        spans = self._spans(signal)
        since = min(since, now)
        if spans and (since <= spans[-1][1] or self._is_open(spans, alarmed)):
            first, last = spans.pop()
            since = min(since, first)
            now = max(now, last)
        spans.append((since, now))
        del spans[:-_MAX_SPANS]

    def extend(self, signal: str, hour: int) -> None:
        """Note that an alarmed signal showed no sign of recovery in this hour."""
        spans = self._spans(signal)
        first, last = spans.pop() if spans else (hour, hour)
        spans.append((first, max(last, hour)))

    def forget(self, signal: str, hours: frozenset[int], alarmed: list[str]) -> None:
        """Drop the ended spans that end in these hours, which have turned out to be normal."""
        spans = self._spans(signal)
        cut = -1 if self._is_open(spans, alarmed) else len(spans)
        spans[:cut] = [span for span in spans[:cut] if span[1] not in hours]

    def spans_for(self, signal: str, alarmed: list[str]) -> tuple[list[HourSpan], list[HourSpan]]:
        """Return the spans that bear on a signal: those that have ended, and the open ones."""
        ended: list[HourSpan] = []
        still_open: list[HourSpan] = []
        for spans in (self.quality, self.style) if signal in STYLE else (self.quality,):
            cut = -1 if self._is_open(spans, alarmed) else len(spans)
            ended = ended + spans[:cut]
            still_open = still_open + spans[cut:]
        return ended, still_open

    def _spans(self, signal: str) -> list[HourSpan]:
        return self.style if signal in STYLE else self.quality

    def _is_open(self, spans: list[HourSpan], alarmed: list[str]) -> bool:
        return any(self._spans(signal) is spans for signal in alarmed)
