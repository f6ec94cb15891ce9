"""Decides what a drift alarm means: a problem of its own, or more of an open incident.

One cause should give one page, however many slices and signals it moves.
"""

from typing import NamedTuple

from monitor.explain.attribution import Attribution, described
from monitor.explain.onset import Onset, onset_within
from monitor.explain.same_cause import began_together, is_due_to, was_there_all_along
from monitor.explain.within import find_standouts
from monitor.model.moments import Sample
from monitor.model.observation import Change, Observation
from monitor.model.signals import FAIL, Signal
from monitor.model.slices import WHOLE, Slice
from monitor.model.subjects import FAULTS, Family, Subject, family_of, fault_of
from monitor.watching.baseline.detector import Alarm, DriftDetector
from monitor.watching.baseline.explaining import LearntNormal, explain_alarm
from monitor.watching.incidents.course import Course, Joined
from monitor.watching.incidents.incident import Incident
from monitor.watching.state import AppState

# The results for which a style alarm waits, and how often it is looked at meanwhile.
_MIN_WAIT = 200
_MAX_WAIT = 1000
_WAIT_STEP = 20
_NO_EVIDENCE = 0.01  # Quality is steady if its evidence is under this share of the threshold.
_RECOVERING = 1  # A style alarm waits on while its CUSUM for recovery is above this.
_MOST_DOUBTED = 25  # The results for which an alarm may wait to be located.
_LOOK_INSIDE_EVERY = 20  # Results.


class Problem(NamedTuple):
    """A change that no open incident has as its subject."""

    found: Attribution
    rows: list[Observation]
    """The latest results that it was found in."""
    besides: list[Slice]
    """The slices that were left out, since they have incidents of their own."""

    @property
    def subject(self) -> Subject:
        return Subject.of(self.found.change.signal, self.found.change.where)


