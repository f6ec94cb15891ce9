"""Tracks an app's open incidents, one of each kind at most, and when their alerts go out."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from monitor.common.text import duration_in_words, one_line
from monitor.messages import Alert, AlertKind
from monitor.watching import signals
from monitor.watching.attribution import Change
from monitor.watching.course import Course, Latest, News
from monitor.watching.signals import FAIL, Observation, public_value
from monitor.watching.slices import WHOLE

_CONFIRMED = 4.0  # The log likelihood ratio at which fresh results confirm a held alert.
_MIN_RATE, _MAX_SLOPE = 0.01, 1.5  # These bound what one result adds, so that it takes several.
_RELATED: dict[AlertKind, AlertKind] = {"drift": "low_quality", "low_quality": "drift"}
_SAME_ONSET_SECONDS = 3600
_LONGEST_SUMMARY = 900
_BEGAN_AS = " It began as: "


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def first_summary(alert: Alert) -> str:
    """Return the words with which the alert fired, without the news of an update."""
    return alert.summary.partition(_BEGAN_AS)[2] or alert.summary


def resolved(
    alert: Alert, at: float, why: str, current: float | None, course: Course | None = None
) -> Alert:
    """Build an alert's resolution, with the incident's true figures if its course is known."""
    moment = max(to_datetime(at), alert.at)
    ended_at = min(max(to_datetime(course.ended_at), alert.at), moment) if course else moment
    lasted = duration_in_words((ended_at - alert.started_at).total_seconds())
    fields: dict[str, Any] = {"status": "resolved", "at": moment, "ended_at": ended_at}
    summary = f"{why}. It lasted {lasted}. It was: {alert.summary}"
    if course:
        fields["impact"] = course.incident.tally.impact()
    if course and course.levels and course.level is not None:
        signal = course.levels[0].signal
        where = course.levels[0].where
        fields["during"] = during = public_value(signal, course.level)
        summary = f"{why}. For {lasted}, {signals.title(signal)} was "
        summary += signals.in_words(signal, during)
        summary += "" if where == WHOLE else f" on {signals.slice_title(where)}"
        usual = "a limit" if alert.kind == "low_quality" else "a baseline"
        summary += f", against {usual} of {signals.in_words(signal, alert.baseline or 0)}."
        summary += f" {fields['impact'].failed:,} of {fields['impact'].results:,} results failed."
    fields |= {"summary": one_line(summary, _LONGEST_SUMMARY), "current": current}
    return alert.model_copy(update=fields)


@dataclass(slots=True)
class Incident:
    alert: Alert
    held: bool = False  # Found in a backlog, and not published until we know whether it is over.
    change: Change | None = None
    confirmation: float = 0.0
    accepted: bool = False  # Published as resolved, though its cause goes on.
    course: Course | None = None
    held_since: float | None = None  # By the clock, from the first tick that saw it held.
    updates: int = 0

    def latest(self) -> Alert:
        """Return the alert with the number of its last update, and the suspects found since."""
        found = (
            [dict([signals.slice_parts(key)]) for key in self.course.suspects]
            if self.course
            else []
        )
        suspects = self.alert.suspects + [one for one in found if one not in self.alert.suspects]
        return self.alert.model_copy(update={"update": self.updates, "suspects": suspects})

    def follow(self, latest: Latest, *, updates: bool) -> list[Alert]:
        if not (change := self.change):
            return []
        if not self.course:  # It was adopted, or comes from a checkpoint of version 1.
            self.course = Course.start(change, self._suspect_keys(), latest.window, latest.recent)
            return []
        if self.alert.kind == "low_quality":
            latest = latest._replace(suspects=list)
        news = self.course.add(latest, may_tell=updates and not (self.held or self.accepted))
        return [self._update(news, change, self.course, latest)] if news else []

    def _suspect_keys(self) -> list[str]:
        return [f"{name}\n{value}" for one in self.alert.suspects for name, value in one.items()]

    def _update(self, news: News, change: Change, course: Course, latest: Latest) -> Alert:
        self.updates += 1
        level = news.current if news.current is not None else course.level or change.after
        fields = {
            "summary": one_line(f"{news.text}{_BEGAN_AS}{self.alert.summary}", _LONGEST_SUMMARY),
            "at": max(to_datetime(latest.seen.at), self.alert.at),
            "current": public_value(change.signal, level),
            "impact": course.incident.tally.impact(),
            "examples": latest.window.examples(change, course.suspects),
        }
        return self.latest().model_copy(update=fields)


@dataclass(slots=True)
class Incidents:
    open: dict[AlertKind, Incident] = field(default_factory=dict)
    settled: dict[AlertKind, float] = field(default_factory=dict)
    """When each kind last fired or resolved. Older results are ignored, or they would repeat it."""
    adopted: list[Alert] = field(default_factory=list)  # They wait their turn: see adoption.py.

    def firing(self) -> list[Alert]:
        published = [one.alert for one in self.open.values() if not (one.held or one.accepted)]
        return published + self.adopted

    def fire(
        self,
        alert: Alert,
        held: bool = False,
        change: Change | None = None,
        course: Course | None = None,
    ) -> list[Alert]:
        impact = course.incident.tally.impact() if course else None
        alert = alert.model_copy(update={"impact": impact, "related_to": self._relative(alert)})
        self.open[alert.kind] = Incident(alert, held, change, course=course)
        self.settled[alert.kind] = alert.at.timestamp()
        return [] if held else [alert]

    def follow(self, latest: Latest, *, updates: bool) -> list[Alert]:
        """Add a result to the open incidents, and return any updates on them."""
        return [new for one in self.open.values() for new in one.follow(latest, updates=updates)]

    def resolve(
        self, kind: AlertKind, at: float, why: str, current: float | None = None
    ) -> list[Alert]:
        """End the open incident of a kind, and any adopted alert about the very same thing."""
        incident = self.open.pop(kind, None)
        if incident is None:
            return []
        self.settled[kind] = at
        subject = kind, incident.alert.signal, incident.alert.suspects
        twins = [one for one in self.adopted if (one.kind, one.signal, one.suspects) == subject]
        self.adopted = [one for one in self.adopted if one not in twins]
        alerts = [resolved(one, at, why, current) for one in twins]
        if incident.accepted:
            return alerts
        last = incident.latest().model_copy(update={"historical": incident.held})
        return [*[last] * incident.held, *alerts, resolved(last, at, why, current, incident.course)]

    def unhold(self, kind: AlertKind) -> list[Alert]:
        incident = self.open.get(kind)
        if incident is None or not incident.held:
            return []
        incident.held = False
        return [incident.alert]

    def unhold_overdue(self, now: float, seconds: float) -> list[Alert]:
        """Publish what has been held for `seconds`, since a backlog may never be read to its end.

        A critical output is held only if it is older than the consumer group, and stays held.
        """
        alerts = []
        for kind, incident in self.open.items():
            if incident.held and kind != "critical_output":
                incident.held_since = min(incident.held_since or now, now)
                if now - incident.held_since >= seconds:
                    incident.alert = found_late(incident.alert, now)
                    alerts += self.unhold(kind)
        return alerts

    def confirm(self, fresh: Observation) -> list[Alert]:
        """Publish the held alerts that fresh results confirm, by Wald's sequential test."""
        alerts = []
        for kind, incident in self.open.items():
            change = incident.change
            if not (incident.held and change and change.signal in fresh.values):
                continue
            if change.where == WHOLE or change.where in fresh.slices:
                middle = min(max((change.before + change.after) / 2, _MIN_RATE), 1 - _MIN_RATE)
                slope = min((change.after - change.before) / (middle * (1 - middle)), _MAX_SLOPE)
                incident.confirmation += slope * (fresh.values[change.signal] - middle)
                if incident.confirmation >= _CONFIRMED:
                    alerts += self.unhold(kind)
        return alerts

    def _relative(self, alert: Alert) -> str | None:
        """Return the first alert of the incident that this one belongs to, if another is open."""
        other = self.open.get(_RELATED[alert.kind]) if alert.kind in _RELATED else None
        if not other or other.accepted or other.alert.severity != alert.severity:
            return None
        if alert.kind == "drift":
            # An app that has long been over its limit must still page when it gets worse.
            later = (alert.started_at - other.alert.at).total_seconds() > _SAME_ONSET_SECONDS
            whole_app = alert.signal == FAIL and not alert.suspects
            if later or (whole_app and (alert.baseline or 0) > (other.alert.baseline or 0)):
                return None
        return other.alert.related_to or other.alert.id


def found_late(alert: Alert, now: float) -> Alert:
    age = duration_in_words(now - alert.at.timestamp())
    note = f"Its record is {age} old: scoring is behind, or the app's clock is wrong."
    return alert.model_copy(update={"summary": f"{alert.summary} {note}"})
