"""Watches the share of records that are skipped because the whole rubric needs their context.

Those records get no Result, so the only trace of them is a count in the scorers' heartbeats.
"""

from dataclasses import dataclass

from monitor.model.moments import faded_count
from monitor.model.observation import Change, Observation
from monitor.model.packed import PackedFloats
from monitor.model.signals import FAIL, NO_CONTEXT
from monitor.model.slices import WHOLE
from monitor.watching.baseline.detector import DriftDetector
from monitor.watching.baseline.series import DriftContext
from monitor.watching.settings import DriftSettings

_MOST_EARLIER = 2000  # The records from before the first skip that the baseline starts with.
_MOST_AT_ONCE = 200  # The records that one heartbeat adds.
_TRUST = {FAIL: 0.25}  # A count doesn't show sessions or retries, so each record weighs less.
_SKIPPED = PackedFloats({FAIL: 1.0})
_SCORED = PackedFloats({FAIL: 0.0})


@dataclass(slots=True)
class ContextSkips:
    """Runs a drift detector of its own, in which a skipped record counts as a failure."""

    detector: DriftDetector | None = None  # It starts with the first skip.
    scored: int = 0
    per_day: float = 0.0
    at: float = 0.0

    def add(self, skipped: int, scored: int, at: float, settings: DriftSettings) -> None:
        total = skipped + scored
        self.per_day = faded_count(self.per_day, self.at, at) + total
        self.at = max(at, self.at)
        if not self.detector and skipped > 0:
            self.detector = DriftDetector()
            self._feed(self.detector, 0, min(self.scored, _MOST_EARLIER), settings)
        self.scored += scored
        if self.detector and total > 0:
            count = min(total, _MOST_AT_ONCE)
            self._feed(self.detector, round(skipped * count / total), count, settings)

    def rise(self) -> Change | None:
        """Return the change in the share, if it is too high."""
        if not (self.detector and self.detector.alarms):
            return None
        series = self.detector.baseline.whole.series[FAIL]
        before = series.mean(series.shift.usual)
        after = series.evidence.run_level + series.shift.usual
        return Change(NO_CONTEXT, WHOLE, before, after, series.evidence.run_since)

    def accept(self) -> None:
        if self.detector and self.detector.alarms:
            self.detector = self.detector.successor()

    def _feed(
        self, detector: DriftDetector, skipped: int, count: int, settings: DriftSettings
    ) -> None:
        """Add `count` records, with the skipped ones spread evenly among them."""
        context = DriftContext(settings, self.per_day, _TRUST)
        for number in range(count):
            is_skipped = (number + 1) * skipped // count > number * skipped // count
            seen = Observation(self.at, "", 1.0, _SKIPPED if is_skipped else _SCORED, ())
            had_alarm = bool(detector.alarms)
            detector.add(seen, context)
            if had_alarm and not detector.alarms:
                detector.reset_tests()