class Triage:
    """Looks at an app just after its detector has taken a result."""

    def __init__(self, app: AppState, detector: DriftDetector, judging: str) -> None:
        self._app = app
        self._detector = detector
        self._judging = judging
        self._drifts = app.incidents.of_kind("drift")

    def new_problem(self) -> Problem | None:
        """Return a problem that needs an alert. One that doesn't is added to its incident."""
        problem = self._alarmed_problem()
        if problem is None:
            return self._problem_inside()
        incident = self._incident_behind(problem)
        if incident is None:
            return problem
        self.join(incident, problem)
        return None

    def take_up(self, change: Change, rows: list[Observation]) -> None:
        """Test for a change's end in its own slice, and leave that slice out of the other tests."""
        during = [row for row in rows if row.at >= change.since]
        results = Sample.of(during, change.signal, change.where).size
        self._detector.doubted = 0
        judgings = self._app.judgings
        judgings.raise_alarm(change, rows, max(1, results))
        judgings.take_up(Subject.of(change.signal, change.where), self._app.incidents.subjects())

    def join(self, incident: Incident, problem: Problem) -> None:
        change = problem.found.change
        subject = problem.subject
        course = incident.course
        is_same_family = incident.change and subject.family is family_of(incident.change.signal)
        if course and is_same_family:
            recent = self._app.latest_failures.besides(problem.besides)
            course.count_earlier(change, problem.rows, recent)
        if is_same_family and subject.where == WHOLE:
            self._move(incident, change, problem.rows)
            return
        self.take_up(change, problem.rows)
        incident.subjects.append(subject)
        if course and subject.family is not Family.STYLE:
            course.joined.append(Joined(change))
            course.add_suspect(subject)

    def _alarmed_problem(self) -> Problem | None:
        alarm = self._unexplained_alarm()
        if alarm is None:
            return None
        family = alarm.subject.family
        rows = self._rows_of(None, family)
        if not any(row.measures(alarm.signal, alarm.where) for row in rows):
            return None
        subjects = self._app.incidents.subjects()
        alerted = {each.family for each in subjects} - {family}
        found = explain_alarm(self._detector, alarm, rows, self._app.sessions.trust, alerted)
        if found.is_in_doubt and not alarm.signal.is_style and self._may_wait():
            return None
        besides = sorted({each.where for each in subjects if family in each.covers} - {WHOLE})
        return Problem(found, rows, besides)

    def _may_wait(self) -> bool:
        """A page that names the wrong slice costs more than a few results' delay."""
        self._detector.doubted += 1
        return self._detector.doubted <= _MOST_DOUBTED

    def _unexplained_alarm(self) -> Alarm | None:
        """A style alarm waits to see if quality falls too, so as to page only once."""
        subjects = self._app.incidents.subjects()
        alarms = [each for each in self._detector.alarms if each.subject not in subjects]
        about_quality = [each for each in alarms if not each.signal.is_style]
        if about_quality:
            return about_quality[0]
        return alarms[0] if alarms and _has_waited(self._detector, alarms) else None

    def _incident_behind(self, problem: Problem) -> Incident | None:
        explaining = (each for each in reversed(self._drifts) if _explains(each, problem))
        return next(explaining, None)

    def _problem_inside(self) -> Problem | None:
        """Look among each incident's own results for a slice that it doesn't account for."""
        if self._detector.count % _LOOK_INSIDE_EVERY:
            return None
        for incident in self._drifts:
            if incident.change and incident.alert.severity == "critical":
                family = family_of(incident.change.signal)
                start = incident.change.since
                rows = [row for row in self._rows_of(incident, family) if row.at >= start]
                if problem := self._look_inside(incident, incident.change.signal, rows):
                    return problem
        return None

    def _look_inside(
        self, incident: Incident, first_signal: Signal, rows: list[Observation]
    ) -> Problem | None:
        """Return a problem that began later. A slice that was always the worst is a suspect."""
        normal = LearntNormal(self._detector.baseline)
        course = incident.course
        noticed_at = incident.alert.at.timestamp()
        for signal in dict.fromkeys([fault_of(first_signal), first_signal]):
            trust = self._app.sessions.trust.get(signal, 1.0)
            for standout in find_standouts(normal, rows, signal, trust, noticed_at):
                change = standout.change
                subject = Subject.of(signal, change.where)
                if course is None or subject in self._app.incidents.subjects():
                    continue
                is_suspect = change.where in course.suspects
                if standout.began_later(is_suspect=is_suspect):
                    is_new = normal.is_new(change.where)
                    onset = Onset(change, [row for row in rows if row.at >= change.since])
                    if is_new:
                        onset = onset_within(rows, signal, change.where, change.before, is_new=True)
                    return Problem(described(onset, [change.where], normal, []), rows, [])
                if standout.is_alone:
                    self._move(incident, change, rows)
                    return None
                if standout.was_always_so and not is_suspect:
                    course.add_suspect(subject)
        return None

    def _move(self, incident: Incident, change: Change, rows: list[Observation]) -> None:
        """Move an incident to where it turns out to be: the whole app, or just one slice."""
        subject = Subject.of(change.signal, change.where)
        for mistaken in [each for each in incident.subjects if each.family is subject.family]:
            incident.subjects.remove(mistaken)
            self._app.judgings.release(mistaken)
        incident.subjects.insert(0, subject)
        self.take_up(change, rows)
        is_measured = self._measure_in(incident, change.where)
        if course := incident.course:
            course.joined = [each for each in course.joined if each.subject in incident.subjects]
            if not is_measured:
                course.joined.append(Joined(change))
            course.add_suspect(subject)

    def _measure_in(self, incident: Incident, where: Slice) -> bool:
        """Give an incident the figures of another slice, if its start is still at hand."""
        start = incident.alert.started_at.timestamp()
        if incident.change is None or self._app.window.observations[0].at > start:
            return False
        signal = incident.change.signal
        before = self._detector.baseline.expected(where, signal, start)
        rows = self._rows_of(incident, family_of(signal))
        during = Sample.of([row for row in rows if row.at >= start], signal, where)
        if before is None or not during.size:
            return False
        change = Change(signal, where, before, during.mean, start)
        suspects = [] if where == WHOLE else [where]
        usual = self._detector.baseline.expected(where, FAIL, start)
        others = self._app.incidents.subjects() - set(incident.subjects)
        recent = self._app.latest_failures.besides([each.where for each in others])
        incident.measure_anew(change, Course.start(change, suspects, rows, recent, usual))
        return True

    def _rows_of(self, owner: Incident | None, family: Family) -> list[Observation]:
        """List the latest results that this incident accounts for, or that none does."""
        return self._app.incidents.results_of(owner, family, self._app.window.under(self._judging))


def _explains(incident: Incident, problem: Problem) -> bool:
    change = problem.found.change
    alert = incident.alert
    if alert.severity == "warning" and not change.signal.is_style:
        return False
    if began_together(change, problem.rows, alert.started_at.timestamp(), alert.at.timestamp()):
        return True
    is_same_signal = incident.change is not None and incident.change.signal == change.signal
    if is_same_signal and incident.course and was_there_all_along(change, incident.course.outside):
        return True
    faults = {FAULTS[each.family] for each in incident.subjects if each.family in FAULTS}
    return any(is_due_to(fault, change, problem.rows) for fault in faults - {change.signal})


def _has_waited(detector: DriftDetector, alarms: list[Alarm]) -> bool:
    waited = detector.count - detector.first_alarm
    if waited < _MIN_WAIT or waited % _WAIT_STEP:
        return False
    if all(detector.series_of(each).evidence.recovery > _RECOVERING for each in alarms):
        return False
    quality = [ratio for signal, ratio in detector.ratios().items() if not signal.is_style]
    return waited >= _MAX_WAIT or not any(_NO_EVIDENCE <= ratio < 1 for ratio in quality)
