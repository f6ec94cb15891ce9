"""Keeps an app's drift detectors: one for each pair of a rubric version and a judge."""

from dataclasses import dataclass, field
from statistics import pvariance

from monitor.model.moments import Moments
from monitor.model.observation import Change, Observation
from monitor.watching import limits
from monitor.watching.baseline.detector import Alarm, DriftDetector
from monitor.watching.baseline.series import Series
from monitor.watching.baseline.slices import SliceState

_RETIRED_AFTER = 500  # A pair that judged none of this many results is no longer in use.
_STATED_WEIGHT = 200  # The levels that an alert states count as this many results.


def is_retired(detector: DriftDetector, app_count: int) -> bool:
    return app_count - detector.last_seen >= _RETIRED_AFTER


@dataclass(slots=True)
class Judgings:
    detectors: dict[str, DriftDetector] = field(default_factory=dict)

    def in_use(self, app_count: int) -> list[DriftDetector]:
        return [each for each in self.detectors.values() if not is_retired(each, app_count)]

    def find_or_start(self, judging: str, app_count: int) -> DriftDetector:
        """Return the detector for the app's newest result. A new one inherits the rhythms."""
        if judging not in self.detectors:
            latest = max(
                self.detectors.values(),
                key=lambda each: (each.baseline.is_armed, each.last_seen),
                default=DriftDetector(),
            )
            self._make_space(app_count)
            self.detectors[judging] = latest.successor()
        detector = self.detectors[judging]
        detector.last_seen = app_count
        return detector

    def learn_anew_where_alarmed(self) -> None:
        for judging, detector in self.detectors.items():
            if detector.alarms:
                self.detectors[judging] = detector.successor()

    def hold_to(self, change: Change, rows: list[Observation]) -> None:
        """Put the newest result's detector in alarm over a change that it did not find itself.

        It may have known only the incident, and would learn that as normal. So it takes the level
        from before the change, and its alarm ends when the results are back at that.
        """
        signal = change.signal
        judging = rows[-1].judging
        values = [row.values[signal] for row in rows if signal in row.values]
        detector = self.detectors.get(judging)
        if not (values and detector):
            return  # Nothing is left to measure, so the incident ends with the next result.
        if not _was_learnt_before(detector, change):
            detector = detector.successor()
            self.detectors[judging] = detector
        slices = detector.baseline.slices
        state = slices.setdefault(change.where, SliceState(last_seen=detector.count))
        series = state.series.setdefault(signal, Series())
        if not series.baseline.weight:
            variance = change.before * (1 - change.before) if signal.is_rate else pvariance(values)
            series.baseline = Moments.of_level(_STATED_WEIGHT, change.before, variance)
        if not series.evidence.alarmed:
            series.evidence.assume_alarm(change.since, _STATED_WEIGHT, change.after)
            detector.note_alarm(Alarm(change.where, signal), rows[-1].at)

    def _make_space(self, app_count: int) -> None:
        if len(self.detectors) < limits.JUDGINGS.most:
            return

        def worth(judging: str) -> tuple[bool, bool, bool, int]:
            detector = self.detectors[judging]
            in_use = not is_retired(detector, app_count)
            return in_use, bool(detector.alarms), detector.baseline.is_armed, detector.last_seen

        limits.JUDGINGS.reached()
        del self.detectors[min(self.detectors, key=worth)]


def _was_learnt_before(detector: DriftDetector, change: Change) -> bool:
    """A level that is a quarter of the way to the incident's was learnt during the incident."""
    learnt = detector.baseline.expected(change.where, change.signal, change.since)
    if learnt is None or not detector.baseline.is_armed:
        return False
    return learnt < change.before + (change.after - change.before) / 4
