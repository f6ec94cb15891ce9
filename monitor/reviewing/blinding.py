"""Keeps the audit blind: an answer from someone who has seen the judge's verdict leaves it."""

import json
import time
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.messages import Review
from monitor.store.database import Row
from monitor.store.tables import incidents, reveals


def reveal(db: Connection, session: str, item_id: str) -> None:
    """Note that a reviewer has seen an item's verdict. It stays blind for everyone else."""
    if not was_revealed(db, session, item_id):
        db.execute(reveals.insert().values(session=session, item_id=item_id, at=time.time()))


def was_revealed(db: Connection, session: str | None, item_id: str) -> bool:
    seen = sa.exists().where(reveals.c.session == session, reveals.c.item_id == item_id)
    return bool(db.scalar(sa.select(seen)))


def is_alert_example(db: Connection, item: Row) -> bool:
    """Say whether an alert links to the item, and so has told its readers the verdict."""
    quoted = f'"result_id":{json.dumps(item.id, ensure_ascii=False)}'
    c = incidents.c
    cites = c.has_examples, c.app == item.app, c.body.contains(quoted, autoescape=True)
    return bool(db.scalar(sa.select(sa.exists().where(*cites))))


def stayed_blind(db: Connection, item_id: str, history: Sequence[Row]) -> bool:
    """Say whether the verdict that stands is the first one given, and was given blind.

    The desk shows the judge's verdict as soon as there is an answer, so an answer after an undo
    is not blind, and neither is a change of verdict made there.
    """
    if not history:
        return True
    first = history[-1]
    if first.withdrawn or was_revealed(db, first.session, item_id):
        return False
    newest = next(row for row in history if not row.withdrawn)
    verdicts = {Review.model_validate_json(row.body).review_result for row in (first, newest)}
    return len(verdicts) == 1 or not newest.session
