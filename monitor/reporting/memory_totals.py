"""The `Totals` of Results that are in no database, as when they come from a file."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from operator import itemgetter
from typing import NamedTuple

from monitor.messages import Result
from monitor.privacy.tombstones import user_of
from monitor.store.facets import (
    ANSWERS,
    CONVERSATIONS,
    Facet,
    Share,
    Tally,
    shares_of,
    time_of,
)

_TIME = itemgetter(0)


class _Failure(NamedTuple):
    at: float
    user: str | None
    session: str | None


_TimedShares = list[tuple[float, Share]]


class MemoryTotals:
    """Keeps no text: only each result's time and its shares. Add them all, and then ask."""

    def __init__(self) -> None:
        self._shares: defaultdict[str, dict[Facet, _TimedShares]] = defaultdict(dict)
        self._failures: defaultdict[str, list[_Failure]] = defaultdict(list)
        self._distinct: dict[Share, Share] = {}  # Equal shares are held once.
        self._sorted = True

    def add(self, result: Result) -> None:
        at = time_of(result)
        record = result.record
        self._sorted = False
        for share in shares_of(result):
            held = self._distinct.setdefault(share, share)
            self._shares[record.app].setdefault(share.facet, []).append((at, held))
            if share.failed and share.facet == ANSWERS:
                self._failures[record.app].append(_Failure(at, user_of(record), record.session_id))

    def apps(self, since: float, until: float) -> list[str]:
        counts = Counter(
            app
            for app in sorted(self._shares)
            for facet in (ANSWERS, CONVERSATIONS)
            for _ in self._between(app, facet, since, until)
        )
        return [app for app, _ in counts.most_common()]

    def by_facet(self, app: str, since: float, until: float) -> dict[Facet, Tally]:
        found: defaultdict[Facet, Tally] = defaultdict(Tally)
        for facet in self._shares[app]:
            alike = Counter(share for _, share in self._between(app, facet, since, until))
            for share, times in alike.items():
                found[facet].add(share.tally(), times)
        return dict(found)

    def over_time(
        self, app: str, facets: Collection[Facet], since: float, until: float, step: int
    ) -> dict[Facet, dict[int, Tally]]:
        found: dict[Facet, dict[int, Tally]] = {facet: {} for facet in facets}
        for facet, steps in found.items():
            for at, share in self._between(app, facet, since // step * step, until):
                steps.setdefault(int(at // step) * step, Tally()).add(share.tally())
        return found

    def affected(self, app: str, since: float, until: float) -> tuple[int, int]:
        inside = [failure for failure in self._failures[app] if since <= failure.at < until]
        users = {failure.user for failure in inside if failure.user}
        sessions = {failure.session for failure in inside if failure.session}
        return len(users), len(sessions)

    def _between(
        self, app: str, facet: Facet, since: float, until: float
    ) -> Iterator[tuple[float, Share]]:
        if not self._sorted:
            self._sorted = True
            for facets in self._shares.values():
                for entries in facets.values():
                    entries.sort(key=_TIME)
        entries = self._shares[app].get(facet, [])
        first = bisect_left(entries, since, key=_TIME)
        last = bisect_left(entries, until, key=_TIME)
        return iter(entries[first:last])
