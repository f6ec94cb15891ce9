"""Raises and resolves the `judge_drift` alert, from the results of an app's canaries."""

from monitor.messages import Alert, Result, stable_id
from monitor.watching.canaries import Canaries, CanaryShift
from monitor.watching.incidents import Incidents, to_datetime
from monitor.watching.signals import judging_of

_JUDGE_BACK = 0.25  # The alert ends when this share of the canaries' shift is left.


def watch_judge(
    canaries: Canaries, incidents: Incidents, result: Result, at: float, min_change: float
) -> list[Alert]:
    """Add a canary's result, and return the alert that it raises or resolves, if any."""
    if result.score is None:
        return []
    canaries.add(result.record.id, judging_of(result), result.score, at)
    moved = canaries.shift(min_change)
    if incident := incidents.open.get("judge_drift"):
        if moved is None:
            return incidents.resolve("judge_drift", at, "The canaries started afresh")
        worst = abs((incident.alert.current or 0) - (incident.alert.baseline or 0))
        if abs(moved.after - moved.before) < worst * _JUDGE_BACK:
            why = "The canaries score as they used to"
            return incidents.resolve("judge_drift", at, why, round(moved.after, 4))
    adopted = any(alert.kind == "judge_drift" for alert in incidents.adopted)
    if incident or adopted or moved is None or moved.ratio < 1:
        return []
    return incidents.fire(_alert(result, at, moved))


def _alert(result: Result, at: float, moved: CanaryShift) -> Alert:
    app = result.record.app
    return Alert(
        id=stable_id(app, "judge_drift", result.id, result.judged_at),
        status="firing",
        kind="judge_drift",
        app=app,
        at=to_datetime(at),
        severity="warning",
        signal="canary_score",
        summary=f"The judge has moved: the canaries' mean score went from {moved.before:.2f}"
        f" to {moved.after:.2f}, though the records, rubric and judge's name are the same.",
        baseline=round(moved.before, 4),
        current=round(moved.after, 4),
        started_at=to_datetime(moved.since),
    )
