"""What `drift` and `low_quality` share: both are about a change in the sampled results."""

from dataclasses import dataclass
from typing import ClassVar

from monitor.explain.attribution import Attribution
from monitor.explain.diagnosis import diagnosed
from monitor.explain.summary import sentences
from monitor.messages import Alert, AlertKind
from monitor.model.moments import Sample
from monitor.model.slices import WHOLE
from monitor.watching.incidents.course import Course
from monitor.watching.incidents.incident import Incident
from monitor.watching.rules.events import Sampled
from monitor.watching.rules.rule import Rule, Symptom
from monitor.watching.state import AppState

_RECENT = 60  # A resolved alert's `current` is the mean of this many results.
_JUDGE_MOVED = "The judge itself has moved (judge_drift is firing), which may be the cause."


@dataclass(slots=True)
class QualityRule(Rule):
    related_kind: ClassVar[AlertKind]
    keywords_must_be_news: ClassVar[bool]
    """Whether a word that failed as often before the change is left out."""

    def relative(self, app: AppState, alert: Alert) -> str | None:
        other = app.incidents.open.get(self.related_kind)
        if not other or other.accepted or other.alert.severity != alert.severity:
            return None
        if not self.belongs_with(alert, other.alert):
            return None
        return other.alert.related_to or other.alert.id

    def belongs_with(self, alert: Alert, earlier: Alert) -> bool:
        return True

    def is_settled_since(self, app: AppState, sampled: Sampled) -> bool:
        """Say whether the alert fired or resolved after this result, which then has no say."""
        return sampled.seen.at < app.incidents.settled.get(self.kind, 0)

    def fire_for(self, app: AppState, sampled: Sampled, found: Attribution) -> list[Alert]:
        arrival = sampled.arrival
        change = found.change
        judge_moved = arrival.judge_moved or "judge_drift" in app.incidents.open
        symptom = Symptom(
            severity="warning" if change.signal.is_style else "critical",
            signal=change.signal.name,
            headline=found.headline,
            since=min(change.since, arrival.at),
            details=sentences(found.details, _JUDGE_MOVED if judge_moved else None),
            baseline=change.signal.shown(change.before),
            current=change.signal.shown(change.after),
        )
        changes = {
            "suspects": [where.as_suspect() for where in found.suspects],
            "measured_on": None if change.where == WHOLE else change.where.as_suspect(),
            "examples": app.window.examples(change, found.suspects),
        }
        alert = self.new_alert(app, symptom, arrival.at, arrival.result.id)
        alert = diagnosed(
            alert.model_copy(update=changes),
            sampled.questions.of(app.name),
            change,
            found.suspects,
            only_news=self.keywords_must_be_news,
        )
        course = Course.start(change, found.suspects, app.window, app.latest_failures)
        return self.fire(app, Incident(alert, change, course, held=arrival.stale))

    def recovered(self, app: AppState, why: str) -> list[Alert]:
        """Resolve the alert, with its signal's level in the latest results."""
        incident = self.incident(app)
        current = None
        if incident and incident.change:
            change = incident.change
            recent = Sample.of(app.window.observations[-_RECENT:], change.signal, change.where)
            current = change.signal.shown(recent.mean) if recent.size else None
        return self.resolve(app, app.clock, why, current)
