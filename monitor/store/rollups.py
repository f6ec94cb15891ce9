"""Sums of results by day, hour and minute, so that a page over a month reads no results."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import fields
from itertools import chain
from operator import attrgetter
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite

from monitor.store.facets import ANSWERS, CONVERSATIONS, DAY, HOUR, MINUTE, TAG, Facet, Share, Tally
from monitor.store.search import between
from monitor.store.storable import key
from monitor.store.tables import results, rollups

KEPT_DAYS = 400
_MOST_VALUES, _MOST_DIMENSIONS = 100, 40  # For one app in one day. A tag may be a request's id.
_SUMS = [each.name for each in fields(Tally)]
_SUMS_OF = attrgetter(*_SUMS)
_SUMMED = [sa.cast(sa.func.sum(rollups.c[name]), sa.Double) for name in _SUMS]
c = rollups.c


class RollupChanges:
    """Gathers what one transaction adds and takes back, to write each row once."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._changes: defaultdict[tuple[int, str, int, str, str], Tally] = defaultdict(Tally)
        self._known: dict[tuple[str, int], defaultdict[str, set[str]]] = {}

    def add(self, app: str, at: float, shares: Iterable[Share]) -> str:
        """Count the shares that there is space for, and return them as JSON for `take_back`."""
        known = self._values(app, int(at // DAY) * DAY)
        kept = [share for share in shares if _admit(known, share)]
        self._count(app, at, kept, 1)
        return orjson.dumps(kept, default=tuple).decode()

    def take_back(self, app: str, at: float, shares: str) -> None:
        self._count(app, at, _loaded(shares), -1)

    def write(self) -> None:
        if not self._changes:
            return
        names, now = [column.name for column in rollups.primary_key], time.time()
        rows: list[dict[str, Any]] = [
            dict(zip((*names, *_SUMS), group + _SUMS_OF(tally), strict=True), updated_at=now)
            for group, tally in self._changes.items()
        ]
        insert = (sqlite if self._db.dialect.name == "sqlite" else postgresql).insert(rollups)
        more = {name: c[name] + insert.excluded[name] for name in _SUMS}
        more["updated_at"] = insert.excluded.updated_at
        self._db.execute(insert.on_conflict_do_update(index_elements=names, set_=more), rows)
        if fewer := [row for row in rows if row["results"] <= 0]:
            this = (c[name] == sa.bindparam(name) for name in names)
            self._db.execute(rollups.delete().where(*this, c.results <= 0), fewer)

    def _count(self, app: str, at: float, shares: Iterable[Share], times: int) -> None:
        day, hour, minute = (int(at // grain) * grain for grain in (DAY, HOUR, MINUTE))
        for share in shares:
            tally, dimension, value = share.tally(), share.dimension, share.value
            self._changes[DAY, app, day, dimension, value].add(tally, times)
            self._changes[HOUR, app, hour, dimension, value].add(tally, times)
            if dimension == ANSWERS.dimension:
                self._changes[MINUTE, app, minute, dimension, value].add(tally, times)

    def _values(self, app: str, day: int) -> defaultdict[str, set[str]]:
        if (app, day) not in self._known:
            known = self._known[app, day] = defaultdict(set)
            query = sa.select(c.dimension, c.value).where(c.grain == DAY, c.app == app)
            for dimension, value in self._db.execute(query.where(c.period == day)):
                known[dimension].add(value)
        return self._known[app, day]


def _admit(known: defaultdict[str, set[str]], share: Share) -> bool:
    is_new_tag = share.dimension not in known and share.dimension.startswith(TAG)
    if is_new_tag and len(known) >= _MOST_DIMENSIONS:
        return False
    if len(values := known[share.dimension]) < _MOST_VALUES:
        values.add(share.value)
    return share.value in values


def _loaded(shares: str) -> list[Share]:
    return [Share(*share) for share in orjson.loads(shares)]


def _tally(results: float, failed: float, *weights: float) -> Tally:
    return Tally(int(results), int(failed), *weights)


def drop_old(db: Connection, now: float, cutoff: float) -> None:
    """Drop the tags' and minutes' sums with their results. The rest stay, to compare with."""
    detailed = (c.grain == MINUTE) | c.dimension.startswith(TAG)
    expired = detailed | (c.updated_at < now - KEPT_DAYS * DAY)
    db.execute(rollups.delete().where(c.updated_at < cutoff, expired))


class StoredTotals:
    """The database's `Totals`."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def apps(self, since: float, until: float) -> list[str]:
        days = c.grain == DAY, c.period > int(since - DAY), c.period < math.ceil(until)
        kinds = c.dimension.in_([ANSWERS.dimension, CONVERSATIONS.dimension])
        query = sa.select(c.app).where(*days, kinds).group_by(c.app)
        return list(self._db.scalars(query.order_by(sa.func.sum(c.results).desc(), c.app)))

    def by_facet(self, app: str, since: float, until: float) -> dict[Facet, Tally]:
        """Sum whole days, then whole hours, and read single results only for the ragged ends."""
        found: defaultdict[Facet, Tally] = defaultdict(Tally)
        spans = [(since, until)]
        for grain in (DAY, HOUR):
            rest = []
            for start, end in spans:
                first, last = math.ceil(start / grain) * grain, int(end // grain) * grain
                if first >= last:
                    rest.append((start, end))
                    continue
                rest += [(start, first), (last, end)]
                query = sa.select(c.dimension, c.value, *_SUMMED).group_by(c.dimension, c.value)
                whole = c.grain == grain, c.app == key(app), c.period >= first, c.period < last
                for dimension, value, *sums in self._db.execute(query.where(*whole)).all():
                    found[Facet(dimension, value)].add(_tally(*sums))
            spans = [(start, end) for start, end in rest if start < end]
        for start, end in spans:
            single = sa.select(results.c.shares).where(results.c.app == key(app))
            rows = self._db.scalars(single.where(*between(start, end))).all()
            alike = Counter(map(tuple, chain.from_iterable(map(orjson.loads, rows))))
            for share, times in alike.items():
                found[Facet(*share[:2])].add(Share(*share).tally(), times)
        return dict(found)

    def over_time(
        self, app: str, facets: Collection[Facet], since: float, until: float, step: int
    ) -> dict[Facet, dict[int, Tally]]:
        grain = next(grain for grain in (DAY, HOUR, MINUTE) if step % grain == 0)
        start = (c.period - c.period % sa.literal_column(str(step))).label("start")
        group = c.dimension, c.value, start
        query = sa.select(*group, *_SUMMED).where(
            c.dimension.in_({facet.dimension for facet in facets}),
            c.value.in_({facet.value for facet in facets}),
            *(c.grain == grain, c.app == key(app)),
            *(c.period >= int(since // step) * step, c.period < math.ceil(until)),
        )
        found: dict[Facet, dict[int, Tally]] = {facet: {} for facet in facets}
        for dimension, value, period, *sums in self._db.execute(query.group_by(*group)).all():
            found.get(Facet(dimension, value), {})[period] = _tally(*sums)
        return found

    def affected(self, app: str, since: float, until: float) -> tuple[int, int]:
        counts = (sa.func.count(results.c[name].distinct()) for name in ("user_id", "session_id"))
        failures = results.c.failed_in == key(app), *between(since, until)
        row = self._db.execute(sa.select(*counts).where(*failures)).one()
        return row[0], row[1]


def common_values(db: Connection, since: float) -> list[tuple[str, str, str]]:
    """List the apps, dimensions and values of recent results, without the tags that are ids."""
    recurs = (c.results > 1) | ~c.dimension.startswith(TAG)
    query = sa.select(c.app, c.dimension, c.value).distinct()
    return [*db.execute(query.where(c.grain == DAY, c.period > int(since - DAY), recurs))]
