"""Decides when an app's sample is raised, from what the watcher knows of the app."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from monitor.common.clock import DAY_SECONDS, HOUR_SECONDS
from monitor.messages import Heartbeat
from monitor.watching.app import RETIRED_AFTER, AppState
from monitor.watching.closer_look.look import (
    NEW_VALUE_RESULTS,
    Limits,
    Look,
    Reason,
    extra_of,
    last_day,
    share_of_day,
    spends_on,
)
from monitor.watching.drift import DriftDetector
from monitor.watching.signals import FAIL
from monitor.watching.slices import WHOLE

LEASE = timedelta(seconds=60)
NEW_VALUES_A_DAY = 5
_STALE = timedelta(days=1)  # An older Look has nothing left to remember.
_RENEW, _REFRESH = timedelta(seconds=20), timedelta(minutes=10)  # With a raise, and without one.
_GROWN = 1.05  # A raise is also renewed when the base traffic behind its allowance grows so much.
_RECENT = 200  # A new value is in use if it was among this many of the app's latest results.
# The evidence that starts a raise, how steeply that rises with the share of the allowance that is
# spent, and the share that false suspicions may take over a day. See `trigger`.
_TRIGGER = 150
_STEEPNESS = 3
_PACE = 0.5
# A recovery shows in about this many results, so an hour should bring them. That raise lasts long,
# so it is small, and leaves half of the allowance for the next suspicion.
_RECOVERY_RESULTS = 200
_RECOVERY_FACTOR = 2
_RECOVERY_SHARE = 0.5


def trigger(spent_share: float, day_share: float) -> float:
    """Return the evidence above which the sample is raised, in the test's own units.

    It rises while the allowance goes faster than the day, which keeps some for strong evidence.
    """
    return _TRIGGER * math.exp(_STEEPNESS * max(0.0, min(spent_share, 1) - _PACE * day_share))


class _Decision(NamedTuple):
    reason: Reason | None = None
    rate: float = 0.0
    slices: tuple[str, ...] = ()


@dataclass(slots=True)
class _Plan:
    """Holds one app's counts since its Look was written, and its evidence since its last result."""

    written: Look | None
    scored: int
    scored_by_hour: dict[int, int]
    admitted: dict[str, float]
    read_at: int = -1
    suspicion: float = 0.0
    new_values: list[str] = field(default_factory=list)


