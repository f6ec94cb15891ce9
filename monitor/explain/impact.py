"""Counts the results, failures, sessions and users that an incident has touched."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from monitor.common.stats import Z95
from monitor.messages import Estimate, Impact, Result
from monitor.model.observation import Observation
from monitor.model.signals import FAIL, PIPELINE, Signal
from monitor.model.slices import WHOLE, Slice

_SKETCH = 1000  # Distinct ids are counted from so many of their smallest hashes, to 3%.
_HASH_BYTES = 5
_RECENT_FAILURES = 300  # They bridge the time from an incident's start to its alert.
_MISDATED = 3  # About so many failures fall on the wrong side of an estimated start, or end.
_LONGEST_SESSION = 30  # More failures under one id are not taken for one conversation.


class Failure(NamedTuple):
    number: int  # Its place among the app's results.
    at: float
    session: int | None
    user: int | None
    faults: tuple[Signal, ...] = (FAIL,)
    slices: tuple[Slice, ...] = ()
    outputs: float = 1.0  # How many it stands for.
    earlier_in_session: int = 0  # The failures before it, which were sampled with it.

    @classmethod
    def of(cls, result: Result, number: int, at: float) -> "Failure":
        return cls(number, at, _hash(result.record.session_id), _hash(result.record.user_id))

    @property
    def variance(self) -> float:
        """What it adds to the variance of a total, where whole sessions are sampled."""
        return self.outputs * (self.outputs - 1) * (2 * self.earlier_in_session + 1)


@dataclass(slots=True)
class RecentFailures:
    results: int = 0
    failures: list[Failure] = field(default_factory=list)

    def add(self, result: Result, seen: Observation) -> Failure | None:
        """Count a result, and return it as a Failure if it has any fault."""
        self.results += 1
        faults = tuple(signal for signal in (FAIL, *PIPELINE) if seen.values.get(signal))
        if not faults:
            return None
        failure = Failure.of(result, self.results, seen.at)
        failure = failure._replace(faults=faults, slices=seen.slices, outputs=seen.outputs)
        if failure.session is not None and failure.outputs > 1:
            earlier = sum(each.session == failure.session for each in self.failures)
            failure = failure._replace(earlier_in_session=min(earlier, _LONGEST_SESSION))
        self.failures.append(failure)
        self._make_space()
        return failure

    def besides(self, slices: list[Slice]) -> "RecentFailures":
        """Return a copy without the failures in these slices."""
        left_out = set(slices)
        failures = [each for each in self.failures if left_out.isdisjoint(each.slices)]
        return RecentFailures(self.results, failures)

    def since(self, start: float, fault: Signal, where: Slice) -> list[Failure]:
        return [
            each
            for each in self.failures
            if each.at >= start and fault in each.faults and where in (WHOLE, *each.slices)
        ]

    def _make_space(self) -> None:
        """Drop the oldest. A fault that most results have must not push out those that failed."""
        if len(self.failures) <= _RECENT_FAILURES:
            return
        passed = [each for each in self.failures if FAIL not in each.faults]
        self.failures.remove(passed[0] if len(passed) > _RECENT_FAILURES / 3 else self.failures[0])


@dataclass(slots=True)
class ImpactTally:
    """Keeps no id, only the smallest of their hashes (a k-minimum-values sketch)."""

    results: int = 0
    failed: int = 0
    sessions: list[int] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    unjudged: float = 0.0  # The outputs that the results stand for, beside themselves.
    unjudged_failed: float = 0.0
    variance: float = 0.0  # Of that last estimate.

    def add(self, failure: Failure | None, outputs: float = 1.0) -> None:
        """Count one result that stands for so many outputs. With no `failure`, it was good."""
        self.add_results(1, outputs)
        if failure:
            self.add_failure(failure)

    def add_results(self, count: int, outputs: float) -> None:
        self.results += count
        self.unjudged += outputs - count

    def add_failure(self, failure: Failure) -> None:
        """Note the fault of a result that has been counted."""
        self.failed += 1
        self.unjudged_failed += failure.outputs - 1
        self.variance += failure.variance
        _insert(self.sessions, failure.session)
        _insert(self.users, failure.user)

    def merge(self, other: "ImpactTally") -> None:
        self.results += other.results
        self.failed += other.failed
        self.unjudged += other.unjudged
        self.unjudged_failed += other.unjudged_failed
        self.variance += other.variance
        for session in other.sessions:
            _insert(self.sessions, session)
        for user in other.users:
            _insert(self.users, user)

    def impact(self, usual_rate: float | None = None) -> Impact:
        """`usual_rate` is the share of results that would have had the fault anyway."""
        excess = None
        if usual_rate is not None:
            excess = max(0, round(self.failed - usual_rate * self.results))
        is_sample = self.unjudged >= 1
        return Impact(
            results=self.results,
            failed=self.failed,
            sessions=min(_distinct(self.sessions), self.failed),
            users=min(_distinct(self.users), self.failed),
            excess=excess,
            outputs=round(self.results + self.unjudged) if is_sample else None,
            failed_outputs=self._failed_outputs() if is_sample else None,
        )

    def _failed_outputs(self) -> Estimate:
        """Return the Horvitz-Thompson total, with a score interval as for a Poisson count."""
        total = self.failed + self.unjudged_failed
        dispersion = self.variance / total if total else self.unjudged / self.results
        lift = Z95**2 * dispersion / 2
        margin = math.sqrt(Z95**2 * self.variance + lift**2)
        low = max(self.failed, math.floor(total + lift - margin))
        return Estimate(value=round(total), low=low, high=math.ceil(total + lift + margin))


def tally_since(
    start: float, fault: Signal, where: Slice, rows: list[Observation], recent: RecentFailures
) -> ImpactTally:
    """Count what a change touched before it was noticed. `rows` are the latest results."""
    tally = ImpactTally()
    failures = recent.since(start, fault, where)
    for failure in failures:
        tally.add_failure(failure)
    inside = [row for row in rows if row.at >= start and row.is_in(where)]
    # It may have begun before the rows, and its share of the traffic is then taken from them.
    span = recent.results - failures[0].number + 1 if failures else 0
    count = max(round(len(inside) * max(1.0, span / max(1, len(rows)))), len(failures))
    outputs_each = sum(row.outputs for row in inside) / len(inside) if inside else 1.0
    tally.add_results(count, count * outputs_each)
    tally.variance += 2 * _MISDATED**2 * outputs_each * (outputs_each - 1)
    return tally


def _hash(name: str | None) -> int | None:
    if not name:
        return None
    return int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=_HASH_BYTES).digest())


def _insert(smallest: list[int], value: int | None) -> None:
    if value is None:
        return
    place = bisect_left(smallest, value)
    if place == len(smallest) or smallest[place] != value:
        smallest.insert(place, value)
        del smallest[_SKETCH + 1 :]


def _distinct(smallest: list[int]) -> int:
    if len(smallest) <= _SKETCH:
        return len(smallest)
    return round((_SKETCH << 8 * _HASH_BYTES) / smallest[-1])
