"""Gives and withdraws reviews, and updates what follows from them: label, queue and memory."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection

from monitor.client import Trace, TraceReview
from monitor.messages import Outcome, Review
from monitor.reviewing.blinding import stayed_blind
from monitor.reviewing.memory import memories
from monitor.reviewing.reasons import Reason
from monitor.store.database import Row
from monitor.store.items import body_of, find_item, update_item
from monitor.store.outbox import add_to_outbox
from monitor.store.reviews import (
    content_of_review,
    history,
    save_review,
    standing,
    standing_feedback,
)
from monitor.store.tables import reviews


class AnsweredMeanwhile(Exception):
    """Another review has come since the reviewer opened the item."""


def review(
    db: Connection,
    item_id: str,
    result: Outcome,
    feedback_text: str | None,
    reviewer: str | None,
    session: str = "",
    seen: str | None = None,
) -> bool:
    """Store a person's review that was given here, and say whether it changed anything.

    `seen` is the id of the review that stood when they opened the item, or "" if none did.
    """
    item = find_item(db, item_id)
    if not item:
        return False
    earlier = history(db, item.id)
    after = earlier[0].at + 0.001 if earlier else 0
    given = Review(
        result_id=item.id,
        review_result=result,
        feedback_text=feedback_text or None,
        reviewer=reviewer or None,
        reviewed_at=datetime.fromtimestamp(max(time.time(), after), UTC),
    )
    current = next((row for row in earlier if not row.withdrawn), None)
    stands = standing(earlier)
    is_repeat = bool(stands and content_of_review(stands) == content_of_review(given))
    is_own_repeat = is_repeat and current and current.session == session  # As by a double click.
    if seen is not None and current and current.id != seen and not is_own_repeat:
        raise AnsweredMeanwhile
    if is_repeat:
        return False
    save_review(db, given, session)
    add_to_outbox(db, given)
    settle(db, item.id)
    return True


def undo(db: Connection, review_id: str, session: str) -> str | None:
    """Withdraw one of this session's reviews, and return its item's id."""
    own = reviews.select().where(reviews.c.id == review_id, reviews.c.session == session)
    row = db.execute(own).first()
    if not row:
        return None
    withdrawal = Review.model_validate_json(row.body).model_copy(update={"withdrawn": True})
    if save_review(db, withdrawal):
        add_to_outbox(db, withdrawal)
        settle(db, row.item_id)
    return str(row.item_id)


def settle(db: Connection, item_id: str) -> None:
    """Bring all that follows from an item's reviews up to date. Running it twice is harmless."""
    item = find_item(db, item_id)
    if not item:
        return  # the review came before its result
    body = body_of(item)
    rows = history(db, item_id)
    person = standing(rows)
    label = person.review_result if person else None
    outcome = label or item.verdict
    # A replay or a canary is no new use of a memory.
    is_use = item.is_trace or (body.result and body.result.origin in ("live", "api"))
    credited = outcome if is_use else None
    memories.credit(db, body.record, item.added_at, item.credited, credited)
    reason = item.reason
    if reason == Reason.AUDIT and not stayed_blind(db, item_id, rows):
        reason = Reason.REVEALED
    update_item(
        db,
        item_id,
        label=label,
        labelled_at=next((row.at for row in rows if not row.withdrawn), None),
        reason=reason,
        waiting=None if person else reason,
        credited=credited,
    )
    if outcome and (person or item.is_trace) and body.record.has_text:
        lesson = _lesson(rows, body.judge_review, outcome)
        corrects = item.verdict not in (None, outcome)
        memories.remember(db, item_id, body.record, outcome, lesson, corrects)
    elif rows:
        memories.forget(db, item_id)


def _lesson(rows: Sequence[Row], judge: TraceReview | None, outcome: Outcome) -> str:
    """Return what a person said of this outcome, or else what the judge did if it agreed."""
    if given := standing_feedback(rows):
        return given
    if judge and judge.result == outcome:
        return judge.feedback_text or ""
    return ""


def trace(db: Connection, item_id: str) -> Trace | None:
    item = find_item(db, item_id)
    if not item:
        return None
    judge = body_of(item).judge_review
    counts = judge
    if person := standing(history(db, item.id)):
        counts = TraceReview(result=person.review_result, source="person", **dict(person))
    return Trace(
        id=item.id,
        app=item.app,
        review=counts,
        judge_review=judge,
        created_memory_id=memories.id_for(db, item.id) if counts else None,
        problem=item.problem,
    )
