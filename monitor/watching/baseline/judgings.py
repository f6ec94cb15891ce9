"""Keeps an app's drift detectors: one for each pair of a rubric version and a judge."""

from dataclasses import dataclass, field
from statistics import pvariance

from monitor.messages import Result
from monitor.model.moments import Moments
from monitor.model.observation import Change, Observation
from monitor.model.signals import Signal
from monitor.model.slices import Slice
from monitor.model.subjects import Subject, family_of
from monitor.watching import limits
from monitor.watching.baseline.baseline import MIN_BASELINE
from monitor.watching.baseline.definitions import Definitions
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

    def find_or_start(self, judging: str, result: Result, app_count: int) -> DriftDetector:
        """Return the detector for the app's newest result.

        A new one inherits the rhythms, and the baselines of the signals that mean the same.
        """
        detector = self.detectors.get(judging)
        if detector is None:
            detector = self._start(Definitions.of(result))
            self._make_space(app_count)
            self.detectors[judging] = detector
        elif not detector.definitions.rubric:
            detector.definitions = Definitions.of(result)
        detector.last_seen = app_count
        return detector

    def alarmed_for(self, subject: Subject) -> list[DriftDetector]:
        return [
            detector
            for detector in self.detectors.values()
            if any(alarm.subject == subject for alarm in detector.alarms)
        ]

    def take_up(self, subject: Subject, open_subjects: set[Subject]) -> None:
        """Leave a subject's results to its own tests from now on."""
        for detector in self.detectors.values():
            detector.discount(subject, open_subjects | {subject})

    def release(self, subject: Subject) -> None:
        for detector in self.detectors.values():
            detector.release(subject)

    def learn_anew(self, subject: Subject, others: set[Subject]) -> None:
        """Forget each level that a subject's results bear on, unless another incident needs it."""

        def keeps(where: Slice, signal: Signal) -> bool:
            is_touched = subject.overlaps(where) and family_of(signal) in subject.covers
            return not is_touched or Subject.of(signal, where) in others

        for judging, detector in self.detectors.items():
            self.detectors[judging] = detector.successor(keeps)

    def hold_to(self, change: Change, rows: list[Observation], others: set[Subject]) -> None:
        """Put the newest result's detector in alarm over a change that it did not find itself.

        It may have known only the incident, and would learn that as normal. So it takes the level
        from before the change, and its alarm ends when the results are back at that.
        """
        detector = self.detectors.get(rows[-1].judging)
        if not (detector and any(change.signal in row.values for row in rows)):
            return  # Nothing is left to measure, so the incident ends with the next result.
        subject = Subject.of(change.signal, change.where)
        if not _was_learnt_before(detector, change):
            self.learn_anew(subject, others - {subject})
        self.raise_alarm(change, rows, _STATED_WEIGHT)
        self.take_up(subject, others)

    def raise_alarm(self, change: Change, rows: list[Observation], weight: float) -> None:
        """Start the test for a change's end, in a slice whose own test may not have tipped."""
        signal = change.signal
        detector = self.detectors[rows[-1].judging]
        slices = detector.baseline.slices
        state = slices.setdefault(change.where, SliceState(last_seen=detector.count))
        series = state.series.setdefault(signal, Series())
        if series.baseline.weight < MIN_BASELINE:
            values = [row.values[signal] for row in rows if signal in row.values]
            variance = change.before * (1 - change.before) if signal.is_rate else pvariance(values)
            series.baseline = Moments.of_level(_STATED_WEIGHT, change.before, variance)
        if not series.evidence.alarmed:
            series.evidence.assume_alarm(change.since, weight, change.after - series.shift.usual)
            detector.note_alarm(Alarm(change.where, signal), rows[-1].at)

    def _start(self, definitions: Definitions) -> DriftDetector:
        def closeness(each: DriftDetector) -> tuple[bool, bool, int]:
            is_same_rubric = each.definitions.rubric == definitions.rubric
            return each.baseline.is_armed, is_same_rubric, each.last_seen

        earlier = max(self.detectors.values(), key=closeness, default=DriftDetector())
        detector = earlier.successor(lambda _, each: definitions.shares(each, earlier.definitions))
        detector.definitions = definitions
        return detector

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
