"""Watches one app: it keeps the app's state up to date, and tells each rule what has happened."""

import zlib
from collections.abc import Container
from functools import partial

from monitor.explain.examples import Excerpt
from monitor.explain.impact import Failure
from monitor.explain.questions import Asked, RecentQuestions
from monitor.messages import Alert, AlertKind
from monitor.model.observation import Observation
from monitor.watching.baseline.series import DriftContext
from monitor.watching.incidents.course import Latest
from monitor.watching.incidents.incident import Incident
from monitor.watching.observing import observation_of
from monitor.watching.rules.events import Arrival, Sampled, Tick
from monitor.watching.rules.registry import rule_classes
from monitor.watching.rules.rule import Rule
from monitor.watching.settings import WatchSettings
from monitor.watching.state import AppState
from monitor.watching.stats.raised import weigh_raised
from monitor.watching.throughput import Counts


class WatchedApp:
    __slots__ = ("rules", "state")

    def __init__(self, state: AppState, rules: dict[AlertKind, Rule] | None = None) -> None:
        """A rule that is not among `rules` starts afresh."""
        self.state = state
        known = rules or {}
        self.rules = {kind: known.get(kind) or new() for kind, new in rule_classes().items()}

    def observe(
        self, arrival: Arrival, questions: RecentQuestions, *, updates: bool, reads_text: bool
    ) -> list[Alert]:
        """Add a result, and return its alerts. With `updates`, open alerts get updates."""
        state = self.state
        result = arrival.result
        self._resume_orphans()
        is_canary = result.origin == "canary"
        # A canary has the same id in every round.
        if not state.seen_ids.add(f"{result.id} {result.judged_at}" if is_canary else result.id):
            return []
        state.count += 1
        alerts: list[Alert] = []
        if is_canary:
            for rule in self.rules.values():
                alerts += rule.on_canary(state, arrival)
            return alerts
        if arrival.at > state.clock:
            state.per_day = state.traffic(arrival.at)
            state.clock = arrival.at
        for rule in self.rules.values():
            alerts += rule.on_result(state, arrival)
        novelty = state.repeats.weight(result, arrival.at) if result.in_live_sample else 0.0
        if novelty:
            sampled = self._add_to_sample(arrival, novelty, questions, reads_text)
            alerts += self._tell_of_sample(sampled, updates)
        return alerts

    def count(
        self, scorer: str, totals: Counts, scorers: Container[str], settings: WatchSettings
    ) -> bool:
        """Take a scorer's running totals, and say whether they held anything new."""
        new = self.state.throughput.add(scorer, totals, scorers)
        if new is None:
            return False
        for rule in self.rules.values():
            rule.on_counts(self.state, new, settings)
        return True

    def tick(self, tick: Tick) -> list[Alert]:
        alerts: list[Alert] = []
        for rule in self.rules.values():
            alerts += rule.on_tick(self.state, tick)
        for kind, incident in self.state.incidents.open.items():
            if tick.caught_up:
                alerts += incident.release()
            elif not self.rules[kind].held_until_caught_up:
                alerts += incident.release_if_overdue(tick.at, tick.settings.max_hold_seconds)
        return alerts

    def accept(self, alert: Alert, now: float) -> list[Alert]:
        rule = self.rules[alert.kind]
        incident = self.state.incidents.open[alert.kind]
        alerts = rule.resolve(self.state, now, "Accepted as normal", alert.current)
        del self.state.incidents.settled[alert.kind]
        rule.on_accepted(self.state, incident)
        return alerts

    def close_silently(self, alert: Alert) -> None:
        """Drop an alert that another process resolved, and the evidence that it rested on."""
        del self.state.incidents.open[alert.kind]
        self.rules[alert.kind].on_resolved_elsewhere(self.state)

    def adopt(self, alert: Alert) -> None:
        """Take over an alert whose checkpoint was lost, so that it ends as any other does."""
        self.state.incidents.open[alert.kind] = Incident(alert, orphaned=True, updates=alert.update)
        self._resume_orphans()

    def _resume_orphans(self) -> None:
        for kind, incident in self.state.incidents.open.items():
            if incident.orphaned:
                incident.orphaned = not self.rules[kind].resume(self.state, incident)

    def _add_to_sample(
        self, arrival: Arrival, novelty: float, questions: RecentQuestions, reads_text: bool
    ) -> Sampled:
        """Weigh and remember a result. `novelty` is how much of a new piece of evidence it is."""
        state = self.state
        result = arrival.result
        settings = arrival.settings
        state.per_day += 1
        seen = observation_of(result, arrival.at, settings.drift.tags)
        boosts = None
        if result.sampling.raised:
            rows = state.window.observations
            boosts = weigh_raised(seen, result.sampling.raised, state.scale, rows)
        seen.weight *= novelty
        excerpt = Excerpt.of(result, arrival.offset)
        state.window.add(seen, excerpt)
        if arrival.established:
            questions.add(state.name, Asked.of(result, seen.at, seen.slices, excerpt, reads_text))
        limit = settings.low_quality.max_fail_rate
        session = result.record.session_id
        session_key = zlib.crc32(session.encode()) if session else None
        muted = state.sessions.add(session_key, seen.values, limit)
        trust = state.sessions.trust
        context = DriftContext(settings.drift, state.per_day, trust, muted, limit, boosts)
        return Sampled(arrival, seen, context, questions)

    def _tell_of_sample(self, sampled: Sampled, updates: bool) -> list[Alert]:
        state = self.state
        arrival = sampled.arrival
        failure = state.latest_failures.add(arrival.result, arrival.at)
        alerts: list[Alert] = []
        for kind, incident in state.incidents.open.items():
            latest = self._latest(self.rules[kind], sampled.seen, failure, arrival.now)
            alerts += incident.follow(latest, updates=updates)
        for rule in self.rules.values():
            alerts += rule.on_sample(state, sampled)
        if not arrival.stale:
            for incident in state.incidents.open.values():
                alerts += incident.release_if_confirmed(sampled.seen)
        return alerts

    def _latest(self, rule: Rule, seen: Observation, failure: Failure | None, now: float) -> Latest:
        state = self.state
        return Latest(
            seen=seen,
            failure=failure,
            now=now,
            trust=state.sessions.trust,
            window=state.window,
            recent=state.latest_failures,
            find_suspects=partial(rule.find_suspects, state, seen),
        )
