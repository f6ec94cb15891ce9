"""Checks heartbeats for what no result can show: silence, a failing judge and the budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from monitor.common.text import one_line
from monitor.messages import Activity, AlertKind, Heartbeat, Severity
from monitor.watching.context_skips import ContextSkips
from monitor.watching.settings import DriftSettings, NoTrafficSettings
from monitor.watching.signals import NO_CONTEXT
from monitor.watching.traffic_history import TrafficHistory

ALIVE_SECONDS = 60  # A scorer with no heartbeat for this long is taken to be gone.
_MAX_SCORERS = 2000  # Each start of a scorer has a new name, so the oldest are forgotten.
_ENOUGH_RECORDS = 10  # Fewer records may be a one-off, and raise no alert.
_NEAR_BUDGET = 0.9  # The share of the daily budget at which its alert fires.
_FAILING, RECOVERED_SHARE = 0.5, 0.1  # The shares of dead letters that start and end an alert.
_GAP_MEMORY = 500  # The records over which the usual gap between them is averaged.
_USUAL_GAPS, _ACCEPTED_GAPS = 15, 1.5  # A silence must outlast this many gaps of each kind.
_MIN_QUIET = 60  # A shorter silence, in seconds, is only the time between two heartbeats.
_NO_RECORDS = "messages arrive, but none holds a record that can be read (`monitor check` says why)"


class Symptom(NamedTuple):
    severity: Severity
    signal: str
    summary: str
    since: float
    baseline: float | None = None
    current: float | None = None


Checkup = Symptom | str | None
"""A reason to fire, or the reason to resolve as text, or None when nothing should change."""


@dataclass(slots=True)
class AppLiveness:
    """Accumulates what the scorers' heartbeats have said of one app."""

    counted: dict[str, tuple[float, Activity]] = field(default_factory=dict)
    episodes: dict[AlertKind, int] = field(default_factory=dict)  # Alerts so far, for their ids.
    seen: int = 0
    scored: int = 0
    last_scored: float = 0.0
    usual_gap: float = 0.0
    accepted_gap: float = 0.0
    skipped_since_scored: int = 0
    traffic: TrafficHistory = field(default_factory=TrafficHistory)
    context_skips: ContextSkips = field(default_factory=ContextSkips)
    # The batch of outcomes that is filling, and the share that failed in the last full one.
    batch: tuple[int, int] = (0, 0)
    failing: float = 0.0
    failing_since: float = 0.0

    def count(
        self, scorer: str, activity: Activity, at: float, gap_is_normal: bool, drift: DriftSettings
    ) -> bool:
        """Add a scorer's running totals. Return False if they hold nothing new."""
        counted_at, before = self.counted.get(scorer, (0.0, Activity()))
        if activity == before or at < counted_at:
            return False
        if activity.seen < before.seen:  # The scorer forgot this app in a flood of others.
            before = Activity()
        self.counted[scorer] = at, activity
        if len(self.counted) > _MAX_SCORERS:
            del self.counted[next(iter(self.counted))]
        scored = activity.scored - before.scored
        failed = activity.failed - before.failed
        self.seen += activity.seen - before.seen
        self.skipped_since_scored += activity.skipped - before.skipped
        if activity.no_context is not None:
            skipped = activity.no_context - (before.no_context or 0)
            self.context_skips.add(skipped, scored, at, drift)
        self.last_scored = self.last_scored or at
        if scored > 0:
            gap = max(0.0, at - self.last_scored)
            self.scored += scored
            step = min(1.0, scored / min(self.scored, _GAP_MEMORY))
            if not self._is_quiet_time(at):  # Or each weekend would slow Monday's alert.
                self.usual_gap += (gap / scored - self.usual_gap) * step
            self.traffic.add(scored, at, self.last_scored)
            if gap_is_normal:
                self.accepted_gap = max(self.accepted_gap, gap)
            self.last_scored = max(at, self.last_scored)
            self.skipped_since_scored = 0
        if not self.batch[0] and self.failing < _FAILING:
            self.failing_since = at
        self.batch = (self.batch[0] + failed, self.batch[1] + failed + scored)
        if self.batch[1] >= 2 * _ENOUGH_RECORDS:
            self.failing = self.batch[0] / self.batch[1]
            self.batch = (0, 0)
        return True

    def dead_letters(self) -> Checkup:
        if self.failing < _FAILING:
            return "Records are being scored again" if self.failing <= RECOVERED_SHARE else None
        summary = (
            f"{self.failing:.0%} of the latest records could not be scored."
            " The headers in the dead-letter topic say why."
        )
        return Symptom("critical", "dead_letters", summary, self.failing_since, None, self.failing)

    def missing_context(self, settings: DriftSettings) -> Checkup:
        if not settings.enabled:
            return "Drift alerts were turned off"
        rise = self.context_skips.rise()
        return Symptom("critical", NO_CONTEXT, *rise) if rise else "Back to normal"

    def silence(
        self, now: float, settings: NoTrafficSettings, running: Sequence[Heartbeat]
    ) -> Checkup:
        if not settings.enabled:
            return "The alert was turned off"
        silent = now - self.last_scored
        usual = max(_USUAL_GAPS * self.usual_gap, _ACCEPTED_GAPS * self.accepted_gap)
        if silent < max(60 * settings.after_minutes, usual):
            return "Records are being scored again"
        if self.seen < _ENOUGH_RECORDS or self.failing >= _FAILING:
            return None
        if self._is_quiet_time(now):
            return None
        cause = "no records arrive"
        if not any(beat.scores for beat in running):
            cause = "no scorer is running"
        elif any(beat.empty_since for beat in running):
            cause = _NO_RECORDS
        elif self.skipped_since_scored >= _ENOUGH_RECORDS:
            cause = "all records are being skipped (monitor_skipped_total says why)"
        summary = f"Nothing has been scored for {silent / 60:.0f} minutes: {cause}."
        return Symptom("warning", "scored_records", summary, self.last_scored)

    def _is_quiet_time(self, now: float) -> bool:
        """Say whether the silence is long for this app, and yet usual for these hours."""
        is_long = now - self.last_scored > max(_MIN_QUIET, _USUAL_GAPS * self.usual_gap)
        return is_long and self.traffic.usually_fewer(_USUAL_GAPS, self.last_scored, now)


