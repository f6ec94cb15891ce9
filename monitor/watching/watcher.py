"""Turns Results and heartbeats into Alerts and checkpoints, for any number of apps."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from monitor.common.logging import log
from monitor.common.lru import LruCache
from monitor.messages import Alert, AlertKind, Heartbeat, Result, stable_id
from monitor.watching import backlog, liveness, quotes
from monitor.watching.adoption import carry_over, is_watchers, resume_adopted
from monitor.watching.app import RETIRED_AFTER, AppState, Arrival
from monitor.watching.checkpoints import merge, pack, unpack
from monitor.watching.diagnosis import QuestionsByApp, RecentQuestions
from monitor.watching.incidents import to_datetime
from monitor.watching.settings import WatchSettings
from monitor.watching.signals import public_name

WORKER = "monitor"  # The app of the alerts that are about the worker itself.
_CLOCK_SKEW = 300  # A timestamp more seconds than this ahead of the clock is taken to be wrong.
_MAX_APPS, _MAX_NEWCOMERS = 500, 1000  # The established apps, and the others, kept in memory.
_GRACE_MINUTES = 3  # The time that scorers get after a restart or an outage before silence counts.
_MAX_RATIO = 10.0  # The evidence gauge is capped, so that its graph stays readable.
_ESTABLISHED = 8  # An app with fewer results is a newcomer, and can push out only newcomers.
_FEW = 50  # The most newcomers that are checkpointed, and the most that may fire at once.
_LAST_MOMENT = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


class Watcher:
    def __init__(
        self, settings: WatchSettings, *, updates: bool = False, reads_text: bool = True
    ) -> None:
        """With `updates`, open alerts get updates. With `reads_text`, they get keywords."""
        self._settings = settings
        self._updates = updates
        self._backlog = backlog.BacklogTrend()
        self._questions = QuestionsByApp(reads_text=reads_text)
        self._apps: dict[str, AppState] = {}
        self._newcomers: LruCache[str, AppState] = LruCache(_MAX_NEWCOMERS)
        self._changed: set[str] = set()
        self._forgotten: set[str] = set()
        self._on_topic: LruCache[tuple[str, AlertKind], Alert] = LruCache(4 * _MAX_APPS)
        self._judge_drifts: LruCache[str, bool] = LruCache(_MAX_APPS)
        self._counted: dict[str, datetime] = {}
        self._excused_at: float | None = None

    def observe(
        self, result: Result, now: datetime, offset: int | None = None, *, preexisting: bool = False
    ) -> list[Alert]:
        """Add a result and return its alerts. One that was seen before is ignored.

        `preexisting` says that it was in its topic before the consumer group first started.
        """
        if result.origin not in ("live", "canary"):
            return []
        name = result.record.app
        wall = now.timestamp()
        judged_at = min(result.judged_at.timestamp(), _LAST_MOMENT)
        app = self._apps.get(name) or self._newcomer(name)
        if offset is not None:
            # A low offset on a newly judged result means that the topic was made anew.
            if offset <= app.offset and judged_at <= app.judged_at:
                return []
            app.offset = offset
        app.judged_at = max(app.judged_at, judged_at)
        known = name in self._apps or self._establish(app, bool(result.critical), wall)
        if known or app.revision or len(self._newcomers.entries) <= _FEW:
            self._changed.add(name)
        at = result.at.timestamp()
        if not 0 < at <= wall + _CLOCK_SKEW or at > _LAST_MOMENT:
            at = max(0.0, min(judged_at, wall))
        stale = wall - at > 60 * self._settings.historical_after_minutes
        questions = self._questions.of(name) if known else RecentQuestions(reads_text=False)
        judge_moved = bool(self._judge_drifts.entries)
        arrival = Arrival(
            result, at, stale, judge_moved, known, wall, preexisting, self._updates, questions
        )
        if app.incidents.adopted:
            resume_adopted(app)
        if "drift" in app.incidents.open:
            carry_over(app)
        return app.observe(arrival, self._settings)

    def tick(
        self,
        now: datetime,
        heartbeats: Sequence[Heartbeat],
        owns: Callable[[str], bool],
        caught_up: bool,
    ) -> list[Alert]:
        """Check what depends on time, given each scorer's newest heartbeat. Call it each second."""
        wall = now.timestamp()
        running = liveness.alive(heartbeats, now)
        self._count(heartbeats, owns, wall)
        outage = liveness.judge_outage(running, self._settings.judge_failing.after_seconds)
        alerts = self._watch_worker(now, heartbeats, outage) if owns(WORKER) else []
        # An outage and a spent budget explain a silence, and have alerts of their own.
        if (
            self._excused_at is None
            or any(beat.judge_down_since for beat in running)
            or isinstance(liveness.budget(heartbeats, now, None), liveness.Symptom)
        ):
            self._excused_at = wall
        grace = 60 * min(_GRACE_MINUTES, self._settings.no_traffic.after_minutes)
        explained = wall - self._excused_at < grace
        for app in list(self._apps.values()):
            if not (app.incidents.open or app.liveness.seen) or not owns(app.name):
                continue
            raised = []
            if app.liveness.seen:
                silence = app.liveness.silence(wall, self._settings.no_traffic, running)
                if not (explained and isinstance(silence, liveness.Symptom)):
                    raised += self._transition(app, "no_traffic", silence, wall)
                if "drift" not in app.incidents.open or app.has_skips_alert:
                    missing = app.liveness.missing_context(self._settings.drift)
                    raised += self._transition(app, "drift", missing, wall)
                if app.name != WORKER:
                    raised += self._transition(
                        app, "judge_failing", app.liveness.dead_letters(), wall
                    )
            if caught_up:
                raised += app.end_critical(wall, self._settings, wall=True)
                for kind in app.incidents.open:
                    raised += app.incidents.unhold(kind)
            raised += app.incidents.unhold_overdue(wall, self._settings.max_hold_seconds)
            if raised:
                self._changed.add(app.name)
            alerts += raised
        return alerts

    def accept(self, alert_id: str, now: datetime) -> list[Alert]:
        """Take a firing alert's level as normal. Return nothing if it is not firing here."""
        for alert in self.firing():
            if alert.id == alert_id:
                self._changed.add(alert.app)
                return self._apps[alert.app].accept(alert, now.timestamp())
        return []

    def note_alert(self, alert: Alert) -> None:
        """Take note of an alert on the alerts topic, whoever raised it."""
        if alert.kind == "judge_drift" and alert.status == "firing":
            self._judge_drifts.put(alert.id, True)
        elif alert.kind == "judge_drift":
            self._judge_drifts.entries.pop(alert.id, None)
        elif alert.kind in ("no_traffic", "judge_failing", "budget") and alert.status == "firing":
            self._on_topic.put((alert.app, alert.kind), alert)

    def reconcile(self, firing: Iterable[Alert], is_resolved: Callable[[str], bool]) -> None:
        """Match the open incidents to the alerts topic, whose `firing` alerts are of our apps.

        Call it only when caught up: until then, replayed results may raise those same alerts.
        """
        for app in self._apps.values():
            for alert in app.incidents.firing():
                if is_resolved(alert.id):
                    app.close_silently(alert)
                    self._changed.add(app.name)
        for alert in filter(is_watchers, firing):
            app = self._admit(alert.app)
            known = [one.alert for one in app.incidents.open.values()] + app.incidents.adopted
            if all(alert.id != other.id for other in known):
                app.incidents.adopted.append(alert)
                self._changed.add(app.name)
            resume_adopted(app)
            if (incident := app.incidents.open.get(alert.kind)) and incident.alert.id == alert.id:
                incident.updates = max(incident.updates, alert.update)

    def remove_quotes(self, is_forgotten: quotes.IsForgotten) -> None:
        """Drop what every app holds of results that were forgotten."""
        self._questions.remove(is_forgotten)
        for app in (*self._apps.values(), *self._newcomers.entries.values()):
            if quotes.remove_quotes(app, is_forgotten):
                self._changed.add(app.name)

    def checkpoints(self) -> dict[str, bytes | None]:
        """Encode the apps that changed since the last call. None stands for a forgotten one."""
        found: dict[str, bytes | None] = dict.fromkeys(self._forgotten)
        for name in self._changed:
            if app := self.app(name):
                app.revision += 1
                found[name] = pack(app)
        self._changed = set()
        self._forgotten = set()
        return found

    def restore(self, name: str, checkpoint: bytes) -> None:
        """Load a checkpoint of any known version, unless the state in memory is further on."""
        if (app := unpack(checkpoint)) is None:
            log.warning("a checkpoint can't be read, so it is ignored")
            return
        if current := self.app(name):
            app = merge(current, app)
        self._newcomers.entries.pop(name, None)
        has_alerted = app.incidents.settled or app.incidents.firing()
        if max(app.count, app.liveness.seen) >= _ESTABLISHED or has_alerted or name in self._apps:
            self._apps[name] = app
        elif pushed_out := self._newcomers.put(name, app):
            self._forget(pushed_out[1])

    def firing(self) -> list[Alert]:
        return [alert for app in self._apps.values() for alert in app.incidents.firing()]

    def evidence(self) -> dict[tuple[str, str], float]:
        """Return the evidence of drift over its threshold, by app and signal. It fires at 1."""
        found: dict[tuple[str, str], float] = {}
        for app in self._apps.values():
            for drift in app.drifts.values():
                if app.count - drift.last_seen < RETIRED_AFTER:
                    for signal, ratio in drift.ratios().items():
                        key = (app.name, public_name(signal))
                        found[key] = max(found.get(key, 0.0), min(ratio, _MAX_RATIO))
        return found

    def apps(self) -> list[AppState]:
        """List the apps that have results enough to alert."""
        return list(self._apps.values())

    def app(self, name: str) -> AppState | None:
        return self._apps.get(name) or self._newcomers.entries.get(name)

    def _admit(self, name: str) -> AppState:
        app = self._newcomers.entries.pop(name, None) or AppState(name)
        return self._apps.setdefault(name, app)

    def _newcomer(self, name: str) -> AppState:
        if app := self._newcomers.get(name):
            return app
        if pushed_out := self._newcomers.put(name, app := AppState(name)):
            self._forget(pushed_out[1])
        return app

    def _establish(self, app: AppState, urgent: bool, now: float) -> bool:
        """Move a newcomer to the apps that may alert, if it has enough results and they fit."""
        if max(app.count, app.liveness.seen) + 1 < _ESTABLISHED:
            if not urgent:
                return False
            young = (other for other in self._apps.values() if other.count < _ESTABLISHED)
            if sum(bool(other.incidents.open) for other in young) >= _FEW:
                return False
        if len(self._apps) >= _MAX_APPS:
            calm = [other for other in self._apps.values() if not other.incidents.open]
            quietest = min(calm, key=lambda other: other.traffic(now), default=None)
            if quietest is None or quietest.traffic(now) > app.traffic(now) + 1:
                # Start it afresh, before it can raise an alert that we have no capacity to resolve.
                self._forget(self._newcomers.entries.pop(app.name))
                return False
            self._forget(self._apps.pop(quietest.name))
        self._apps[app.name] = self._newcomers.entries.pop(app.name)
        return True

    def _forget(self, app: AppState) -> None:
        self._changed.discard(app.name)
        if app.revision:
            self._forgotten.add(app.name)

    def _count(
        self, heartbeats: Sequence[Heartbeat], owns: Callable[[str], bool], now: float
    ) -> None:
        for beat in sorted(heartbeats, key=lambda beat: beat.at):
            is_old = now - beat.at.timestamp() > liveness.ALIVE_SECONDS
            if is_old and self._counted.get(beat.scorer) == beat.at:
                continue
            for name, activity in beat.apps.items():
                if not owns(name):
                    continue
                app = self._apps.get(name) or self._newcomer(name)
                silence = app.incidents.open.get("no_traffic")
                at = min(beat.at.timestamp(), now)
                accepted = bool(silence and silence.accepted)
                if app.liveness.count(
                    beat.scorer, activity, at, accepted, self._settings.drift
                ) and (name in self._apps or self._establish(app, False, now)):
                    self._changed.add(name)
        self._counted = {beat.scorer: beat.at for beat in heartbeats}

    def _watch_worker(
        self, now: datetime, heartbeats: Sequence[Heartbeat], outage: liveness.Checkup
    ) -> list[Alert]:
        app = self._admit(WORKER)
        wall = now.timestamp()
        spending = app.incidents.open.get("budget")
        if (
            not isinstance(outage, liveness.Symptom)
            and app.liveness.failing > liveness.RECOVERED_SHARE
        ):
            outage = app.liveness.dead_letters()
        running = liveness.alive(heartbeats, now)
        alerts = self._watch_scoring(app, running, outage, wall)
        if not app.liveness.seen:
            unread = liveness.nothing_readable(running, wall, self._settings.no_traffic)
            alerts += self._transition(app, "no_traffic", unread, wall)
        if spending and spending.alert.at.date() < now.date():
            alerts += self._transition(app, "budget", "A new day has begun", wall)
        status = liveness.budget(heartbeats, now, spending.alert.baseline if spending else None)
        return alerts + self._transition(app, "budget", status, wall)

    def _watch_scoring(
        self, app: AppState, running: Sequence[Heartbeat], outage: liveness.Checkup, now: float
    ) -> list[Alert]:
        """Raise one `judge_failing` alert at a time. An outage outranks the backlog it causes."""
        kind: AlertKind = "judge_failing"
        behind = self._backlog.check(running, now, self._settings.judge_failing.behind_seconds)
        incident = app.incidents.open.get(kind)
        is_down = isinstance(outage, liveness.Symptom)
        if incident and incident.alert.signal == backlog.SIGNAL:
            if not is_down:
                return self._transition(app, kind, behind, now)
            ended = self._transition(app, kind, "The judge fails, and a new alert takes over", now)
            return ended + self._transition(app, kind, outage, now)
        if incident or any(beat.judge_down_since for beat in running):
            self._backlog = backlog.BacklogTrend()
        return self._transition(app, kind, outage if incident or is_down else behind, now)

    def _transition(
        self, app: AppState, kind: AlertKind, status: liveness.Checkup, now: float
    ) -> list[Alert]:
        """Fire or resolve. The id counts the app's episodes, so a replayed tick repeats it."""
        episode = app.liveness.episodes.get(kind, 0)
        on_topic = self._on_topic.get((app.name, kind))
        if kind not in app.incidents.open:
            # Published just before a crash that lost its checkpoint, and still ours to resolve.
            if on_topic and on_topic.id == stable_id(app.name, kind, on_topic.at.date(), episode):
                alert = on_topic
            elif isinstance(status, liveness.Symptom):
                fields = status._asdict()
                alert = Alert(
                    id=stable_id(app.name, kind, to_datetime(now).date(), episode),
                    status="firing",
                    kind=kind,
                    app=app.name,
                    started_at=to_datetime(min(fields.pop("since"), now)),
                    at=to_datetime(now),
                    **fields,
                )
            else:
                return []
            app.liveness.episodes[kind] = episode + 1
            self._changed.add(app.name)
            raised = app.incidents.fire(alert)
            return [] if alert is on_topic else raised
        if not isinstance(status, str):
            return []
        self._changed.add(app.name)
        return app.incidents.resolve(kind, now, status)
