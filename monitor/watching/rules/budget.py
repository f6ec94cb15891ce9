"""`budget`: the day's budget for the judge is running out."""

from dataclasses import dataclass

from monitor.explain.summary import sentences
from monitor.messages import Alert
from monitor.watching.liveness import Spending, spending
from monitor.watching.rules.events import Tick
from monitor.watching.rules.rule import Rule, Symptom
from monitor.watching.state import AppState

_SIGNAL = "spend_usd"


@dataclass(slots=True)
class Budget(Rule):
    kind = "budget"

    def on_tick(self, app: AppState, tick: Tick) -> list[Alert]:
        if not app.is_worker:
            return []
        alerts = []
        incident = self.incident(app)
        if incident and incident.alert.at.date() < tick.now.date():
            alerts += self.resolve(app, tick.at, "A new day has begun")
        today = spending(tick.heartbeats, tick.now)
        if today is None:
            return alerts
        if today.is_running_out:
            return alerts + self.act_on(app, _symptom(today), tick.at)
        # Thinning comes and goes with the traffic, and that is one incident for the day.
        if incident and incident.alert.baseline != today.daily_usd:
            alerts += self.resolve(app, tick.at, "The budget was changed")
        return alerts

    def raises(self, alert: Alert) -> bool:
        return alert.signal == _SIGNAL


def _symptom(today: Spending) -> Symptom:
    thinned = None
    if today.thinning < 1:
        thinned = (
            f"Sampling is thinned to {today.thinning:.0%} of the usual, and rates stay unbiased."
        )
    return Symptom(
        severity="warning",
        signal=_SIGNAL,
        headline=f"${today.spent_usd:,.2f} of the daily budget of ${today.daily_usd:,.2f}"
        " is spent.",
        since=today.at.timestamp(),
        details=sentences(thinned, "Raise budget.daily_usd or lower sampling.rate."),
        baseline=today.daily_usd,
        current=round(today.spent_usd, 4),
    )