def alive(heartbeats: Sequence[Heartbeat], now: datetime) -> list[Heartbeat]:
    return [
        beat
        for beat in heartbeats
        if not (beat.stopped or beat.replay) and (now - beat.at).total_seconds() < ALIVE_SECONDS
    ]


def judge_outage(running: Sequence[Heartbeat], after_seconds: float) -> Checkup:
    down = [(beat.judge_down_since, beat) for beat in running if beat.judge_down_since]
    if not down:
        # A scorer that has just started does not know yet, and must not end the alert.
        has_scored = any(activity.scored for beat in running for activity in beat.apps.values())
        return "The judge answers again" if has_scored else None
    since, beat = min(down, key=lambda pair: pair[0])
    if (beat.at - since).total_seconds() < after_seconds:
        return None
    problem = one_line(beat.judge_problem or "It does not answer.", 400)
    summary = f"The judge is down, and records wait in Kafka until it is back. {problem}"
    return Symptom("critical", "judge_down", summary, since.timestamp())


def nothing_readable(
    running: Sequence[Heartbeat], now: float, settings: NoTrafficSettings
) -> Checkup:
    """Check for unreadable input, which no app's silence can show before an app is seen."""
    if any(beat.apps for beat in running) or not settings.enabled:
        return "Records are being read" if settings.enabled else "The alert was turned off"
    since = min((beat.empty_since.timestamp() for beat in running if beat.empty_since), default=now)
    if now - since < 60 * settings.after_minutes:
        return None
    return Symptom("warning", "read_records", f"Nothing has been scored: {_NO_RECORDS}.", since)


def budget(heartbeats: Sequence[Heartbeat], now: datetime, fired_at: float | None) -> Checkup:
    """Check the day's spend. `fired_at` is the daily budget in the open alert, if there is one."""
    today = [beat for beat in heartbeats if beat.day >= now.date()]
    if not (workers := [beat for beat in today if not beat.replay]):
        return None
    newest = max(workers, key=lambda beat: beat.at)
    spent = sum(beat.spent_usd for beat in today)
    # The largest, or replicas whose configs differ during a rollout would flap the alert.
    daily = max(beat.daily_usd or 0 for beat in alive(workers, now) or [newest])
    thinning = min((beat.thinning for beat in alive(today, now)), default=1.0)
    if not daily or (thinning == 1 and spent < _NEAR_BUDGET * daily):
        # Thinning comes and goes with the traffic, and that is one incident for the day.
        return None if daily == fired_at else "The budget was changed"
    summary = f"${spent:,.2f} of the daily budget of ${daily:,.2f} is spent."
    if thinning < 1:
        summary += f" Sampling is thinned to {thinning:.0%} of the usual, and rates stay unbiased."
    summary += " Raise budget.daily_usd or lower sampling.rate."
    return Symptom("warning", "spend_usd", summary, newest.at.timestamp(), daily, round(spent, 4))
