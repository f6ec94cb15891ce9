"""`low_quality`: an app's fail rate is above its limit beyond doubt."""

from dataclasses import dataclass, field

from monitor.explain.attribution import Attribution
from monitor.explain.onset import AbnormalRun, debiased, find_onset
from monitor.messages import Alert
from monitor.model.moments import Sample
from monitor.model.observation import Change
from monitor.model.signals import FAIL, OVER_LIMIT
from monitor.model.slices import WHOLE
from monitor.model.subjects import QUALITY
from monitor.watching.baseline.thresholds import results_per_month
from monitor.watching.incidents.incident import Incident
from monitor.watching.rules.events import Sampled
from monitor.watching.rules.quality import QualityRule, level_now
from monitor.watching.state import AppState
from monitor.watching.stats.evidence import NullHypothesis, ShiryaevRoberts
from monitor.watching.triage.opening import Problem

_MONTHS = 100  # An app right at `max_fail_rate` is paged at most once in this many months.
_RECOVERY = 0.7  # It ends on evidence of log odds this far under the limit, so that it can't flap.
_MIN_LIMIT = 0.01
_OFF = 1


@dataclass(slots=True)
class LowQuality(QualityRule):
    kind = "low_quality"
    reference = "a limit"
    keywords_must_be_news = False

    evidence: ShiryaevRoberts = field(default_factory=ShiryaevRoberts)
    limit: float = -1.0  # The `max_fail_rate` that the evidence was gathered against.

    def on_sample(self, app: AppState, sampled: Sampled) -> list[Alert]:
        seen = sampled.seen
        context = sampled.context
        weight = app.scale.relative(seen.weight) * context.trust.get(FAIL, 1.0)
        total = weight * seen.values[FAIL]
        if context.max_fail_rate != self.limit:
            self._set_limit(context.max_fail_rate)
        incident = self.incident(app)
        if incident and not self.evidence.alarmed:
            return self._recovered(app, incident, "The limit was lifted")
        if self.limit == _OFF or self.is_settled_since(app, sampled):
            return []
        if self.evidence.alarmed:
            break_even = _bernoulli(max(self.limit, _MIN_LIMIT)).break_even(-_RECOVERY)
            if self.evidence.cusum(weight, total, _RECOVERY, break_even) and incident:
                return self._recovered(app, incident, "The fail rate is under the limit again")
            return []
        self.evidence.threshold = _MONTHS * results_per_month(app.per_day)
        if OVER_LIMIT in context.muted or app.incidents.is_of_past_failure(seen):
            return []
        if not self.evidence.add(1, weight, total, seen.at):
            return []
        problem = Problem(self._explain(app), app.window.observations, [])
        return self.fire(app, self.incident_for(app, sampled.occasion, problem))

    def relative(self, app: AppState, incident: Incident) -> str | None:
        drift = _drift_behind_it(app)
        return drift.alert.incident_id if drift else None

    def on_other_accepted(self, app: AppState, accepted: Incident) -> None:
        """If an accepted fall is past the limit, wait in silence until the rate is under it."""
        if self.evidence.alarmed or not _is_about_quality(accepted):
            return
        since = accepted.alert.started_at.timestamp()
        rows = [row for row in app.window.observations if row.at >= since]
        lately = Sample.of(rows, FAIL, WHOLE)
        if lately.size and lately.mean > self.limit:
            self.evidence.assume_alarm(since, lately.size, lately.mean)

    def on_resolved_elsewhere(self, app: AppState, incident: Incident) -> None:
        self.evidence.reset()

    def resume(self, app: AppState, incident: Incident) -> bool:
        alert = incident.alert
        since = alert.started_at.timestamp()
        incident.change = Change(FAIL, WHOLE, alert.baseline or 0, alert.current or 0, since)
        self.evidence.alarmed = True
        self.limit = -1.0  # So that the limit is read again, in case it was lifted meanwhile.
        return True

    def _recovered(self, app: AppState, incident: Incident, why: str) -> list[Alert]:
        return self.end(app, incident, app.clock, why, level_now(app, incident))

    def _set_limit(self, limit: float) -> None:
        self.limit = limit
        self.evidence.set_null(_bernoulli(limit))
        if limit == _OFF or not self.evidence.alarmed:
            self.evidence.reset()

    def _explain(self, app: AppState) -> Attribution:
        run = AbnormalRun(
            self.evidence.run_since, self.evidence.run_weight, self.evidence.run_level
        )
        onset = find_onset(app.window.observations, FAIL, WHOLE, self.limit, run)
        change = debiased(onset.change, Sample.of(onset.rows, FAIL, WHOLE))
        rate = FAIL.in_words(change.after)
        headline = f"Fail rate is {rate}, above the limit of {FAIL.in_words(self.limit)}."
        drift = _drift_behind_it(app)
        details = f"Drift alert {drift.alert.id} says what changed." if drift else ""
        return Attribution(change, [], headline, details)


def _drift_behind_it(app: AppState) -> Incident | None:
    """Return the newest drift that could have taken the fail rate past the limit."""
    if failure := app.incidents.failure_behind(app.window.observations[-1]):
        return failure  # Though it may be recovering, since Results come later than tallies.
    going_on = [
        each
        for each in app.incidents.of_kind("drift")
        if each.alert.severity == "critical" and not (each.course and each.course.recovering)
    ]
    about_quality = [each for each in going_on if _is_about_quality(each)]
    return next(reversed(about_quality), None)


def _is_about_quality(incident: Incident) -> bool:
    concerns = (subject.concern for subject in incident.subjects)
    return any(each == QUALITY or each.fails_verdicts for each in concerns)


def _bernoulli(chance: float) -> NullHypothesis:
    return NullHypothesis.of(chance, chance * (1 - chance))
