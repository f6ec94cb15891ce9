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

from monitor.common.storable import key
from monitor.store.facets import ANSWERS, CONVERSATIONS, DAY, HOUR, MINUTE, TAG, Facet, Share, Tally
from monitor.store.search import Condition, between
from monitor.store.tables import results, rollups

KEPT_DAYS = 400
_MOST_VALUES, _MOST_DIMENSIONS = 100, 40  # For one app in one day. A tag may be a request's id.
_SUMS = [each.name for each in fields(Tally)]
_SUMS_OF = attrgetter(*_SUMS)
_SUMMED = [sa.cast(sa.func.sum(rollups.c[name]), rollups.c[name].type) for name in _SUMS]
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
        names = [column.name for column in rollups.primary_key]
        now = time.time()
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
            tally = share.tally()
            dimension = share.dimension
            value = share.value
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
        query = _series_of([ANSWERS, CONVERSATIONS], c.app).where(*days).group_by(c.app)
        return list(self._db.scalars(query.order_by(sa.func.sum(c.results).desc(), c.app)))

    def by_facet(self, app: str, since: float, until: float) -> dict[Facet, Tally]:
        """Sum whole days, then whole hours, and read single results only for the ragged ends."""
        whole, ends = _cut(since, until)
        found: defaultdict[Facet, Tally] = defaultdict(Tally)
        if whole:
            runs = (sa.and_(c.app == key(app), periods) for periods in whole)
            query = sa.select(c.dimension, c.value, *_SUMMED).where(sa.or_(*runs))
            for dimension, value, *sums in self._db.execute(
                query.group_by(c.dimension, c.value)
            ).all():
                found[Facet(dimension, value)] = Tally(*sums)
        for start, end in ends:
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
        if step == grain:
            query = _series_of(facets, c.dimension, c.value, c.period, *c[tuple(_SUMS)])
        else:
            start = (c.period - c.period % sa.literal_column(str(step))).label("start")
            group = c.dimension, c.value, start
            query = _series_of(facets, *group, *_SUMMED).group_by(*group)
        periods = _periods(grain, int(since // step) * step, math.ceil(until))
        series: defaultdict[tuple[str, str], dict[int, Tally]] = defaultdict(dict)
        for row in self._db.execute(query.where(c.app == key(app), periods)).all():
            series[row[:2]][row[2]] = Tally(*row[3:])
        return {facet: series[facet] for facet in facets}

    def affected(self, app: str, since: float, until: float) -> tuple[int, int]:
        def count(ids: sa.ColumnElement[str]) -> int:
            # PostgreSQL hashes this, where for count(DISTINCT) it would sort.
            failures = results.c.failed_in == key(app), *between(since, until)
            distinct = sa.select(ids).where(*failures).distinct().subquery()
            return self._db.execute(sa.select(sa.func.count(distinct.c[0]))).scalar_one()

        return count(results.c.user_id), count(results.c.session_id)


def _periods(grain: int, first: int, end: int) -> Condition:
    return sa.and_(c.grain == grain, c.period >= first, c.period < end)


def _cut(since: float, until: float) -> tuple[list[Condition], list[tuple[float, float]]]:
    """Cut a time range into runs of whole days and whole hours, and the ends that are left."""
    whole = []
    spans = [(since, until)]
    for grain in (DAY, HOUR):
        rest = []
        for start, end in spans:
            first = math.ceil(start / grain) * grain
            last = int(end // grain) * grain
            if first < last:
                whole.append(_periods(grain, first, last))
                rest += [(start, first), (last, end)]
            else:
                rest.append((start, end))
        spans = [(start, end) for start, end in rest if start < end]
    return whole, spans


def _series_of(
    facets: Collection[Facet], *columns: sa.ColumnElement[Any]
) -> sa.Select[*tuple[Any, ...]]:
    """Select these facets' rows, and any whose dimension and value each belong to one of them."""
    dimensions = {facet.dimension for facet in facets}
    values = {facet.value for facet in facets}
    query = sa.select(*columns).where(c.dimension.in_(dimensions), c.value.in_(values))
    # SQLite would rather walk the primary key, past the rows of every other facet.
    return query.with_hint(rollups, "INDEXED BY rollups_series", "sqlite")


def common_values(db: Connection, since: float) -> list[tuple[str, str, str]]:
    """List the apps, dimensions and values of recent results, without the tags that are ids."""
    recurs = (c.results > 1) | ~c.dimension.startswith(TAG)
    query = sa.select(c.app, c.dimension, c.value).distinct()
    return [*db.execute(query.where(c.grain == DAY, c.period > int(since - DAY), recurs))]
