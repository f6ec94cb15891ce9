"""`drift`: a signal is worse than is usual for the app, or the style of its answers has moved."""

from dataclasses import dataclass, field

from monitor.messages import Alert, stable_id
from monitor.model.observation import Change, Observation
from monitor.model.signals import FAIL, NO_CONTEXT, signal_named
from monitor.model.slices import WHOLE, slice_of
from monitor.model.subjects import Family, Subject
from monitor.watching.baseline.bad_hours import BadHours, DailyPeak
from monitor.watching.baseline.context_skips import ContextSkips
from monitor.watching.incidents.ending import (
    BACK_TO_NORMAL,
    carry_over,
    end_subjects,
    put_behind,
)
from monitor.watching.incidents.incident import Incident
from monitor.watching.incidents.triage import Problem, Triage
from monitor.watching.rules.events import Arrival, Sampled, Tick
from monitor.watching.rules.quality import QualityRule, level_now
from monitor.watching.rules.rule import Recovery, Symptom
from monitor.watching.settings import WatchSettings
from monitor.watching.state import AppState
from monitor.watching.throughput import Counts

_DAILY_RHYTHM = "daily_rhythm"
_RESULTS_TO_RESUME = 50  # Enough to estimate a signal's variance, which an alert doesn't state.
_TURNED_OFF = "Drift alerts were turned off"
_ALL_SKIPS = Subject(Family.NO_CONTEXT)


