"""`drift`: a signal is worse than is usual for the app, or the style of its answers has moved."""

from dataclasses import dataclass, field

from monitor.common.clock import HOUR_SECONDS
from monitor.messages import Alert, stable_id
from monitor.model.observation import Change, Observation
from monitor.model.signals import FAIL, NO_CONTEXT, signal_named
from monitor.model.slices import WHOLE, Slice, slice_of
from monitor.watching.baseline.bad_hours import BadHours, DailyPeak
from monitor.watching.baseline.context_skips import ContextSkips
from monitor.watching.baseline.detector import DriftDetector
from monitor.watching.baseline.explaining import explain_alarm
from monitor.watching.baseline.judgings import is_retired
from monitor.watching.incidents.incident import Incident
from monitor.watching.rules.events import Arrival, Sampled, Tick
from monitor.watching.rules.quality import QualityRule
from monitor.watching.rules.rule import Checkup, Recovery, Symptom
from monitor.watching.settings import WatchSettings
from monitor.watching.state import AppState
from monitor.watching.throughput import Counts

_DAILY_RHYTHM = "daily_rhythm"
# The results for which a style alarm waits, and how often it is looked at meanwhile.
_MIN_WAIT = 200
_MAX_WAIT = 1000
_WAIT_STEP = 20
_NO_EVIDENCE = 0.01  # Quality is steady if its evidence is under this share of the threshold.
_RECOVERING = 1  # A style alarm waits on while its CUSUM for recovery is above this.
_RESULTS_TO_RESUME = 50  # Enough to estimate a signal's variance, which an alert doesn't state.
_TURNED_OFF = "Drift alerts were turned off"
_BACK_TO_NORMAL = "Back to normal"


@dataclass(slots=True)
class Drift(QualityRule):
    kind = "drift"
    related_kind = "low_quality"
    keywords_must_be_news = True

    bad_hours: BadHours = field(default_factory=BadHours)
    context_skips: ContextSkips = field(default_factory=ContextSkips)

    def on_result(self, app: AppState, arrival: Arrival) -> list[Alert]:
        if incident := self.incident(app):
            _carry_over(app, incident)
        return []

    def on_sample(self, app: AppState, sampled: Sampled) -> list[Alert]:
        seen = sampled.seen
        if not sampled.context.settings.enabled:
            app.judgings.detectors.clear()
            return self.recovered(app, _TURNED_OFF)
        if self.is_settled_since(app, sampled):
            return []
        detector = app.judgings.find_or_start(seen.judging, app.count)
        detector.add(seen, sampled.context)
        alerts = self._end_if_over(app, detector)
        if peak := self.bad_hours.news(detector):
            alerts += self._announce(app, peak, seen.at)
        if detector.alarms and not self.incident(app) and _should_fire(detector):
            rows = app.window.under(seen.judging)
            found = explain_alarm(detector, rows, sampled.context.trust)
            alerts += self.fire_for(app, sampled, found)
        return alerts

    def on_counts(self, app: AppState, new: Counts, settings: WatchSettings) -> None:
        self.context_skips.add(new.no_context, new.scored, new.at, settings.drift)

    def on_tick(self, app: AppState, tick: Tick) -> list[Alert]:
        incident = self.incident(app)
        if not app.throughput.seen or (incident and not _is_about_skips(incident)):
            return []
        return self.act_on(app, self._check_skips(tick.settings), tick.at)

    def on_accepted(self, app: AppState, incident: Incident) -> None:
        app.judgings.learn_anew_where_alarmed()
        self.context_skips.accept()

    def on_resolved_elsewhere(self, app: AppState) -> None:
        for detector in app.judgings.detectors.values():
            detector.reset_tests()

    def raises(self, alert: Alert) -> bool:
        return signal_named(alert.signal) is not None

    def resume(self, app: AppState, incident: Incident) -> bool:
        if incident.alert.signal == NO_CONTEXT.name and incident.alert.impact is None:
            app.incidents.next_episode(self.kind)
            return True  # It came from the heartbeats, which will end it too.
        if len(app.window.observations) < _RESULTS_TO_RESUME:
            return False
        incident.change = _change_stated_in(incident.alert, app.window.observations)
        app.judgings.hold_to(incident.change, app.window.observations)
        return True

    def find_suspects(self, app: AppState, seen: Observation) -> list[Slice]:
        detector = app.judgings.detectors.get(seen.judging)
        if not (detector and detector.alarms):
            return []
        return explain_alarm(detector, app.window.under(seen.judging), app.sessions.trust).suspects

    def belongs_with(self, alert: Alert, earlier: Alert) -> bool:
        """An app that has long been over its limit must still page when it gets worse."""
        began_later = (alert.started_at - earlier.at).total_seconds() > HOUR_SECONDS
        is_whole_app = alert.signal == FAIL.name and not alert.suspects
        was_over_limit = is_whole_app and (alert.baseline or 0) > (earlier.baseline or 0)
        return not (began_later or was_over_limit)

    def _end_if_over(self, app: AppState, current: DriftDetector) -> list[Alert]:
        incident = self.incident(app)
        if not incident or incident.orphaned or _is_about_skips(incident):
            return []
        is_warning = incident.alert.severity == "warning"
        if is_warning and current.quality_alarms():
            return self.recovered(app, "Quality fell too, and a new alert takes over")
        detectors = app.judgings.detectors.values()
        if is_warning:
            alarmed = [each for each in detectors if each.alarms]
        else:
            alarmed = [each for each in detectors if each.quality_alarms()]
        if not all(is_retired(each, app.count) for each in alarmed):
            return []
        for detector in detectors:
            if detector.baseline.is_armed:
                detector.reset_tests()
        why = "A new rubric or judge took over" if alarmed else _BACK_TO_NORMAL
        return self.recovered(app, why)

    def _check_skips(self, settings: WatchSettings) -> Checkup:
        if not settings.drift.enabled:
            return Recovery(_TURNED_OFF)
        rise = self.context_skips.rise()
        if rise is None:
            return Recovery(_BACK_TO_NORMAL)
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