class LookPlanner:
    def __init__(self, limits: Limits, stored: Mapping[str, Look]) -> None:
        """Take the Looks on the state topic, from which an app's former owner is taken over."""
        self._limits = limits
        self._stored = stored
        self._plans: dict[str, _Plan] = {}

    def plan(
        self,
        apps: Iterable[AppState],
        now: datetime,
        heartbeats: Sequence[Heartbeat],
        owns: Callable[[str], bool],
    ) -> dict[str, Look | None]:
        """Return the Looks to write, with None for one to delete. Call it after each tick."""
        spends = spends_on(now.date(), heartbeats)
        plans = {}
        changed: dict[str, Look | None] = {}
        for app in apps:
            if app.drifts and owns(app.name):
                plan = plans[app.name] = self._plans.get(app.name) or self._resume(app, now)
                _count(plan, app.liveness.scored, now)
                decision = self._decide(app, plan, extra_of(app.name, spends), now)
                if _is_due(plan, decision, now):
                    changed[app.name] = plan.written = _look(plan, decision, now)
        self._plans = plans
        for name, look in self._stored.items():
            if name not in plans and now - look.at > _STALE and owns(name):
                changed[name] = None
        return changed

    def _resume(self, app: AppState, now: datetime) -> _Plan:
        if (look := self._stored.get(app.name)) and now - look.at <= _STALE:
            return _Plan(look, look.scored, dict(look.scored_by_hour), dict(look.admitted))
        # The setting is new, or the app is. The watcher's own count stands in for the last day.
        scored = app.liveness.scored
        hour = int(now.timestamp() // HOUR_SECONDS)
        each, rest = divmod(int(min(app.per_day, scored)), 24)
        by_hour = {hour - back: each + (back < rest) for back in range(24)}
        return _Plan(None, scored, by_hour, {})

    def _decide(self, app: AppState, plan: _Plan, extra: int, now: datetime) -> _Decision:
        rate = self._limits.rate
        base_rate = 1 / (app.scale.unit or 1)
        base_per_day = last_day(plan.scored_by_hour, now)
        if base_rate >= rate or not base_per_day:
            return _Decision()
        spent_share = extra / max(1.0, self._limits.max_extra * base_per_day)
        drifts = [one for one in app.drifts.values() if app.count - one.last_seen < RETIRED_AFTER]
        has_paged = any(drift.quality_alarms() for drift in drifts)
        if not has_paged:
            _read_evidence(plan, app.count, drifts, now, may_admit=spent_share < 1)
            if plan.suspicion > trigger(spent_share, share_of_day(now)):
                return _Decision("suspicion", rate)
            if plan.new_values:
                return _Decision("new_value", rate, tuple(plan.new_values))
        factor = min(_RECOVERY_FACTOR, _RECOVERY_RESULTS * 24 / base_per_day)
        if _awaits_recovery(app) and factor > 1 and spent_share < _RECOVERY_SHARE:
            return _Decision("recovery", min(rate, float(f"{base_rate * factor:.2g}")))
        return _Decision()


def _count(plan: _Plan, scored: int, now: datetime) -> None:
    """Add the base results that the heartbeats have told of since the last call."""
    if scored > plan.scored:
        hour = int(now.timestamp() // HOUR_SECONDS)
        by_hour = plan.scored_by_hour
        if hour not in by_hour:
            by_hour = plan.scored_by_hour = {h: n for h, n in by_hour.items() if h > hour - 24}
        by_hour[hour] = by_hour.get(hour, 0) + scored - plan.scored
    plan.scored = scored


def _read_evidence(
    plan: _Plan, count: int, drifts: list[DriftDetector], now: datetime, *, may_admit: bool
) -> None:
    """Find the new values that have a raise, and the strongest evidence outside them."""
    if plan.admitted:
        since = now.timestamp() - DAY_SECONDS
        plan.admitted = {key: at for key, at in plan.admitted.items() if at > since}
        plan.new_values = [key for key in plan.new_values if key in plan.admitted]
    if plan.read_at == count:
        return
    young = {
        key: drift.count - part.last_seen < _RECENT
        for drift in drifts
        for key, part in drift.slices.items()
        if part.new and part.count < NEW_VALUE_RESULTS
    }
    for key in sorted(young, key=lambda key: not key.startswith("model\n")):
        if young[key] and may_admit and len(plan.admitted) < NEW_VALUES_A_DAY:
            plan.admitted.setdefault(key, now.timestamp())
    # One that is no longer in use keeps its place among the day's, in case it comes back.
    plan.new_values = sorted(key for key in plan.admitted if young.get(key))
    plan.suspicion = max((_suspicion(drift, plan.new_values) for drift in drifts), default=0.0)
    plan.read_at = count


def _suspicion(drift: DriftDetector, raised_already: list[str]) -> float:
    """Return the strongest evidence that has not yet alarmed, on the scale of the fail rate's.

    A slice's counts by its share of the traffic, since so little of a raise would go to it.
    """
    strongest = 0.0
    for key, part in drift.slices.items():
        if key not in raised_already:
            tests = (series.evidence for series in part.series.values())
            ratio = max((test.ratio for test in tests if not test.alarmed), default=0.0)
            strongest = max(strongest, ratio / max(part.gap, drift.count - part.last_seen, 1))
    return strongest * drift.slices[WHOLE].series[FAIL].evidence.threshold


def _awaits_recovery(app: AppState) -> bool:
    incidents = (app.incidents.open.get(kind) for kind in ("drift", "low_quality"))
    return any(one and one.change and not one.accepted for one in incidents)


def _is_due(plan: _Plan, decision: _Decision, now: datetime) -> bool:
    """Say whether to write: at a change, to renew a raise, or to refresh the counts."""
    if not (last := plan.written) or decision != (last.reason, last.rate, tuple(last.slices)):
        return True
    if plan.admitted.keys() - last.admitted.keys():
        return True
    if not decision.reason:
        return now - last.at >= _REFRESH and plan.scored != last.scored
    has_grown = last_day(plan.scored_by_hour, now) > _GROWN * last.base_per_day(now)
    return has_grown or abs(now - last.at) >= _RENEW


def _look(plan: _Plan, decision: _Decision, now: datetime) -> Look:
    return Look(
        at=now,
        until=now + LEASE,
        reason=decision.reason,
        rate=decision.rate,
        slices=list(decision.slices),
        admitted=plan.admitted,
        scored=plan.scored,
        scored_by_hour=plan.scored_by_hour,
    )
