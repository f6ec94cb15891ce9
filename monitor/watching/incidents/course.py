"""Follows an open incident: what it has touched, what is new about it, and where it ended."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.common.clock import HOUR_SECONDS
from monitor.explain.impact import Failure, ImpactTally, RecentFailures
from monitor.model.moments import Sample
from monitor.model.observation import Change, Observation
from monitor.model.signals import FAIL, Signal
from monitor.model.slices import WHOLE, Slice
from monitor.watching.incidents.levels import Level
from monitor.watching.window import Window

_UPDATES_PER_HOUR = 3
_SUSPECTS_EVERY = 200  # A new suspect must stand out in two checks, this many results apart.
_MAX_MARGIN = 0.08  # A level this far above normal is part of the incident, however bad it was.


class Latest(NamedTuple):
    """Holds the newest result of an app with an open incident, and what is known around it."""

    seen: Observation
    failure: Failure | None
    now: float
    trust: Mapping[Signal, float]
    window: Window
    recent: RecentFailures
    find_suspects: Callable[[], list[Slice]]


class News(NamedTuple):
    text: str
    current: float | None = None  # The level of the alert's own signal, if that is what is new.


@dataclass(slots=True)
class Stretch:
    tally: ImpactTally = field(default_factory=ImpactTally)
    sample: Sample = field(default_factory=Sample)


@dataclass(slots=True)
class Course:
    """An alert resolves well after its incident is over, so the end is found as the start is.

    A CUSUM of the signal peaks where the incident ends. The results since its last peak are the
    `tail`, and join the `incident` only when there is a new peak.
    """

    ended_at: float
    incident: Stretch = field(default_factory=Stretch)
    tail: Stretch = field(default_factory=Stretch)
    under_peak: float = 0.0
    levels: list[Level] = field(default_factory=list)  # Its own signal's, then the app's fail rate.
    suspects: list[Slice] = field(default_factory=list)
    unconfirmed: list[Slice] = field(default_factory=list)  # The suspects of the last check.
    recovering: bool = False
    updated_at: list[float] = field(default_factory=list)

    @classmethod
    def start(
        cls, change: Change, suspects: list[Slice], window: Window, recent: RecentFailures
    ) -> "Course":
        rows = [row for row in window.observations if row.at >= change.since]
        tally = recent.tally(change.since)
        tally.results = max(tally.results, len(rows))
        sample = Sample.of(rows, change.signal, change.where)
        gap = max(1, len(rows)) / max(1, sample.size)
        levels = [Level(change.signal, change.where, change.before, change.after, sample, gap=gap)]
        if rows and (change.signal != FAIL or change.where != WHOLE):
            fails = Sample.of(rows, FAIL, WHOLE)
            levels.append(Level(FAIL, WHOLE, 0.0, fails.mean, fails))
        ended_at = max((row.at for row in rows), default=change.since)
        return cls(ended_at, Stretch(tally, sample), levels=levels, suspects=list(suspects))

    @property
    def level(self) -> float | None:
        """Return the signal's mean over the incident."""
        return self.incident.sample.mean if self.incident.sample.size else None

    def add(self, latest: Latest, *, may_tell: bool) -> News | None:
        """Add a result, and return what is worth an update, if the hour has room for one."""
        self._extend(latest)
        completed_a_block = []
        for level in self.levels:
            if level.add(latest.seen):
                completed_a_block.append(level)
        self.updated_at = [at for at in self.updated_at if latest.now - at <= HOUR_SECONDS]
        if not may_tell or len(self.updated_at) >= _UPDATES_PER_HOUR:
            return None
        news = (
            self._step(completed_a_block, latest) or self._stopped() or self._new_suspects(latest)
        )
        if news:
            self.updated_at.append(latest.now)
        return news

    def _extend(self, latest: Latest) -> None:
        own = self.levels[0]
        self.tail.tally.add(latest.failure)
        one = Sample.of([latest.seen], own.signal, own.where)
        if not one.size:
            return
        self.tail.sample = self.tail.sample.plus(one)
        rise = (self.level or own.reported) - own.normal
        dividing_line = own.normal + min(rise / 2, _MAX_MARGIN)
        self.under_peak += one.weight * dividing_line - one.total
        if self.under_peak <= 0:
            self.incident.tally.merge(self.tail.tally)
            self.incident.sample = self.incident.sample.plus(self.tail.sample)
            self.tail = Stretch()
            self.under_peak = 0.0
            self.ended_at = max(self.ended_at, latest.seen.at)

    def _step(self, levels: list[Level], latest: Latest) -> News | None:
        for level in levels:
            step = level.find_step(latest.trust.get(level.signal, 1.0))
            if step is None:
                continue
            is_own = level is self.levels[0]
            is_worse = step.recent > step.earlier
            if not is_worse and (self.recovering or not is_own):
                continue
            level.report(step)
            self.recovering = not is_worse
            opening = "It got worse" if is_worse else "It is recovering"
            move = level.signal.move_in_words(step.earlier, step.recent)
            place = "" if level.where == WHOLE else f" on {level.where.title}"
            return News(f"{opening}: {move}{place}.", step.recent if is_own else None)
        return None

    def _stopped(self) -> News | None:
        own = self.levels[0]
        if self.recovering or not own.has_stopped:
            return None
        self.recovering = True
        return News(f"It is recovering: {own.where.title} has no traffic any more.")

    def _new_suspects(self, latest: Latest) -> News | None:
        if self.recovering or latest.recent.results % _SUSPECTS_EVERY:
            return None
        found = [where for where in latest.find_suspects() if where not in self.suspects]
        confirmed = [where for where in found if where in self.unconfirmed]
        self.unconfirmed = found
        if not confirmed:
            return None
        self.suspects += confirmed
        return News(f"A new suspect: {' and '.join(where.title for where in confirmed)}.")
