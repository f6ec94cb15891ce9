"""One app's outputs through sampling, the watcher, its planner and back, on a simulated clock."""

import math
import pickle
import random
from collections import Counter, deque
from datetime import timedelta
from functools import cache
from statistics import NormalDist

from monitor.judging.sampling import choose, draw_session
from monitor.judging.sampling_settings import SamplingSettings
from monitor.messages import Activity, Heartbeat
from monitor.watching.closer_look.follower import LookFollower
from monitor.watching.closer_look.look import Limits
from monitor.watching.closer_look.planner import LookPlanner
from tests.watching.traffic import START, Phase, make_watcher, simulate

APP = "support"
_NAMES, _AT_ONCE, _CORRELATION = 200_003, 50, 0.6
_NORMAL = NormalDist()


@cache
def _draws():
    """The draw of each name that a record or session may have, so that a skip needs no hash."""
    return [draw_session(f"n-{number}") for number in range(_NAMES)]


@cache
def _stand_ins():
    """Results whose criteria, length and refusals are drawn from. The rest is overwritten."""
    return list(simulate(Phase(5000)))


def _owns(app):
    return app == APP


class Loop:
    """Here a Phase counts outputs, judged or not. A Look takes `delay` seconds to be followed."""

    def __init__(self, sampling, per_day, *, seed=0, turns=1, delay=10, **alerts):
        self.sampling, self.per_day = SamplingSettings.model_validate(sampling), per_day
        self.watcher, self.rng = make_watcher(**alerts), random.Random(seed)
        self.outputs = self.judged = self.base = 0
        self.extra_by_day, self.reasons, self.alerts = Counter(), Counter(), []
        self.looks, self.planner, self._reason = {}, None, None
        self._turns, self._delay, self._first = turns, delay, self.rng.randrange(_NAMES)
        self._sessions, self._on_the_way, self._beats = {}, deque(), []
        self._beat_at = self._step_at = self._stepped_at = 0.0
        if look := self.sampling.closer_look:
            self.limits = Limits(look.rate, look.max_extra)
            self.planner = LookPlanner(self.limits, self.looks)
            self.follower = LookFollower(self.limits, "scorer", START.date())

    def fork(self, seed):
        """Return a copy that goes on with other luck."""
        copy = pickle.loads(pickle.dumps(self))
        copy._first = random.Random(seed).randrange(_NAMES)
        copy.rng.seed(seed)
        return copy

    def run(self, phase):
        """Yield each Result after the watcher has seen it. It is valid until the next."""
        draws, turns, gap = _draws(), self._turns, 86_400 / self.per_day
        rules = self.sampling.rules
        ceiling = most = max([self.sampling.rate, *(rule.rate or 0 for rule in rules)])
        for number in range(self.outputs + 1, (last := self.outputs + phase.count) + 1):
            seconds = number * gap
            if seconds >= self._step_at:
                self._step(seconds)
            if self.planner:
                ceiling = 1 if self.follower.statuses else most
            name = number // (_AT_ONCE * turns) * _AT_ONCE + number % _AT_ONCE + self._first
            if draws[name % _NAMES] < ceiling and (result := self._judge(number, name, phase)):
                self.outputs = number
                self.alerts += self.watcher.observe(result, result.at)
                self._step_at = min(self._step_at, self._stepped_at + 1)
                yield result
        self.outputs = last

    def play(self, *phases):
        """Run the phases, and return the alerts that fired in them."""
        before = len(self.alerts)
        for phase in phases:
            deque(self.run(phase), maxlen=0)
        return [alert for alert in self.alerts[before:] if alert.status == "firing"]

    def until_drift(self, phase):
        """Return the outputs that pass until a drift alert fires, and that alert."""
        start, before = self.outputs, len(self.alerts)
        for _ in self.run(phase):
            for alert in self.alerts[before:]:
                if alert.kind == "drift" and alert.status == "firing":
                    return self.outputs - start, alert
        return math.inf, None

    def _judge(self, number, name, phase):
        rng, result = self.rng, self.rng.choice(_stand_ins())
        if name not in self._sessions:
            if len(self._sessions) > 4 * _AT_ONCE:
                del self._sessions[next(iter(self._sessions))]
            [model] = rng.choices(list(phase.models), list(phase.models.values()))
            self._sessions[name] = model, rng.gauss()
        model, latent = self._sessions[name]
        record, days = result.record, number / self.per_day
        at = record.timestamp = result.at = result.judged_at = START + timedelta(days)
        record.id, record.model, record.span_name = f"n-{name % _NAMES}", model, None
        record.session_id = record.id  # So that it gets the draw of its name.
        raise_ = self.follower.raise_for(record) if self.planner else None
        choice = choose(record, self.sampling, at, raise_=raise_)
        record.session_id = record.id if self._turns > 1 else None
        if choice.skip:
            return None
        rate = phase.fail_rates.get(model, phase.fail_rate)
        rate += phase.swing * math.sin(2 * math.pi * days)
        shared = _CORRELATION if self._turns > 1 else 0
        luck = math.sqrt(shared) * latent + math.sqrt(1 - shared) * rng.gauss()
        result.review_result = "fail" if _NORMAL.cdf(luck) < rate else "pass"
        result.id, result.sampling = f"result-{number}", choice.sampling
        self.judged += 1
        if choice.sampling.is_added:
            self.follower.count_extra(record)
            self.extra_by_day[at.date()] += 1
        else:
            self.base += 1
        return result

    def _step(self, seconds):
        """Do what the worker does each second, skipping the seconds in which nothing changes."""
        now, planner = START + timedelta(seconds=seconds), self.planner
        is_raised = planner and (self._on_the_way or self.follower.statuses)
        if seconds - self._beat_at >= (2 if is_raised else 300):
            apps = {APP: Activity(seen=self.outputs, scored=self.base)}
            spend = self.follower.spend() if planner else None
            beat = Heartbeat(scorer="scorer", at=now, day=now.date(), apps=apps, look_spend=spend)
            self._beats, self._beat_at = [beat], seconds
            self.alerts += self.watcher.tick(now, self._beats, _owns, True)
        if planner:
            if look := planner.plan(self.watcher.apps(), now, self._beats, _owns).get(APP):
                self.reasons[look.reason] += look.reason != self._reason
                self._reason = look.reason
                self._on_the_way.append((seconds + self._delay, look))
            while self._on_the_way and self._on_the_way[0][0] <= seconds:
                self.looks[APP] = self._on_the_way.popleft()[1]
            self.follower.update(self.looks, self._beats, now)
        self._stepped_at = seconds
        self._step_at = seconds + (1 if self._on_the_way else 15 if is_raised else 300)
