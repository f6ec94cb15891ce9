"""Notices from the scorers' heartbeats that records wait longer and longer to be judged."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from monitor.common.text import duration_in_words, one_line
from monitor.messages import Heartbeat
from monitor.watching.liveness import Checkup, Symptom

SIGNAL = "falling_behind"
_SPAN_SECONDS = 50  # The backlog must grow over each of two such spans.
_LEAST_GROWTH = 0.05  # The seconds that the wait must grow by, each second.
_LONG_WAIT = 15  # At this many times the limit, a wait counts even if the backlog is shrinking.


class _Reading(NamedTuple):
    at: float
    waited: float
    lag: int


class BacklogTrend:
    """A burst makes its last record wait too, so the number of waiting messages must also grow."""

    def __init__(self) -> None:
        self._readings: deque[_Reading] = deque()

    def check(self, running: Sequence[Heartbeat], now: float, limit: float) -> Checkup:
        if not (scorers := [beat for beat in running if beat.scores]):
            return None
        slowest = max(scorers, key=lambda beat: beat.waited_seconds)
        last = _Reading(now, slowest.waited_seconds, sum(beat.lag for beat in scorers))
        readings = self._readings
        readings.append(last)
        while len(readings) > 1 and now - readings[1].at >= 2 * _SPAN_SECONDS:
            readings.popleft()
        if last.waited < limit / 2:
            # A scorer that has just started does not know yet, and must not end the alert.
            knows = not last.lag or any(a.seen for beat in scorers for a in beat.apps.values())
            return "Scoring has caught up" if knows else None
        first = readings[0]
        middle = readings[len(readings) // 2]
        if last.waited < limit or now - first.at < 2 * _SPAN_SECONDS:
            return None
        growth = (last.waited - first.waited) / (now - first.at)
        piling_up = all(a.lag < b.lag for a, b in pairwise((first, middle, last)))
        very_late = last.waited >= _LONG_WAIT * limit and (piling_up or growth >= _LEAST_GROWTH)
        if not (very_late or (piling_up and growth >= _LEAST_GROWTH)):
            return None
        summary = (
            f"Scoring is falling behind: records wait {duration_in_words(last.waited)} for the"
            f" judge, and {last.lag:,} messages are queued, so alerts come late."
            f" {one_line(slowest.bottleneck or 'Lower sampling.rate.', 300)}"
        )
        return Symptom("warning", SIGNAL, summary, now - last.waited, limit, round(last.waited))
