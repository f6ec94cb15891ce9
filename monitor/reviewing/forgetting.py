"""Deletes all that the database holds of one user or session, and keeps it from coming back."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from monitor.common.chunks import chunks
from monitor.common.storable import key
from monitor.messages import Review
from monitor.reviewing.memory import memories
from monitor.store import incidents, index, outbox, tables, tombstones
from monitor.store.database import Row
from monitor.store.items import ItemBody, body_of
from monitor.store.revisions import record_key
from monitor.store.tables import feedback, items, results, reviews, revisions, skips
from monitor.store.tombstones import hash_of

KINDS = ("results", "reviews", "revisions", "memories", "feedback", "alerts")
_AT_ONCE = 500


@dataclass(frozen=True)
class Subject:
    """The user or session to forget, in each spelling that its id may be stored under."""

    scope: Literal["user", "session"]
    ids: Sequence[str]


@dataclass
class Erased:
    counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(KINDS, 0)))
    """For each of KINDS. An alert is not deleted: it loses its quotes."""
    result_ids: list[str] = field(default_factory=list)
    unidentified: int = 0
    """The stored results that name no user, or no session, and so may be theirs."""


class Forgotten(BaseModel):
    """What `forget` did, and what it could not."""

    dry_run: bool
    complete: bool
    """The database and the checkpoints were both reached."""
    deleted: dict[str, int]
    not_reached: list[str] = Field(default_factory=list)
    topics: dict[str, str] = Field(default_factory=dict)
    """How long each Kafka topic keeps its messages, none of which can be deleted singly."""

    def describe(self) -> str:
        quoting = ("alerts", "checkpoints")
        lines = ["Would delete:" if self.dry_run else "Deleted:"]
        for kind, count in self.deleted.items():
            lines.append(f"  {'quotes in ' * (kind in quoting)}{kind}: {count:,}")
        lines += ["Not reached:", *(f"  {each}" for each in self.not_reached)]
        if self.topics:
            lines.append("  Kafka topics, which keep their messages as follows:")
            lines += [f"    {topic}: {kept}" for topic, kept in self.topics.items()]
        return "\n".join(lines)


def erase(db: Connection, subject: Subject, dry_run: bool) -> Erased:
    """Delete a subject's rows. The index must have no backlog, or some would be missed."""
    column = f"{subject.scope}_id"
    erased = Erased()
    own = db.execute(results.select().where(results.c[column].in_(subject.ids))).all()
    sessions = sorted({row.session_id for row in own} - {None})
    seqs = {row.seq for row in own}
    for some in chunks(sessions, _AT_ONCE):
        whole = results.c.session_id.in_(some), results.c.kind == "conversation"
        seqs.update(db.scalars(sa.select(results.c.seq).where(*whole)))
    # A dry run does the very same and takes it back, so its counts can't differ.
    with db.begin_nested() as attempt:
        tombstones.add(db, [hash_of(subject.scope, id) for id in subject.ids])
        tombstones.add(db, [hash_of("conversation", session) for session in sessions])
        for batch in chunks(sorted(seqs), _AT_ONCE):
            rows = db.execute(items.select().where(items.c.seq.in_(batch))).all()
            erased.counts.update(erase_items(db, [(row, body_of(row)) for row in rows], False))
            erased.result_ids += [row.id for row in rows]
        erased.counts["feedback"] += _erase_feedback(db, feedback.c[column].in_(subject.ids))
        erased.counts["alerts"] = incidents.remove_examples(db, set(erased.result_ids))
        unnamed = sa.select(sa.func.count()).where(results.c[column].is_(None))
        erased.unidentified = db.execute(unnamed.where(results.c.kind != "canary")).scalar_one()
        if dry_run:
            attempt.rollback()
    return erased


def erase_items(
    db: Connection, found: Sequence[tuple[Row, ItemBody]], from_alerts: bool = True
) -> dict[str, int]:
    """Delete items with all that was made from them, and count each kind."""
    ids = [row.id for row, _ in found]
    seqs = [row.seq for row, _ in found]
    records = [body.record for _, body in found]
    by_record = [record_key(record.id) for record in records]
    traces = [key(record.trace_id) for record in records if record.trace_id]
    tombstones.add(db, [hash_of("item", id) for id in ids])
    tombstones.add(db, [hash_of("revision", name) for name in by_record])
    tombstones.add(db, [hash_of("trace", trace) for trace in traces])
    made = sa.select(tables.memories.c.item_id).where(tables.memories.c.basis.is_not(None))
    remembered = db.scalars(made.where(tables.memories.c.item_id.in_(ids))).all()
    for item_id in remembered:
        memories.forget(db, item_id)
    outbox.drop(db, lambda message: isinstance(message, Review) and message.result_id in ids)
    if from_alerts:
        incidents.remove_examples(db, set(ids))
    db.execute(skips.delete().where(skips.c.item_seq.in_(seqs)))
    counts = {
        "memories": len(remembered),
        "feedback": _erase_feedback(db, feedback.c.item_id.in_(ids)),
        "reviews": _delete(db, reviews.c.item_id, ids),
        "revisions": _delete(db, revisions.c.item_id, ids + by_record),
        "results": _delete(db, items.c.id, ids),
    }
    index.remove(db, seqs, uncount=set(ids))
    return counts


def _erase_feedback(db: Connection, which: sa.ColumnElement[bool]) -> int:
    rows = db.execute(sa.select(feedback.c.id, feedback.c.item_id).where(which)).all()
    tombstones.add(db, [hash_of("feedback", row.id) for row in rows])
    db.execute(feedback.delete().where(which))
    index.mark_changed(db, [row.item_id for row in rows if row.item_id])
    return len(rows)


def _delete(db: Connection, column: sa.Column[str], values: Collection[str]) -> int:
    return db.execute(column.table.delete().where(column.in_(values))).rowcount
