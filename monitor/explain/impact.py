"""Counts the results, failures, sessions and users that an incident has touched."""

from bisect import bisect_left
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from monitor.messages import Impact, Result

_SKETCH = 1000  # Distinct ids are counted from so many of their smallest hashes, to 3%.
_HASH_BYTES = 5
_RECENT_FAILURES = 300  # They bridge the time from an incident's start to its alert.


class Failure(NamedTuple):
    number: int  # Its place among the app's results.
    at: float
    session: int | None
    user: int | None

    @classmethod
    def of(cls, result: Result, number: int, at: float) -> "Failure":
        return cls(number, at, _hash(result.record.session_id), _hash(result.record.user_id))


@dataclass(slots=True)
class RecentFailures:
    results: int = 0
    failures: list[Failure] = field(default_factory=list)

    def add(self, result: Result, at: float) -> Failure | None:
        self.results += 1
        if result.review_result != "fail":
            return None
        self.failures.append(Failure.of(result, self.results, at))
        del self.failures[:-_RECENT_FAILURES]
        return self.failures[-1]

    def tally(self, since: float) -> "ImpactTally":
        """Count the results from the first failure at or after `since`."""
        tally = ImpactTally()
        failures = [each for each in self.failures if each.at >= since]
        for failure in failures:
            tally.add(failure)
        tally.results = self.results - failures[0].number + 1 if failures else 0
        return tally


@dataclass(slots=True)
class ImpactTally:
    """Keeps no id, only the smallest of their hashes (a k-minimum-values sketch)."""

    results: int = 0
    failed: int = 0
    sessions: list[int] = field(default_factory=list)
    users: list[int] = field(default_factory=list)

    def add(self, failure: Failure | None) -> None:
        """Count one result, which passed unless there is a `failure`."""
        self.results += 1
        if failure:
            self.failed += 1
            _insert(self.sessions, failure.session)
            _insert(self.users, failure.user)

    def merge(self, other: "ImpactTally") -> None:
        self.results += other.results
        self.failed += other.failed
        for session in other.sessions:
            _insert(self.sessions, session)
        for user in other.users:
            _insert(self.users, user)

    def impact(self) -> Impact:
        sessions = min(_distinct(self.sessions), self.failed)
        users = min(_distinct(self.users), self.failed)
        return Impact(results=self.results, failed=self.failed, sessions=sessions, users=users)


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
