"""`low_quality`: an app's fail rate is above its limit beyond doubt."""

from dataclasses import dataclass, field

from monitor.explain.attribution import Attribution
from monitor.explain.onset import Run, debiased, find_onset
from monitor.messages import Alert
from monitor.model.observation import Change
from monitor.model.signals import FAIL, OVER_LIMIT
from monitor.model.slices import WHOLE
from monitor.watching.baseline.thresholds import results_per_month
from monitor.watching.incidents.incident import Incident
from monitor.watching.rules.events import Sampled
from monitor.watching.rules.quality import QualityRule
from monitor.watching.state import AppState
from monitor.watching.stats.evidence import NullHypothesis, ShiryaevRoberts

_MONTHS = 100  # An app right at `max_fail_rate` is paged at most once in this many months.
_RECOVERY = 0.7  # It ends on evidence of log odds this far under the limit, so that it can't flap.
_MIN_LIMIT = 0.01
_OFF = 1


@dataclass(slots=True)
class LowQuality(QualityRule):
    kind = "low_quality"
    reference = "a limit"
    related_kind = "drift"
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
        if not self.evidence.alarmed and self.incident(app):
            return self.recovered(app, "The limit was lifted")
        if self.limit == _OFF or self.is_settled_since(app, sampled):
            return []
        if self.evidence.alarmed:
            break_even = _bernoulli(max(self.limit, _MIN_LIMIT)).break_even(-_RECOVERY)
            if self.evidence.cusum(weight, total, _RECOVERY, break_even):
                return self.recovered(app, "The fail rate is under the limit again")
            return []
        self.evidence.threshold = _MONTHS * results_per_month(app.per_day)
        if OVER_LIMIT in context.muted or not self.evidence.add(1, weight, total, seen.at):
            return []
        return self.fire_for(app, sampled, self._explain(app))

    def on_resolved_elsewhere(self, app: AppState) -> None:
        self.evidence.reset()

    def resume(self, app: AppState, incident: Incident) -> bool:
        alert = incident.alert
        since = alert.started_at.timestamp()
        incident.change = Change(FAIL, WHOLE, alert.baseline or 0, alert.current or 0, since)
        self.evidence.alarmed = True
        self.limit = -1.0  # So that the limit is read again, in case it was lifted meanwhile.
        return True

    def _set_limit(self, limit: float) -> None:
        self.limit = limit
        self.evidence.set_null(_bernoulli(limit))
        if limit == _OFF or not self.evidence.alarmed:
            self.evidence.reset()

    def _explain(self, app: AppState) -> Attribution:
        run = Run(self.evidence.run_since, self.evidence.run_weight, self.evidence.run_level)
        onset = find_onset(app.window.observations, FAIL, WHOLE, self.limit, run)
        change = debiased(onset.change, onset.rows)
        rate = FAIL.in_words(change.after)
        headline = f"Fail rate is {rate}, above the limit of {FAIL.in_words(self.limit)}."
        drift = app.incidents.open.get(self.related_kind)
        details = f"Drift alert {drift.alert.id} says what changed." if drift else ""
        return Attribution(change, [], headline, details)


def _bernoulli(chance: float) -> NullHypothesis:
    return NullHypothesis.of(chance, chance * (1 - chance))
