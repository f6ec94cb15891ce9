"""Watches the share of records that are skipped because the whole rubric needs their context.

Those records get no Result, so the only trace of them is a count in the scorers' heartbeats.
"""

import math
from dataclasses import dataclass

from monitor.common.clock import DAY_SECONDS
from monitor.watching import signals
from monitor.watching.drift import DriftDetector
from monitor.watching.series import DriftContext
from monitor.watching.settings import DriftSettings
from monitor.watching.signals import FAIL, NO_CONTEXT, Observation
from monitor.watching.slices import WHOLE

_MOST_EARLIER, _MOST_AT_ONCE = 2000, 200  # These bound the records that one heartbeat adds.
_TRUST = {FAIL: 0.25}  # A count doesn't show sessions or retries, so each record weighs less.


@dataclass(slots=True)
class ContextSkips:
    """Runs a drift detector of its own, in which a skipped record counts as a failure."""

    detector: DriftDetector | None = None  # It starts with the first skip.
    scored: int = 0
    per_day: float = 0.0
    at: float = 0.0

    def add(self, skipped: int, scored: int, at: float, settings: DriftSettings) -> None:
        decay = math.exp(min(0.0, self.at - at) / DAY_SECONDS)
        self.at = max(at, self.at)
        self.per_day = self.per_day * decay + skipped + scored
        if not self.detector and skipped > 0:
            self.detector = DriftDetector()
            self._feed(self.detector, 0, min(self.scored, _MOST_EARLIER), settings)
        self.scored += scored
        if self.detector and (total := skipped + scored) > 0:
            count = min(total, _MOST_AT_ONCE)
            self._feed(self.detector, round(skipped * count / total), count, settings)

    def rise(self) -> tuple[str, float, float, float] | None:
        """Return the summary, start, usual share and present share, if the share is too high."""
        if not (self.detector and self.detector.alarms):
            return None
        series = self.detector.slices[WHOLE].series[FAIL]
        run = series.evidence.run_total / series.evidence.run_weight + series.shift.usual
        before, after = (round(x, 4) for x in (series.level(FAIL, series.shift.usual)[0], run))
        old, new = (signals.in_words(NO_CONTEXT, share) for share in (before, after))
        summary = (
            f"Share of records with no context rose from {old} to {new}. The rubric needs context,"
            " so they are skipped and nothing judges them. Check the retriever and its logging."
        )
        return summary, series.evidence.run_since, before, after

    def accept(self) -> None:
        if self.detector and self.detector.alarms:
            self.detector = self.detector.successor()

    def _feed(
        self, detector: DriftDetector, skipped: int, count: int, settings: DriftSettings
    ) -> None:
        """Add `count` records, with the skipped ones spread evenly among them."""
        context = DriftContext(settings, self.per_day, _TRUST, [], 1.0)
        for number in range(count):
            is_skipped = (number + 1) * skipped // count > number * skipped // count
            seen = Observation(self.at, "", 1.0, {FAIL: float(is_skipped)}, [])
            had_alarm = bool(detector.alarms)
            detector.add(seen, context)
            if had_alarm and not detector.alarms:
                detector.reset_tests()
