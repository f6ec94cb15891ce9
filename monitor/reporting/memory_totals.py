"""The `Totals` of Results that are in no database, as when they come from a file."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from operator import itemgetter

from monitor.messages import Result
from monitor.store.facets import (
    ANSWERS,
    CONVERSATIONS,
    Facet,
    Share,
    Tally,
    shares_of,
    time_of,
    user_of,
)

_TIME = itemgetter(0)


class MemoryTotals:
    """Keeps no text: only each result's time and its shares. Add them all, and then ask."""

    def __init__(self) -> None:
        self._shares: defaultdict[str, defaultdict[Facet, list[tuple[float, Share]]]]
        self._shares = defaultdict(lambda: defaultdict(list))
        self._failures: defaultdict[str, list[tuple[float, str | None, str | None]]]
        self._failures = defaultdict(list)
        self._distinct: dict[Share, Share] = {}
        self._sorted = True

    def add(self, result: Result) -> None:
        at = time_of(result)
        record = result.record
        self._sorted = False
        for share in shares_of(result):
            entry = at, self._distinct.setdefault(share, share)
            self._shares[record.app][Facet(share.dimension, share.value)].append(entry)
            if share.failed and share.dimension == ANSWERS.dimension:
                self._failures[record.app].append((at, user_of(record), record.session_id))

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
        inside = [failure for failure in self._failures[app] if since <= failure[0] < until]
        users, sessions = ({failure[field] for failure in inside} - {None} for field in (1, 2))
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
        first, last = (bisect_left(entries, moment, key=_TIME) for moment in (since, until))
        return iter(entries[first:last])
