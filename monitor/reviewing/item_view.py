"""Gathers what the page of one item shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from monitor.messages import Feedback, Review, Revision
from monitor.reviewing.memory import memories
from monitor.store import revisions
from monitor.store.database import Row
from monitor.store.feedback import events_for
from monitor.store.items import ItemBody, body_of, find_item
from monitor.store.reviews import history, standing_id


@dataclass(frozen=True)
class ItemView:
    """All that an item's page shows. A blind one has nothing that gives the verdict away."""

    item: Row
    body: ItemBody
    draft: str
    """This session's last feedback on it, so that an undo loses no typing."""
    held_by_another: bool
    blind: bool = False
    reviews: Sequence[Review] = ()
    revision: Revision | None = None
    feedback: Sequence[Feedback] = ()
    standing_id: str = ""
    """The review that stands. The form sends it back, to show what the reviewer knew of."""
    memory_deleted: bool = False


def look_at(db: Connection, item_id: str) -> ItemView | None:
    """Read an item with its verdict, and without holding it for a review."""
    item = find_item(db, item_id)
    return view_of(db, item, "", taken=False, blind=False) if item else None


def view_of(db: Connection, item: Row, session: str, taken: bool, blind: bool) -> ItemView:
    body = body_of(item)
    rows = history(db, item.id)
    given = [Review.model_validate_json(row.body) for row in rows]
    own = (review for review, row in zip(given, rows, strict=True) if row.session == session)
    draft = next((review.feedback_text or "" for review in own), "")
    if blind:
        return ItemView(item, ItemBody(unjudged=body.record), draft, taken, blind=True)
    return ItemView(
        item,
        body,
        draft,
        taken,
        reviews=given,
        revision=revisions.find(db, item.id, body.record.id),
        feedback=events_for(db, item.id),
        standing_id=standing_id(rows),
        memory_deleted=memories.is_deleted(db, item.id),
    )
