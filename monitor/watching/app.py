"""Holds all that the watcher knows of one app, and raises the alerts that its results call for."""

import math
import zlib
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from monitor.common.clock import DAY_SECONDS
from monitor.common.text import one_line
from monitor.messages import Alert, AlertKind, Result, stable_id
from monitor.watching import signals
from monitor.watching.attribution import Change, Window, change_point, debiased, explain
from monitor.watching.bad_hours import BadHours
from monitor.watching.canaries import Canaries
from monitor.watching.course import Course, Latest
from monitor.watching.diagnosis import RecentQuestions
from monitor.watching.drift import DriftDetector
from monitor.watching.evidence import NullHypothesis, ShiryaevRoberts
from monitor.watching.impact import Failure, RecentFailures
from monitor.watching.incidents import Incidents, found_late, resolved, to_datetime
from monitor.watching.judge_drift import watch_judge
from monitor.watching.liveness import AppLiveness
from monitor.watching.raised import weigh_raised
from monitor.watching.repeats import Repeats
from monitor.watching.series import DriftContext
from monitor.watching.settings import WatchSettings
from monitor.watching.signals import FAIL, NO_CONTEXT, STYLE, Observation, public_value, shorten
from monitor.watching.slices import WHOLE
from monitor.watching.thresholds import results_per_month
from monitor.watching.weights import OVER_LIMIT, SessionCorrelation, WeightScale

_MAX_JUDGINGS = 4  # The pairs of rubric version and judge that keep a baseline at once.
RETIRED_AFTER = 500  # A pair that judged none of this many results is no longer in use.
_ID_BYTES, _ID_BUCKETS, _IDS_PER_BUCKET = 7, 32, 160  # About 5,000 ids are checked for repeats.
_RECENT = 60  # A resolved alert's `current` is the mean of this many results.
_LIMIT_MONTHS = 100  # An app right at `max_fail_rate` is paged at most once in this many months.
# `low_quality` ends on evidence of log odds this far under the limit, so that it can't flap.
_LIMIT_RECOVERY = 0.7
_MIN_LIMIT = 0.01
_MIN_WAIT, _MAX_WAIT, _WAIT_STEP = 200, 1000, 20  # The results for which a style alarm waits.
_NO_EVIDENCE = 0.01  # Quality is steady if its evidence is under this share of the threshold.
_RECOVERING = 1  # A style alarm waits on while its CUSUM for recovery is above this.


@dataclass(slots=True)
class Arrival:
    result: Result
    at: float
    stale: bool  # It is part of a backlog.
    judge_moved: bool  # A `judge_drift` alert is firing, for any app.
    established: bool  # The watcher has capacity to remember this app's alerts.
    now: float
    preexisting: bool  # It was already in its topic when the consumer group first started.
    updates: bool  # Open alerts get updates.
    questions: RecentQuestions