def _should_fire(detector: DriftDetector) -> bool:
    """Say whether to fire. A style alarm waits to see if quality falls too, to page only once."""
    if detector.quality_alarms():
        return True
    waited = detector.count - detector.first_alarm
    if waited < _MIN_WAIT or waited % _WAIT_STEP:
        return False
    if all(detector.series_of(each).evidence.recovery > _RECOVERING for each in detector.alarms):
        return False
    quality = [ratio for signal, ratio in detector.ratios().items() if not signal.is_style]
    return waited >= _MAX_WAIT or all(ratio < _NO_EVIDENCE for ratio in quality)


def _carry_over(app: AppState, incident: Incident) -> None:
    """Hand an open drift to the rubric or judge that replaces the one under which it was found."""
    detectors = app.judgings.detectors
    retired = [each for each in detectors.values() if each.alarms and is_retired(each, app.count)]
    rows = app.window.observations
    if not (retired and rows and incident.change and incident.course):
        return
    successor = detectors.get(rows[-1].judging)
    if successor is None or any(successor is each for each in retired):
        return
    lasted = incident.course.incident.tally.results + incident.course.tail.tally.results
    if successor.count > lasted:
        return  # It is older than the incident, so its own baseline is sound.
    # The verdict means the same under any rubric, while a criterion may be reworded or gone.
    change = _change_of_fail_rate(retired[0], incident.change.since) or incident.change
    if any(change.signal in row.values for row in rows):
        for detector in retired:
            detector.reset_tests()
        app.judgings.hold_to(change, rows)


def _change_of_fail_rate(detector: DriftDetector, since: float) -> Change | None:
    alarm = min((each for each in detector.alarms if each.signal == FAIL), default=None)
    learnt = detector.baseline.learnt_series(alarm.where, FAIL) if alarm else None
    if not (alarm and learnt):
        return None
    level = detector.series_of(alarm).evidence.run_level
    return Change(FAIL, alarm.where, learnt.baseline.mean, level, since)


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
