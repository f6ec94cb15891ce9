"""Follows an open incident: what it has touched, what is new about it, and where it ended."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.common.clock import HOUR_SECONDS
from monitor.watching import signals
from monitor.watching.attribution import Change, Window
from monitor.watching.impact import Failure, ImpactTally, RecentFailures
from monitor.watching.levels import Level, LevelChange, Sample
from monitor.watching.signals import FAIL, Observation
from monitor.watching.slices import WHOLE

_UPDATES_PER_HOUR = 3
_SUSPECTS_EVERY = 200  # A new suspect must stand out in two checks, this many results apart.
_MAX_MARGIN = 0.08  # A level this far above normal is part of the incident, however bad it was.


class Latest(NamedTuple):
    """Holds the newest result of an app with an open incident, and what is known around it."""

    seen: Observation
    failure: Failure | None
    now: float
    trust: dict[str, float]
    window: Window
    recent: RecentFailures
    suspects: Callable[[], list[str]]  # Works out which slices stand out now.


class News(NamedTuple):
    text: str
    current: float | None  # The level of the alert's own signal, if that is what is new.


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
    suspects: list[str] = field(default_factory=list)
    unconfirmed: list[str] = field(default_factory=list)  # The suspects of the last check.
    recovering: bool = False
    updated_at: list[float] = field(default_factory=list)

    @classmethod
    def start(
        cls, change: Change, suspects: list[str], window: Window, recent: RecentFailures
    ) -> "Course":
        rows = [row for row in window.observations if row.at >= change.since]
        tally = recent.tally(change.since)
        sample = Sample.of(rows, change.signal, change.where)
        tally.results = max(tally.results, len(rows))
        own = Level(change.signal, change.where, change.before, change.after, sample)
        own.gap = max(1, len(rows)) / max(1, sample.size)
        levels = [own]
        if rows and (change.signal, change.where) != (FAIL, WHOLE):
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
        samples = [Sample.of([latest.seen], each.signal, each.where) for each in self.levels]
        self._extend(samples[0], latest)
        due = [level for level, one in zip(self.levels, samples, strict=True) if level.add(one)]
        self.updated_at = [at for at in self.updated_at if latest.now - at <= HOUR_SECONDS]
        if not may_tell or len(self.updated_at) >= _UPDATES_PER_HOUR:
            return None
        if news := self._step(due, latest) or self._stopped() or self._new_suspects(latest):
            self.updated_at.append(latest.now)
        return news

    def _extend(self, one: Sample, latest: Latest) -> None:
        self.tail.tally.add(latest.failure)
        if not one.size:
            return
        self.tail.sample = self.tail.sample.plus(one)
        normal = self.levels[0].normal
        level = self.level or self.levels[0].reported
        self.under_peak += (
            one.weight * (normal + min((level - normal) / 2, _MAX_MARGIN)) - one.total
        )
        if self.under_peak <= 0:
            self.incident.tally.merge(self.tail.tally)
            self.incident.sample = self.incident.sample.plus(self.tail.sample)
            self.tail = Stretch()
            self.under_peak = 0.0
            self.ended_at = max(self.ended_at, latest.seen.at)

    def _step(self, due: list[Level], latest: Latest) -> News | None:
        for level in due:
            if not (step := level.find_step(latest.trust.get(level.signal, 1.0))):
                continue
            is_own = level is self.levels[0]
            worse = step.recent > step.earlier
            if not worse and (self.recovering or not is_own):
                continue
            level.report(step)
            self.recovering = not worse
            text = f"It {'got worse' if worse else 'is recovering'}: {_in_words(level, step)}."
            return News(text, step.recent if is_own else None)
        return None

    def _stopped(self) -> News | None:
        if self.recovering or not self.levels[0].has_stopped:
            return None
        self.recovering, where = True, signals.slice_title(self.levels[0].where)
        return News(f"It is recovering: {where} has no traffic any more.", None)

    def _new_suspects(self, latest: Latest) -> News | None:
        if self.recovering or latest.recent.results % _SUSPECTS_EVERY:
            return None
        found = [key for key in latest.suspects() if key not in self.suspects]
        confirmed = [key for key in found if key in self.unconfirmed]
        self.unconfirmed = found
        if not confirmed:
            return None
        self.suspects += confirmed
        return News(f"A new suspect: {' and '.join(map(signals.slice_title, confirmed))}.", None)


def _in_words(level: Level, step: LevelChange) -> str:
    old, new = (signals.public_value(level.signal, x) for x in (step.earlier, step.recent))
    words = f"{signals.title(level.signal)} {'rose' if new > old else 'fell'}"
    words += f" from {signals.in_words(level.signal, old)} to {signals.in_words(level.signal, new)}"
    return words if level.where == WHOLE else f"{words} on {signals.slice_title(level.where)}"
