"""Stores the best draft that `refine` found for each item."""

import time

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.common.storable import as_json, key
from monitor.messages import Revision
from monitor.store.tables import items, revisions


def record_key(record_id: str) -> str:
    """Return the key of a Revision that names no Result, and so is found by its record's id."""
    return key(f"record:{record_id}")


def save(db: Connection, revision: Revision) -> None:
    item_id = key(revision.result_id) if revision.result_id else record_key(revision.record_id)
    db.execute(revisions.delete().where(revisions.c.item_id == item_id))
    db.execute(revisions.insert().values((item_id, time.time(), as_json(revision))))


def find(db: Connection, item_id: str, record_id: str) -> Revision | None:
    """Return the item's own Revision, or else that of its record."""
    either = revisions.c.item_id.in_([item_id, record_key(record_id)])
    query = sa.select(revisions.c.body).where(either).order_by(revisions.c.item_id != item_id)
    body = db.scalar(query)
    return Revision.model_validate_json(body) if body else None


def drop_old(db: Connection, cutoff: float, limit: int) -> int:
    shown = sa.exists().where(items.c.id == revisions.c.item_id)
    old = sa.select(revisions.c.item_id).where(revisions.c.added_at < cutoff, ~shown).limit(limit)
    return db.execute(revisions.delete().where(revisions.c.item_id.in_(old))).rowcount
