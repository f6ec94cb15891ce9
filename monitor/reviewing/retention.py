"""Drops what the database has kept for longer than the settings allow."""

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.reviewing.settings import ReviewSettings
from monitor.store import feedback, incidents, revisions, rollups
from monitor.store.facets import DAY
from monitor.store.tables import items, reveals, reviews, skips, tallies

_LONGEST_SIGN_IN = 8 * DAY


def drop_old(db: Connection, settings: ReviewSettings, now: float, limit: int = 500) -> bool:
    """Drop up to `limit` old items that no person has ever reviewed. Says whether more may wait."""
    db.execute(skips.delete().where(skips.c.at < now - DAY))
    db.execute(reveals.delete().where(reveals.c.at < now - _LONGEST_SIGN_IN))
    db.execute(tallies.delete().where(tallies.c.day < now // DAY - settings.calibration_days))
    if settings.retention_days is None:
        return False
    cutoff = now - settings.retention_days * DAY
    old = sa.select(items.c.seq).where(
        items.c.label.is_(None),
        items.c.added_at < cutoff,
        ~sa.exists().where(reviews.c.item_id == items.c.id),
    )
    if db.execute(items.delete().where(items.c.seq.in_(old.limit(limit)))).rowcount == limit:
        return True
    revisions.drop_old(db, cutoff)
    feedback.drop_old(db, cutoff)
    rollups.drop_old(db, now, cutoff)
    incidents.drop_old(db, now, cutoff)
    return False