@dataclass(slots=True)
class AppState:
    name: str
    judged_at: float = 0.0
    offset: int = -1
    revision: int = 0  # The number of checkpoints written.
    count: int = 0  # Its results of any kind.
    clock: float = 0.0  # The time of its newest record.
    per_day: float = 0.0  # A count that decays over a day, so that a burst is not extrapolated.
    ids: dict[int, bytes] = field(default_factory=dict)  # Digests of its latest result ids.
    last_critical: tuple[float, float] = (0.0, 0.0)  # By `clock` and by `judged_at`.
    scale: WeightScale = field(default_factory=WeightScale)
    sessions: SessionCorrelation = field(default_factory=SessionCorrelation)
    repeats: Repeats = field(default_factory=Repeats)
    bad_hours: BadHours = field(default_factory=BadHours)
    window: Window = field(default_factory=Window)
    latest_failures: RecentFailures = field(default_factory=RecentFailures)
    over_limit: ShiryaevRoberts = field(default_factory=ShiryaevRoberts)
    limit: float = -1.0  # The `max_fail_rate` that `over_limit` was gathered against.
    drifts: dict[str, DriftDetector] = field(default_factory=dict)
    canaries: Canaries = field(default_factory=Canaries)
    liveness: AppLiveness = field(default_factory=AppLiveness)
    incidents: Incidents = field(default_factory=Incidents)

    @property
    def has_skips_alert(self) -> bool:
        """Say whether the open drift alert came from heartbeats, so that no result can end it."""
        incident = self.incidents.open.get("drift")
        return bool(incident and incident.alert.signal == NO_CONTEXT and not incident.change)

    def traffic(self, now: float) -> float:
        return self.per_day * math.exp(min(0.0, self.clock - now) / DAY_SECONDS)

    def observe(self, arrival: Arrival, settings: WatchSettings) -> list[Alert]:
        result = arrival.result
        at = arrival.at
        is_canary = result.origin == "canary"
        if self._is_repeat(f"{result.id} {result.judged_at}" if is_canary else result.id):
            return []
        self.count += 1
        if is_canary:
            at = min(max(result.judged_at.timestamp(), 0.0), self.judged_at)
            return watch_judge(self.canaries, self.incidents, result, at, settings.drift.min_change)
        if at > self.clock:
            self.per_day = self.traffic(at)
            self.clock = at
        alerts = self._end_critical_before(arrival, settings) if self.incidents.open else []
        if result.critical and arrival.established:
            alerts += self._critical(arrival)
        if not (result.in_live_sample and (novelty := self.repeats.weight(result, at))):
            return alerts
        self.per_day += 1
        seen = signals.observation_of(result, at, settings.drift.tags)
        raised = result.sampling.raised
        boosts = weigh_raised(seen, raised, self.scale, self.window) if raised else None
        seen.weight *= novelty
        self.window.add(seen, signals.excerpt_of(result))
        arrival.questions.add(result, seen)
        limit = settings.low_quality.max_fail_rate
        session = result.record.session_id
        key = zlib.crc32(session.encode()) if session else None
        muted = self.sessions.add(key, seen.values, limit)
        context = DriftContext(
            settings.drift, self.per_day, self.sessions.trust, muted, limit, boosts
        )
        alerts += self._follow_incidents(arrival, seen)
        alerts += self._watch_limit(arrival, seen, limit, context)
        alerts += self._watch_drift(arrival, seen, context)
        if self.incidents.open and not arrival.stale:
            alerts += self.incidents.confirm(seen)
        return alerts

    def accept(self, alert: Alert, now: float) -> list[Alert]:
        kind = alert.kind
        why = "Accepted as normal"
        if alert in self.incidents.adopted:
            self.incidents.adopted.remove(alert)
            return [resolved(alert, now, why, alert.current)]
        incident = self.incidents.open[kind]
        alerts = self.incidents.resolve(kind, now, why, alert.current)
        self.incidents.settled.pop(kind)
        if kind == "drift":
            self.drifts = {k: d.successor() if d.alarms else d for k, d in self.drifts.items()}
            self.liveness.context_skips.accept()
        elif kind == "judge_drift":
            self.canaries = Canaries()
        elif kind != "critical_output":  # No baseline to move, so keep quiet while it lasts.
            incident.accepted = True
            self.incidents.open[kind] = incident
        return alerts

    def close_silently(self, alert: Alert) -> None:
        """Drop an alert that another process resolved, and the evidence that it rested on."""
        if alert in self.incidents.adopted:
            self.incidents.adopted.remove(alert)
            return
        del self.incidents.open[kind := alert.kind]
        for drift in self.drifts.values() if kind == "drift" else ():
            drift.reset_tests()
        for canary in self.canaries.records.values() if kind == "judge_drift" else ():
            canary.latest.clear()
        if kind == "low_quality":
            self.over_limit.reset()
        elif kind == "judge_failing":
            self.liveness.failing = 0.0

    def end_critical(self, now: float, settings: WatchSettings, wall: bool = False) -> list[Alert]:
        incident = self.incidents.open.get("critical_output")
        if not incident:
            return []
        # By the wall clock, a flood that is scored late is not over while it is being scored.
        last = max(self.last_critical) if wall and not incident.held else self.last_critical[0]
        minutes = settings.critical_output.quiet_minutes
        if now < (end := last + 60 * minutes):
            return []
        why = f"No critical output for {minutes:g} minutes"
        return self.incidents.resolve("critical_output", end, why)

    def _end_critical_before(self, arrival: Arrival, settings: WatchSettings) -> list[Alert]:
        """Go by the time of judging in a backlog, so that its critical outputs are one page."""
        incident = self.incidents.open.get("critical_output")
        if incident and arrival.stale and not incident.held:
            return self.end_critical(self.judged_at, settings, wall=True)
        return self.end_critical(self.clock, settings)

    def _follow_incidents(self, arrival: Arrival, seen: Observation) -> list[Alert]:
        failure = self.latest_failures.add(arrival.result, arrival.at)
        trust = self.sessions.trust
        if not self.incidents.open:
            return []

        def suspects() -> list[str]:
            drift = self.drifts.get(seen.judging)
            rows = [row for row in self.window.observations if row.judging == seen.judging]
            return explain(drift, rows, trust).suspects if drift and drift.alarms else []

        latest = Latest(
            seen, failure, arrival.now, trust, self.window, self.latest_failures, suspects
        )
        return self.incidents.follow(latest, updates=arrival.updates)

    def _is_repeat(self, result_id: str) -> bool:
        digest = blake2b(result_id.encode(), digest_size=_ID_BYTES).digest()
        bucket = self.ids.get(digest[0] % _ID_BUCKETS, b"")
        if digest in bucket:
            return True
        self.ids[digest[0] % _ID_BUCKETS] = bucket[-_IDS_PER_BUCKET * _ID_BYTES :] + digest
        return False

    def _alert(self, kind: AlertKind, result: Result, at: float, **fields: Any) -> Alert:
        alert_id = stable_id(self.name, kind, result.id)
        return Alert(
            id=alert_id, status="firing", kind=kind, app=self.name, at=to_datetime(at), **fields
        )

    def _fire(
        self, kind: AlertKind, arrival: Arrival, change: Change, suspects: list[str], summary: str
    ) -> list[Alert]:
        if arrival.judge_moved or "judge_drift" in self.incidents.open:
            summary += " The judge itself has moved (judge_drift is firing),"
            summary += " which may be the cause."
        alert = self._alert(
            kind,
            arrival.result,
            arrival.at,
            severity="warning" if change.signal in STYLE else "critical",
            signal=signals.public_name(change.signal),
            summary=summary,
            baseline=public_value(change.signal, change.before),
            current=public_value(change.signal, change.after),
            suspects=[dict([signals.slice_parts(key)]) for key in suspects],
            started_at=to_datetime(min(change.since, arrival.at)),
            examples=self.window.examples(change, suspects),
        )
        alert = arrival.questions.describe(alert, change, suspects)
        course = Course.start(change, suspects, self.window, self.latest_failures)
        return self.incidents.fire(alert, arrival.stale, change, course)

    def _recovered(self, kind: AlertKind, why: str) -> list[Alert]:
        current = None
        if (incident := self.incidents.open.get(kind)) and (change := incident.change):
            rows = [
                row for row in self.window.observations[-_RECENT:] if change.signal in row.values
            ]
            if rows := [row for row in rows if change.where in (WHOLE, *row.slices)]:
                total = sum(row.weight * row.values[change.signal] for row in rows)
                current = public_value(change.signal, total / sum(row.weight for row in rows))
        return self.incidents.resolve(kind, self.clock, why, current)

    def _critical(self, arrival: Arrival) -> list[Alert]:
        result = arrival.result
        model = arrival.result.record.model
        alerts = []
        self.last_critical = (self.clock, result.judged_at.timestamp())
        is_history = arrival.stale and arrival.preexisting
        incident = self.incidents.open.get("critical_output")
        if incident and incident.held and not is_history:
            why = "It is from before the monitor started, and a new alert takes over"
            alerts = self.incidents.resolve("critical_output", arrival.at, why)
            incident = None
        course = incident.course if incident else Course(arrival.at)
        if course:
            course.incident.tally.add(Failure.of(result, self.count, arrival.at))
            course.ended_at = max(course.ended_at, arrival.at)
        if incident:
            return []
        names = one_line(", ".join(result.critical), 200)
        summary = f"An output failed {names}, which the rubric marks critical."
        if result.filtered:
            summary = (
                f"The judge's content filter refused an output, so it counts as failing {names}."
            )
        alert = self._alert(
            "critical_output",
            result,
            arrival.at,
            severity="critical",
            signal=shorten(result.critical[0]),
            summary=summary,
            suspects=[{"model": shorten(model)}] if model else [],
            started_at=to_datetime(arrival.at),
            examples=[signals.excerpt_of(result).as_example()],
        )
        if arrival.stale and not is_history:
            alert = found_late(alert, arrival.now)
        return alerts + self.incidents.fire(alert, is_history, course=course)

    def _watch_limit(
        self, arrival: Arrival, seen: Observation, limit: float, context: DriftContext
    ) -> list[Alert]:
        evidence = self.over_limit
        weight = self.scale.relative(seen.weight) * context.trust.get(FAIL, 1.0)
        total = weight * seen.values[FAIL]
        if limit != self.limit:
            self.limit = limit
            evidence.set_null(_bernoulli(limit))
            if limit == 1 or not evidence.alarmed:
                evidence.reset()
                if alerts := self._recovered("low_quality", "The limit was lifted"):
                    return alerts
        if limit == 1 or seen.at < self.incidents.settled.get("low_quality", 0):
            return []
        if evidence.alarmed:
            break_even = _bernoulli(max(limit, _MIN_LIMIT)).break_even(-_LIMIT_RECOVERY)
            if evidence.cusum(weight, total, _LIMIT_RECOVERY, break_even):
                return self._recovered("low_quality", "The fail rate is under the limit again")
            return []
        evidence.threshold = _LIMIT_MONTHS * results_per_month(self.per_day)
        if OVER_LIMIT in context.muted or not evidence.add(1, weight, total, seen.at):
            return []
        change = debiased(*change_point(self.window.observations, FAIL, WHOLE, limit, evidence))
        rate = signals.in_words(FAIL, change.after)
        most = signals.in_words(FAIL, limit)
        summary = f"Fail rate is {rate}, above the limit of {most}."
        if drift := self.incidents.open.get("drift"):
            summary += f" Drift alert {drift.alert.id} says what changed."
        return self._fire("low_quality", arrival, change, [], summary)

    def _watch_drift(
        self, arrival: Arrival, seen: Observation, context: DriftContext
    ) -> list[Alert]:
        if not context.settings.enabled:
            self.drifts.clear()
            return self._recovered("drift", "Drift alerts were turned off")
        if seen.at < self.incidents.settled.get("drift", 0):
            return []
        drift = self.drifts.get(seen.judging) or self._start_drift(seen.judging)
        drift.last_seen = self.count
        drift.add(seen, context)
        can_end = "drift" in self.incidents.open and not self.has_skips_alert
        alerts = self._end_drift(drift) if can_end else []
        if drift.next_fit != self.bad_hours.checked:
            alerts += self.bad_hours.announce(self.name, drift, seen.at)
        if drift.alarms and "drift" not in self.incidents.open and _should_fire(drift):
            rows = [row for row in self.window.observations if row.judging == seen.judging]
            alerts += self._fire("drift", arrival, *explain(drift, rows, context.trust))
        return alerts

    def _start_drift(self, judging: str) -> DriftDetector:
        ranks = {key: (drift.armed, drift.last_seen) for key, drift in self.drifts.items()}
        latest = self.drifts[max(ranks, key=ranks.__getitem__)] if ranks else DriftDetector()
        if len(self.drifts) >= _MAX_JUDGINGS:
            del self.drifts[min(ranks, key=ranks.__getitem__)]
        self.drifts[judging] = latest.successor()
        return self.drifts[judging]

    def _end_drift(self, current: DriftDetector) -> list[Alert]:
        is_warning = self.incidents.open["drift"].alert.severity == "warning"
        if is_warning and current.quality_alarms():
            return self._recovered("drift", "Quality fell too, and a new alert takes over")
        alarmed = [
            drift
            for drift in self.drifts.values()
            if (drift.alarms if is_warning else drift.quality_alarms())
        ]
        if any(self.count - drift.last_seen < RETIRED_AFTER for drift in alarmed):
            return []
        for drift in self.drifts.values():
            if drift.armed:
                drift.reset_tests()
        why = "A new rubric or judge took over" if alarmed else "Back to normal"
        return self._recovered("drift", why)


def _bernoulli(chance: float) -> NullHypothesis:
    return NullHypothesis.of(chance, chance * (1 - chance))


def _should_fire(drift: DriftDetector) -> bool:
    """Say whether to fire. A style alarm waits to see if quality falls too, to page only once."""
    if drift.quality_alarms():
        return True
    waited = drift.count - drift.first_alarm
    if waited < _MIN_WAIT or waited % _WAIT_STEP:
        return False
    tests = [drift.slices[key].series[name].evidence for key, name in drift.alarms]
    if all(test.recovery > _RECOVERING for test in tests):
        return False
    quality = [ratio for name, ratio in drift.ratios().items() if name not in STYLE]
    return waited >= _MAX_WAIT or all(ratio < _NO_EVIDENCE for ratio in quality)
