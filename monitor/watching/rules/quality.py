"""What `drift` and `low_quality` share: both are about a change in the sampled results."""

from dataclasses import dataclass
from typing import ClassVar

from monitor.explain.diagnosis import diagnosed
from monitor.explain.summary import sentences
from monitor.model.moments import Sample
from monitor.model.observation import Change, Observation
from monitor.model.signals import FAIL
from monitor.model.slices import WHOLE
from monitor.watching.incidents.course import Course
from monitor.watching.incidents.incident import Incident, figures_of
from monitor.watching.incidents.triage import Problem
from monitor.watching.rules.events import Sampled
from monitor.watching.rules.rule import Rule, Symptom
from monitor.watching.state import AppState

_RECENT = 60  # A resolved alert's `current` is the mean of this many results.
_JUDGE_MOVED = "The judge itself has moved (judge_drift is firing), which may be the cause."


@dataclass(slots=True)
class QualityRule(Rule):
    keywords_must_be_news: ClassVar[bool]
    """Whether a word that failed as often before the change is left out."""

    def is_settled_since(self, app: AppState, sampled: Sampled) -> bool:
        """Say whether the alert fired or resolved after this result, which then has no say."""
        return sampled.seen.at < app.incidents.settled.get(self.kind, 0)

    def incident_for(self, app: AppState, sampled: Sampled, problem: Problem) -> Incident:
        """Build the incident for a problem that the newest result has brought to light."""
        arrival = sampled.arrival
        found = problem.found
        change = found.change
        judge_moved = arrival.judge_moved or app.incidents.of_kind("judge_drift")
        symptom = Symptom(
            severity="warning" if change.signal.is_style else "critical",
            signal=change.signal.name,
            headline=found.headline,
            since=min(change.since, arrival.at),
            details=sentences(
                found.details, _left_out(problem), _JUDGE_MOVED if judge_moved else None
            ),
        )
        changes = figures_of(change, found.suspects)
        changes["examples"] = app.window.examples(change, found.suspects, problem.besides)
        alert = self.new_alert(app, symptom, arrival.at, arrival.result.id)
        asked = sampled.questions.of(app.name)
        left_out = set(problem.besides)
        alert = diagnosed(
            alert.model_copy(update=changes),
            [row for row in asked if left_out.isdisjoint(row.slices)],
            change,
            found.suspects,
            only_news=self.keywords_must_be_news,
        )
        usual_rate = usual_fail_rate(app, change, sampled.seen)
        recent = app.latest_failures.besides(problem.besides)
        course = Course.start(change, found.suspects, problem.rows, recent, usual_rate)
        return Incident(alert, change, course, held=arrival.stale)


def level_now(app: AppState, incident: Incident) -> float | None:
    """Return the level of an incident's signal in the latest results, for its resolution."""
    change = incident.change
    if change is None:
        return None
    recent = Sample.of(app.window.observations[-_RECENT:], change.signal, change.where)
    return change.signal.shown(recent.mean) if recent.size else None


def _left_out(problem: Problem) -> str | None:
    if not problem.besides or problem.found.change.where != WHOLE:
        return None
    return f"That leaves out what already has an alert, such as {problem.besides[0].title}."


def usual_fail_rate(app: AppState, change: Change, seen: Observation) -> float | None:
    detector = app.judgings.detectors.get(seen.judging)
    return detector.baseline.expected(change.where, FAIL, seen.at) if detector else None
