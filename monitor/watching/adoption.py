"""Takes over alerts that fire on the topic but are missing from the checkpoint.

That happens after a rollback, or when a checkpoint is lost. An adopted alert waits until no other
of its kind is open. Its test is then put in the alarmed state, so it ends as any incident does.
An incident whose rubric or judge is replaced is carried over to the new one in the same way.
"""

import re
from statistics import pvariance

from monitor.messages import Alert
from monitor.watching import backlog, signals
from monitor.watching.app import RETIRED_AFTER, AppState
from monitor.watching.attribution import Change
from monitor.watching.incidents import Incident
from monitor.watching.series import Moments, Series
from monitor.watching.slices import WHOLE, Slice

_RATES = (signals.FAIL, signals.REFUSAL, *signals.PIPELINE)
_LIVENESS = (
    "scored_records",
    "read_records",
    "dead_letters",
    "judge_down",
    "spend_usd",
    backlog.SIGNAL,
)
_OWN_SIGNALS = (*_RATES, signals.LENGTH, signals.CRITERION, "canary_score", *_LIVENESS)
_MIN_RESULTS = 50  # Enough to estimate a signal's variance, which an alert doesn't state.
_ALERT_WEIGHT = 200  # The levels that an alert states count as this many results.


def is_watchers(alert: Alert) -> bool:
    """Say whether a watcher raised this alert, since other roles share its topic and its kinds."""
    signal = alert.signal.removeprefix(signals.CONVERSATION)
    return alert.kind == "critical_output" or signal.startswith(_OWN_SIGNALS)


def resume_adopted(app: AppState) -> None:
    """Open an incident for each adopted alert whose turn has come and whose test can run."""
    for alert in app.incidents.adopted[:]:
        if alert.kind not in app.incidents.open and _resume(app, incident := Incident(alert)):
            app.incidents.adopted.remove(alert)
            app.incidents.open[alert.kind] = incident


def carry_over(app: AppState) -> None:
    """Hand an open drift to the rubric or judge that replaces the one under which it was found.

    The new one has known only the incident, and would learn it as normal. So it takes the old
    baseline, and the alert ends when its results are back at that.
    """
    alarmed = [drift for drift in app.drifts.values() if drift.alarms]
    retiring = [drift for drift in alarmed if app.count + 1 - drift.last_seen >= RETIRED_AFTER]
    incident = app.incidents.open["drift"]
    rows = app.window.observations
    if not (retiring and rows and incident.change and incident.course):
        return
    successor = app.drifts.get(rows[-1].judging)
    lasted = incident.course.incident.tally.results + incident.course.tail.tally.results
    if not successor or any(successor is drift for drift in retiring) or successor.count > lasted:
        return  # It is older than the incident, so its own baseline is sound.
    change = incident.change
    old = retiring[0]
    # The verdict means the same under any rubric, while a criterion may be reworded or gone.
    failing = sorted(where for where, signal in old.alarms if signal == signals.FAIL)
    if failing and (series := old.baseline(failing[0], signals.FAIL)):
        evidence = old.slices[failing[0]].series[signals.FAIL].evidence
        level = evidence.run_total / evidence.run_weight
        change = Change(signals.FAIL, failing[0], series.baseline.mean, level, change.since)
    if any(change.signal in row.values for row in rows):
        for drift in retiring:
            drift.reset_tests()
        _alarm(app, change)


def _resume(app: AppState, incident: Incident) -> bool:
    alert = incident.alert
    if alert.kind == "critical_output":
        app.last_critical = (max(app.clock, alert.at.timestamp()), app.judged_at)
    elif alert.kind == "low_quality":
        app.over_limit.alarmed = True
        incident.change = _change_of(alert)
    elif alert.kind == "judge_drift":
        return app.canaries.rebase(alert.baseline or 0, alert.at.timestamp())
    elif alert.signal == "dead_letters":
        app.liveness.failing = alert.current or 1
    elif alert.kind == "drift":
        if len(app.window.observations) < _MIN_RESULTS:
            return False
        incident.change = _change_of(alert)
        _alarm(app, incident.change)
    return True


def _change_of(alert: Alert) -> Change:
    before = alert.baseline or 0
    after = alert.current or 0
    signal = (
        f"-{alert.signal}" if alert.signal in signals.STYLE and after < before else alert.signal
    )
    # The levels are the first suspect's if the summary says "to 40% on" it, not "mostly on" it.
    named = re.match(r"[^,]*? to [\d.,%]+( characters)? on (the new )?(.*)", alert.summary)
    keys = (f"{name}\n{value}" for suspect in alert.suspects for name, value in suspect.items())
    where = next((k for k in keys if named and named[3].startswith(signals.slice_title(k))), WHOLE)
    levels = (signals.internal_value(signal, level) for level in (before, after))
    return Change(signal, where, next(levels), next(levels), alert.started_at.timestamp())


def _alarm(app: AppState, change: Change) -> None:
    signal = change.signal
    before = change.before
    rows = app.window.observations
    values = [row.values[signal] for row in rows if signal in row.values]
    if not values or not (drift := app.drifts.get(rows[-1].judging)):
        return  # Nothing is left to measure, so the incident ends with the next result.
    learnt = drift.expected(change.where, signal, change.since)
    # Baselines that are a quarter of the way to the incident's level were learnt during it.
    if not (drift.armed and learnt is not None and learnt < before + (change.after - before) / 4):
        drift = app.drifts[rows[-1].judging] = drift.successor()
    part = drift.slices.setdefault(change.where, Slice(last_seen=drift.count))
    if not (series := part.series.setdefault(signal, Series())).baseline.weight:
        squares = before if signals.is_rate(signal) else before**2 + pvariance(values)
        series.baseline = Moments(*(_ALERT_WEIGHT * x for x in (1, before, squares)))
    if not (evidence := series.evidence).alarmed:
        evidence.alarmed = True
        evidence.run_weight = _ALERT_WEIGHT
        evidence.run_total = _ALERT_WEIGHT * change.after
        evidence.run_since = change.since
        drift.note_alarm(change.where, signal, rows[-1].at)
