"""Stores results and traces, and decides which ones join the queue."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.common.storable import as_json, key
from monitor.common.text import clean, one_line
from monitor.improving.calibration.traffic import rough_probability
from monitor.messages import Alert, Feedback, Result, Review, Revision, stable_id
from monitor.reviewing.blinding import AUDIT
from monitor.reviewing.indexing import index_items
from monitor.reviewing.settings import ReviewSettings
from monitor.reviewing.verdicts import settle
from monitor.store import feedback, incidents, revisions, tables, tombstones
from monitor.store.facets import DAY, kind_of, pass_score_of
from monitor.store.items import ItemBody, body_of, find_item, update_item
from monitor.store.reviews import save_review
from monitor.store.tables import items, reviews, tallies

Incoming = Result | Review | Revision | Feedback | Alert


def add(db: Connection, messages: Sequence[Incoming], settings: ReviewSettings) -> list[Review]:
    """Store a batch from the topics, and return the reviews that were new."""
    for alert in (m for m in messages if isinstance(m, Alert)):
        incidents.save(db, alert)
    others = [m for m in messages if not isinstance(m, Alert)]
    messages = tombstones.allowed(db, others, tombstones.hashes_of)
    results = {key(m.id): m for m in messages if isinstance(m, Result)}
    known = set(db.scalars(sa.select(items.c.id).where(items.c.id.in_(results))))
    new = {id: result for id, result in results.items() if id not in known}
    if new:
        rows = [_row(id, ItemBody(result=result), settings) for id, result in new.items()]
        db.execute(items.insert(), rows)
        _count(db, [result for result in new.values() if _measures_the_judge(result)])
        index_items(db, new, settings)
        _queue_replays_once(db, {id: one for id, one in new.items() if one.origin == "replay"})
    kept = [m for m in messages if isinstance(m, Review) and save_review(db, m)]
    changed = {key(review.result_id) for review in kept}
    changed.update(db.scalars(sa.select(reviews.c.item_id).where(reviews.c.item_id.in_(new))))
    changed.update(id for id, result in new.items() if result.record.retrieved_memory_ids)
    for item_id in sorted(changed):
        settle(db, item_id)
    for revision in (m for m in messages if isinstance(m, Revision)):
        revisions.save(db, revision)
    rated = [id for m in messages if isinstance(m, Feedback) for id in feedback.save(db, m)]
    index_items(db, set(rated), settings)
    return [review for review in kept if not review.withdrawn]


def _queue_replays_once(db: Connection, replays: Mapping[str, Result]) -> None:
    """Take a replayed record out of the queue if it already waits there, or has been reviewed."""
    for item_id, result in reversed(list(replays.items())):
        record = result.record
        known = tables.results.c
        twins = items.select().join(tables.results, known.seq == items.c.seq)
        twins = twins.where(known.record_id == key(record.id), known.app == key(record.app))
        queued = items.c.reason.is_not(None) | items.c.label.is_not(None)
        others = map(body_of, db.execute(twins.where(queued, items.c.id != item_id)).all())
        if any((o.record.input, o.record.output) == (record.input, record.output) for o in others):
            update_item(db, item_id, reason=None, waiting=None)


def add_trace(
    db: Connection, body: ItemBody, settings: ReviewSettings, problem: str | None
) -> None:
    row = _row(body.record.id, body, settings)
    db.execute(items.insert(), row | {"is_trace": True, "judge_due": None if body.inline else 0})
    if problem:
        finish_trace(db, body.record.id, problem, settings)
    settle(db, body.record.id)
    index_items(db, [body.record.id], settings)  # It also drops a forgotten user's trace.


def finish_trace(
    db: Connection, item_id: str, answer: Result | str, settings: ReviewSettings
) -> None:
    """Store the judge's Result, or why there is none."""
    if not (item := find_item(db, item_id)) or item.judge_due is None:
        return
    if isinstance(answer, str):
        update_item(db, item_id, judge_due=None, problem=clean(answer[:500]), reason="unscored")
    else:
        # The privacy settings may strip a Result's text, but a trace is sent to be remembered.
        body = ItemBody(
            result=answer.model_copy(update={"id": item_id, "record": body_of(item).record})
        )
        update_item(db, item_id, judge_due=None, **_judged(item_id, body, settings))
    settle(db, item_id)
    index_items(db, [item_id], settings)


def _row(item_id: str, body: ItemBody, settings: ReviewSettings) -> dict[str, Any]:
    record = body.record
    now = time.time()
    return _judged(item_id, body, settings) | {
        "id": item_id,
        "app": key(record.app),
        "model": key(record.model) if record.model else None,
        "added_at": now,
        "occurred_at": body.occurred_at(now),
        "is_trace": False,
        "summary": clean(one_line((record.input or record.output)[:1000], 160)),
    }


def _judged(item_id: str, body: ItemBody, settings: ReviewSettings) -> dict[str, Any]:
    verdict = body.result.review_result if body.result else body.inline and body.inline.result
    reason = "fail" if verdict == "fail" else None
    if result := body.result:
        mark = pass_score_of(result)
        if result.origin == "canary":
            reason = None
        elif _measures_the_judge(result) and _is_drawn(item_id, settings.audit_rate):
            reason = AUDIT
        elif result.score is not None and result.score <= mark + settings.borderline:
            reason = reason or "borderline"
    return {
        "verdict": verdict,
        "score": body.result and body.result.score,
        "reason": reason,
        "waiting": reason,
        "body": as_json(body),
    }


def _measures_the_judge(result: Result) -> bool:
    """Say whether a Result feeds calibration. A conversation has another rubric, so it doesn't."""
    return result.in_base_sample and kind_of(result) == "answer"


def _is_drawn(item_id: str, rate: float) -> bool:
    """Draw from the id alone: the same on every replica, whatever the verdict."""
    return int(stable_id(item_id), 16) < rate * 16**32


def _count(db: Connection, results: Sequence[Result]) -> None:
    today = int(time.time() // DAY)
    counts = Counter(
        (key(result.record.app), today, result.review_result, rough_probability(result))
        for result in results
    )
    for group, count in counts.items():
        more = tallies.update().where(sa.tuple_(*tallies.primary_key) == group)
        if not db.execute(more.values(results=tallies.c.results + count)).rowcount:
            db.execute(tallies.insert().values((*group, count)))
