"""Stores users' feedback, and works out which Result each event is about."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.common.storable import as_json, key
from monitor.messages import Feedback, Thumb, stable_id
from monitor.store.database import Row
from monitor.store.tables import feedback, items, results

_IDS = ("record_id", "trace_id", "session_id", "user_id", "app")
_OLDEST_FIRST = feedback.c.at, feedback.c.seq


def id_of(event: Feedback) -> str:
    """Identify an event by what it names too, since two products may both count from 1."""
    return stable_id(event.id, event.record_id, event.trace_id, event.session_id)


def save(db: Connection, event: Feedback) -> set[str]:
    """Store an event unless a newer version is there. Returns the items that it bears on."""
    this = feedback.c.id == id_of(event)
    at = event.timestamp.timestamp() if event.timestamp else time.time()
    old = db.execute(feedback.select().where(this)).first()
    if old and (old.at > at or old.body == as_json(event)):
        return set()
    row = {name: id and key(id) for name, id in event.model_dump(include=set(_IDS)).items()}
    db.execute(feedback.delete().where(this))
    db.execute(
        feedback.insert().values(
            id=id_of(event), at=at, added_at=time.time(), rating=event.rating, body=as_json(event)
        ),
        row,
    )
    return _attach(db, this) | ({old.item_id} - {None} if old else set())


def attach_to_new(db: Connection, rows: Sequence[Mapping[str, Any]]) -> set[str]:
    """Look again at the feedback that names these new results. Returns the items that changed."""

    def among(*names: str) -> set[str]:
        return {row[name] for row in rows for name in names} - {None}

    return _attach(
        db,
        feedback.c.record_id.in_(among("item_id", "record_id", "span_id"))
        | feedback.c.trace_id.in_(among("trace_id"))
        | (feedback.c.session_id.in_(among("session_id")) & feedback.c.trace_id.is_(None)),
    )


def thumbs(db: Connection, item_ids: Collection[str]) -> dict[str, Thumb]:
    """Return the newest thumb of each item that has one."""
    query = sa.select(feedback.c.item_id, feedback.c.rating).order_by(*_OLDEST_FIRST)
    return dict(db.execute(query.where(feedback.c.item_id.in_(item_ids))).all())


def events_for(db: Connection, item_id: str) -> list[Feedback]:
    """Return an item's feedback, newest first."""
    query = sa.select(feedback.c.body).where(feedback.c.item_id == key(item_id))
    bodies = db.scalars(query.order_by(*(column.desc() for column in _OLDEST_FIRST)).limit(20))
    return [Feedback.model_validate_json(body) for body in bodies]


def drop_old(db: Connection, cutoff: float) -> None:
    shown = sa.exists().where(items.c.id == feedback.c.item_id)
    db.execute(feedback.delete().where(feedback.c.added_at < cutoff, ~shown))


def _attach(db: Connection, which: sa.ColumnElement[bool]) -> set[str]:
    changed = set()
    for event in db.execute(feedback.select().where(which)).all():
        if (item_id := _subject(db, event)) != event.item_id:
            db.execute(feedback.update().where(feedback.c.seq == event.seq).values(item_id=item_id))
            changed |= {item_id, event.item_id}
    return {item_id for item_id in changed if item_id}


def _subject(db: Connection, event: Row) -> str | None:
    """Find the answer that an event is about, by the most exact id that leads to one."""
    c = results.c
    searches = []
    if event.record_id:
        named = sa.or_(
            *(column == event.record_id for column in (c.item_id, c.record_id, c.span_id))
        )
        # A record's id may be a mere counter, so the event's other ids must not contradict it.
        others = (c.trace_id, event.trace_id), (c.session_id, event.session_id)
        searches.append(sa.and_(named, *(own.is_(None) | (own == id) for own, id in others if id)))
    if event.trace_id:
        searches.append(c.trace_id == event.trace_id)
    elif event.session_id:
        searches.append(c.session_id == event.session_id)
    for condition in searches:
        columns = c.item_id, c.app, c.at, c.is_live, c.kind
        found = [
            row for row in db.execute(sa.select(*columns).where(condition)) if row.kind == "answer"
        ]
        by_time = condition is searches[-1] and not event.trace_id

        def fit(row: Row, by_time: bool = by_time) -> tuple[object, ...]:
            later = by_time and row.at > event.at  # The user can't have seen it yet.
            return row.app == event.app, row.is_live, -row.at if later else row.at, row.item_id

        if found:
            return str(max(found, key=fit).item_id)
    return None