@dataclass(slots=True)
class Drift(QualityRule):
    kind = "drift"
    has_subjects = True
    keywords_must_be_news = True

    bad_hours: BadHours = field(default_factory=BadHours)
    context_skips: ContextSkips = field(default_factory=ContextSkips)

    def on_result(self, app: AppState, arrival: Arrival) -> list[Alert]:
        for incident in app.incidents.of_kind(self.kind):
            carry_over(app, incident)
        return []

    def on_sample(self, app: AppState, sampled: Sampled) -> list[Alert]:
        seen = sampled.seen
        alerts: list[Alert] = []
        if not sampled.context.settings.enabled:
            app.judgings.detectors.clear()
            for incident in app.incidents.of_kind(self.kind):
                alerts += self._close(app, incident, app.clock, _TURNED_OFF)
            return alerts
        if self.is_settled_since(app, sampled):
            return []
        detector = app.judgings.find_or_start(seen.judging, sampled.arrival.result, app.count)
        detector.add(seen, sampled.context)
        for incident in app.incidents.of_kind(self.kind):
            alerts += self._end_if_over(app, incident)
        if peak := self.bad_hours.news(detector):
            alerts += self._announce(app, peak, seen.at)
        if detector.alarms:
            triage = Triage(app, detector, seen.judging)
            if problem := triage.new_problem():
                alerts += self._open(app, sampled, triage, problem)
        return alerts

    def on_counts(self, app: AppState, new: Counts, settings: WatchSettings) -> None:
        self.context_skips.add(new.no_context, new.scored, new.at, settings.drift)

    def on_tick(self, app: AppState, tick: Tick) -> list[Alert]:
        if not app.throughput.seen:
            return []
        checkup = self._check_skips(tick.settings)
        if isinstance(checkup, Recovery):
            about_skips = next(filter(_is_about_skips, app.incidents.of_kind(self.kind)), None)
            return self._close(app, about_skips, tick.at, checkup.why) if about_skips else []
        if any(subject.family is Family.NO_CONTEXT for subject in app.incidents.subjects()):
            return []
        alert = self.next_episode(app, checkup, tick.at)
        return self.fire(app, Incident(alert, subjects=[_ALL_SKIPS]))

    def on_accepted(self, app: AppState, incident: Incident) -> None:
        for subject in incident.subjects:
            app.judgings.learn_anew(subject, app.incidents.subjects())
        if any(subject.family is Family.NO_CONTEXT for subject in incident.subjects):
            self.context_skips.accept()

    def on_other_accepted(self, app: AppState, accepted: Incident) -> None:
        """Take a fall past the limit as normal too, if it has not tipped a test here yet."""
        usual_rate = accepted.course.usual_rate if accepted.course else None
        subjects = app.incidents.subjects()
        if accepted.alert.kind != "low_quality" or accepted.alert.related_to or usual_rate is None:
            return
        if usual_rate < (accepted.alert.baseline or 0):
            app.judgings.learn_anew(Subject(Family.QUALITY), subjects)

    def on_resolved_elsewhere(self, app: AppState, incident: Incident) -> None:
        for subject in incident.subjects:
            put_behind(app, incident, subject)

    def raises(self, alert: Alert) -> bool:
        return signal_named(alert.signal) is not None

    def resume(self, app: AppState, incident: Incident) -> bool:
        if incident.alert.signal == NO_CONTEXT.name and incident.alert.impact is None:
            app.incidents.next_episode(self.kind)
            incident.subjects = [_ALL_SKIPS]
            return True  # It came from the heartbeats, which will end it too.
        rows = app.window.observations
        change = _change_stated_in(incident.alert, rows)
        incident.subjects = [Subject.of(change.signal, change.where)]
        if len(rows) < _RESULTS_TO_RESUME:
            return False
        incident.change = change
        app.judgings.hold_to(change, rows, app.incidents.subjects())
        return True

    def relative(self, app: AppState, incident: Incident) -> str | None:
        """Join a `low_quality` alert that has no explanation yet, if this is what it saw.

        An app that has long been over its limit must still page when it gets worse.
        """
        alert = incident.alert
        for earlier in app.incidents.of_kind("low_quality"):
            limit = earlier.alert
            is_unexplained = not limit.related_to and len(app.incidents.related_to(limit)) == 1
            is_whole_app = alert.signal == FAIL.name and not alert.suspects
            was_over_limit = is_whole_app and (alert.baseline or 0) > (limit.baseline or 0)
            is_its_cause = alert.severity == "critical" and alert.started_at <= limit.at
            if is_unexplained and is_its_cause and not (earlier.accepted or was_over_limit):
                return limit.id
        return None

    def _open(
        self, app: AppState, sampled: Sampled, triage: Triage, problem: Problem
    ) -> list[Alert]:
        incident = self.incident_for(app, sampled, problem)
        storm = app.incidents.storm(incident.alert)
        if storm.page:
            triage.join(storm.page, problem)
            return []
        alerts = self._end_warnings_under(app, problem.subject)
        triage.take_up(problem.found.change, problem.rows)
        incident.alert = storm.announced(incident.alert)
        incident.subjects = [problem.subject]
        return alerts + self.fire(app, incident)

    def _end_warnings_under(self, app: AppState, subject: Subject) -> list[Alert]:
        """End the warnings about style that a fall in quality now accounts for."""
        alerts: list[Alert] = []
        for incident in app.incidents.of_kind(self.kind):
            is_covered = all(
                each.family is not subject.family
                and each.family in subject.covers
                and subject.where in (WHOLE, each.where)
                for each in incident.subjects
            )
            if is_covered and not incident.orphaned:
                why = "Quality fell too, and a new alert takes over"
                alerts += self._close(app, incident, app.clock, why)
        return alerts

    def _end_if_over(self, app: AppState, incident: Incident) -> list[Alert]:
        if incident.orphaned or _is_about_skips(incident):
            return []
        why = end_subjects(app, incident)
        return self._close(app, incident, app.clock, why) if why else []

    def _close(self, app: AppState, incident: Incident, at: float, why: str) -> list[Alert]:
        alerts = self.end(app, incident, at, why, level_now(app, incident))
        for subject in incident.subjects:
            put_behind(app, incident, subject)
        return alerts

    def _check_skips(self, settings: WatchSettings) -> Symptom | Recovery:
        if not settings.drift.enabled:
            return Recovery(_TURNED_OFF)
        rise = self.context_skips.rise()
        if rise is None:
            return Recovery(BACK_TO_NORMAL)
        return Symptom(
            severity="critical",
            signal=NO_CONTEXT.name,
            headline=f"{NO_CONTEXT.move_in_words(rise.before, rise.after).capitalize()}.",
            since=rise.since,
            details="The rubric needs context, so they are skipped and nothing judges them."
            " Check the retriever and its logging.",
            baseline=NO_CONTEXT.shown(rise.before),
            current=NO_CONTEXT.shown(rise.after),
        )

    def _announce(self, app: AppState, peak: DailyPeak, at: float) -> list[Alert]:
        """Return a notice of bad hours. It is no incident, so it resolves at once."""
        signal = peak.signal
        symptom = Symptom(
            severity="info",
            signal=_DAILY_RHYTHM,
            headline=f"The {signal.title} is usually {signal.in_words(peak.level)}"
            f" {peak.hours_in_words()} UTC, against {signal.in_words(peak.other_hours_level)}"
            " in other hours.",
            since=at,
            details="Drift alerts now allow for that, so check that it is not a daily fault.",
            baseline=signal.shown(peak.other_hours_level),
            current=signal.shown(peak.level),
        )
        notice_id = stable_id(app.name, _DAILY_RHYTHM, *peak.hours)
        notice = self.new_alert(app, symptom, at).model_copy(update={"id": notice_id})
        return [notice, notice.model_copy(update={"status": "resolved"})]


def _is_about_skips(incident: Incident) -> bool:
    """Say whether it came from the heartbeats, so that no result can end it."""
    return incident.alert.signal == NO_CONTEXT.name and not (incident.change or incident.orphaned)


def _change_stated_in(alert: Alert, rows: list[Observation]) -> Change:
    before = alert.baseline or 0
    after = alert.current or 0
    signal = signal_named(alert.signal) or FAIL
    if signal.is_style and after < before:
        signal = signal._replace(mirrored=True)
    where = WHOLE
    if alert.measured_on:
        [(dimension, value)] = alert.measured_on.items()
        seen = (each for row in rows for each in row.slices)  # Only these have a theme's id.
        named = (each for each in seen if each.as_suspect() == alert.measured_on)
        where = next(named, slice_of(dimension, value))
    since = alert.started_at.timestamp()
    return Change(signal, where, signal.watched(before), signal.watched(after), since)
