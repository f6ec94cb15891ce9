"""Puts a watcher's verdicts on the state topic, with a pulse that says that they are current."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from monitor.common.chunks import chunks
from monitor.judging.built_in_canaries import BLIND_JUDGE, BLIND_UNTIL
from monitor.messages import Heartbeat, ReleaseStatus, ReleaseVerdict
from monitor.state.releases import BEHIND, PULSE_SECONDS, key_of
from monitor.state.rows import Mark, ReleaseRow
from monitor.state.tables import State
from monitor.watching import limits
from monitor.watching.liveness import ALIVE_SECONDS, alive
from monitor.watching.releases.settings import ReleaseSettings
from monitor.watching.releases.tracker import Shipped
from monitor.watching.state import AppState

# A row is written at once for a new verdict. For its figures alone, it is written this seldom.
_GROWN = 1.1
_WITH_NEW_RESULTS = timedelta(seconds=15)
_WHILE_RUNNING = timedelta(seconds=60)
_AT_LEAST = timedelta(days=1)
_LONG_WAIT_SECONDS = 300
_ROWS_AT_ONCE = 100


class _Written(NamedTuple):
    """What decides when a row is next written. Keeping the row would hold all its figures."""

    at: datetime
    hold: str | None
    is_listed: bool
    verdict: ReleaseVerdict
    status: ReleaseStatus | None
    results: int
    last_seen_at: datetime | None

    @classmethod
    def of(cls, row: ReleaseRow) -> "_Written":
        release = row.release
        return cls(
            at=row.at,
            hold=row.hold,
            is_listed=row.is_listed,
            verdict=release.verdict,
            status=release.status,
            results=release.results,
            last_seen_at=release.last_seen_at,
        )


class ReleasePublisher:
    def __init__(self, state: State, settings: ReleaseSettings, partition: int) -> None:
        self._state = state
        self._settings = settings
        self._name = str(partition)
        self._written: dict[str, _Written] = {}
        self._pulsed_at: datetime | None = None
        self._is_behind = True

    def rewrite_all(self) -> None:
        self._written.clear()

    def hold(self, apps: list[AppState], now: datetime, is_behind: bool) -> None:
        """Tell each app what holds its passes back just now, and which results not to trust."""
        self._is_behind = is_behind
        is_blind = any(each.alert.signal == BLIND_JUDGE for each in self._state.own_alerts.values())
        blind_until = Mark(at=now) if is_blind else self._state.schedule.get(BLIND_UNTIL)
        heartbeats = list(self._state.heartbeats.values())
        for app in apps:
            if is_behind:
                app.releases.hold = BEHIND
            elif is_blind:
                app.releases.hold = "The judge can't tell good answers from bad."
            else:
                app.releases.hold = _outage(heartbeats, app.name, now) or _outage_of(app)
            if blind_until:
                app.releases.distrust_judge(blind_until.at.timestamp())

    async def publish(
        self, apps: list[AppState], now: datetime, owns: Callable[[str], bool]
    ) -> None:
        """Write the rows before the pulse, so that the pulse never vouches for an old row."""
        present = {
            key_of(app.name, shipped.rollout.tag, shipped.value.name): (app, shipped)
            for app in apps
            if self._settings.enabled and owns(app.name)
            for shipped in filter(_is_worth_a_row, app.releases.tried())
        }
        self._written = {key: each for key, each in self._written.items() if key in present}
        due = [key for key in present if _is_due(self._written.get(key), *present[key], now)]
        table = self._state.releases
        for keys in chunks(due, _ROWS_AT_ONCE):
            rows = {key: self._row(*present[key], now) for key in keys}
            self._written |= {key: _Written.of(row) for key, row in rows.items()}
            await asyncio.gather(*(table.put(key, row) for key, row in rows.items()))
        lost = [key for key, row in table.items() if key not in present and owns(row.release.app)]
        await asyncio.gather(*map(table.delete, lost))
        is_due = not self._pulsed_at or (now - self._pulsed_at).total_seconds() >= PULSE_SECONDS
        if present and is_due and not self._is_behind:
            await self._state.release_pulses.put(self._name, Mark(at=now))
            self._pulsed_at = now

    def _row(self, app: AppState, shipped: Shipped, now: datetime) -> ReleaseRow:
        return ReleaseRow(
            at=now,
            release=shipped.report(app.name, app.release_terms(self._settings)),
            watcher=self._name,
            hold=_hold_on(app, shipped),
            is_listed=shipped.is_release,
        )


def _hold_on(app: AppState, shipped: Shipped) -> str | None:
    return "It has stopped logging." if shipped.value.has_left else app.releases.hold


def _outage(heartbeats: Sequence[Heartbeat], app: str, now: datetime) -> str | None:
    """Say why an app's latest traffic is not being judged, if it isn't."""
    scorers = [beat for beat in heartbeats if beat.scores and not beat.replay]
    running = [beat for beat in alive(scorers, now) if beat.bears_on(app)]
    if any(beat.judge_down_since for beat in running):
        return "The judge is down."
    if any(beat.waited_seconds > _LONG_WAIT_SECONDS for beat in running):
        return "The score role is far behind."
    if scorers and all((now - beat.at).total_seconds() > ALIVE_SECONDS for beat in scorers):
        return "The score role is not running."
    return None


def _outage_of(app: AppState) -> str | None:
    if app.throughput.is_failing:
        return "Most of the app's latest records could not be scored."
    if any(alert.kind == "no_traffic" for alert in app.incidents.firing()):
        return "Nothing of the app is being scored."
    return None


def _is_worth_a_row(shipped: Shipped) -> bool:
    """A bug that makes up a value for each record must not flood the topic."""
    return shipped.value.records > 1 or len(shipped.rollout.values) < limits.RELEASE_VALUES.most


def _is_due(written: _Written | None, app: AppState, shipped: Shipped, now: datetime) -> bool:
    if written is None:
        return True
    if written.hold != _hold_on(app, shipped) or written.is_listed != shipped.is_release:
        return True
    value = shipped.value
    age = now - written.at
    if written.verdict != value.verdict:
        return True
    if value.trial is None:
        return age > _AT_LEAST or (
            value.outcome is not None and value.outcome.status != written.status
        )
    results = value.trial.results
    if written.status != "running":
        return True
    if not written.results <= results <= written.results * _GROWN:
        return True
    if results != written.results:
        return age > _WITH_NEW_RESULTS
    is_newer = written.last_seen_at and value.trial.last_seen_at > written.last_seen_at.timestamp()
    return age > (_WHILE_RUNNING if is_newer else _AT_LEAST)
