"""Stores users' feedback, and keeps each event attached to the Result that it is about.

A session may hold any number of answers and thumbs, so no step reads all of either. Each thumb has
a reach, which is the time after which no answer of its session could take it.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.common.storable import as_json, key
from monitor.messages import Feedback, Thumb
from monitor.privacy.tombstones import feedback_id
from monitor.store.rating import ANY_TIME, Answer, NewAnswers, Target
from monitor.store.search import position_of
from monitor.store.tables import feedback, items, results

_Query = sa.Select[*tuple[Any, ...]]

_MOST_SHOWN = 20
_ANSWER = [results.c[name] for name in Answer._fields]
_TARGET = [feedback.c[name] for name in Target._fields]
_ANSWERS = sa.select(*_ANSWER).where(results.c.kind == "answer")


def save(db: Connection, event: Feedback) -> set[str]:
    """Store an event unless a newer version is there. Returns the items that it bears on."""
    this = feedback.c.id == feedback_id(event)
    at = event.timestamp.timestamp() if event.timestamp else time.time()
    body = as_json(event)
    old = db.execute(feedback.select().where(this)).first()
    if old and (old.at > at or old.body == body):
        return set()
    target = Target(
        app=_key(event.app),
        at=at,
        record_id=_key(event.record_id),
        trace_id=_key(event.trace_id),
        session_id=_key(event.session_id),
    )
    answer = target.best_of(_stored_candidates(db, target))
    row = target._asdict() | {
        "id": feedback_id(event),
        "item_id": answer.item_id if answer else None,
        "reach": max(at, _answer_reach(target, answer)),
        "added_at": time.time(),
        "rating": event.rating,
        "user_id": _key(event.user_id),
        "body": body,
    }
    db.execute(feedback.delete().where(this))
    db.execute(feedback.insert(), row)
    touched = (answer.item_id if answer else None, old.item_id if old else None)
    return {item_id for item_id in touched if item_id}


def attach_to_new(db: Connection, answers: Sequence[Answer]) -> set[str]:
    """Move thumbs to those new answers that suit them better. Returns the items that lost one."""
    if not answers:
        return set()
    new = NewAnswers(answers)
    moves: defaultdict[tuple[str, float], list[int]] = defaultdict(list)
    losers = set()
    for row in db.execute(_within_reach(new, min(answer.at for answer in answers))).all():
        seq, reach, *columns = row
        target = Target(*columns[: len(_TARGET)])
        current = Answer(*columns[len(_TARGET) :])
        candidates = list(new.candidates_for(target))
        if current.item_id:
            candidates.append(current)
        best = target.best_of(candidates)
        if not best:
            continue
        answer_reach = _answer_reach(target, best)
        has_moved = best.item_id != current.item_id
        if has_moved or reach != max(target.at, answer_reach):
            moves[best.item_id, answer_reach].append(seq)
        if has_moved and current.item_id:
            losers.add(current.item_id)
    for (item_id, answer_reach), seqs in moves.items():
        later = sa.case((feedback.c.at > answer_reach, feedback.c.at), else_=answer_reach)
        move = feedback.update().values(item_id=item_id, reach=later)
        db.execute(move.where(feedback.c.seq.in_(_inline(seqs))))
    return losers


def thumbs(db: Connection, item_ids: Collection[str]) -> dict[str, Thumb]:
    """Return the newest thumb of each item that has one."""
    query = sa.select(feedback.c.item_id, feedback.c.rating)
    query = query.where(feedback.c.item_id.in_(item_ids)).order_by(feedback.c.at, feedback.c.seq)
    return dict(db.execute(query).all())


def events_for(db: Connection, item_id: str) -> list[Feedback]:
    """Return an item's feedback, newest first."""
    query = sa.select(feedback.c.body).where(feedback.c.item_id == key(item_id))
    query = query.order_by(feedback.c.at.desc(), feedback.c.seq.desc()).limit(_MOST_SHOWN)
    return [Feedback.model_validate_json(body) for body in db.scalars(query)]


def drop_old(db: Connection, cutoff: float, limit: int) -> int:
    shown = sa.exists().where(items.c.id == feedback.c.item_id)
    old = sa.select(feedback.c.seq).where(feedback.c.added_at < cutoff, ~shown).limit(limit)
    return db.execute(feedback.delete().where(feedback.c.seq.in_(old))).rowcount


def _key(id: str | None) -> str | None:
    return key(id) if id else None


def _inline(numbers: Sequence[int]) -> sa.BindParameter[Sequence[int]]:
    """Write a list into the statement, since it may be longer than a database takes parameters."""
    return sa.bindparam("numbers", numbers, expanding=True, literal_execute=True)


def _answer_reach(target: Target, answer: Answer | None) -> float:
    return answer.at if answer and target.is_settled_by(answer) else ANY_TIME


def _within_reach(new: NewAnswers, earliest: float) -> _Query:
    """Select the thumbs that new answers could take, each with the answer that has it now."""
    in_session = sa.and_(
        feedback.c.session_id.in_(list(new.by_session)),
        feedback.c.reach >= earliest,
        # An expression, or SQLite would use the index on this column to find every null.
        sa.func.coalesce(feedback.c.trace_id, "") == "",
    )
    in_trace = feedback.c.trace_id.in_(list(new.by_trace))
    by_record = feedback.c.record_id.in_(list(new.by_own_id))
    query = sa.select(feedback.c.seq, feedback.c.reach, *_TARGET, *_ANSWER)
    query = query.outerjoin(results, results.c.item_id == feedback.c.item_id)
    return query.where(by_record | in_trace | in_session)


def _stored_candidates(db: Connection, target: Target) -> list[Answer]:
    queries = []
    if target.record_id:
        own_ids = (results.c.item_id, results.c.record_id, results.c.span_id)
        named = _ANSWERS.where(sa.or_(*(column == target.record_id for column in own_ids)))
        for name in ("trace_id", "session_id"):
            if id := getattr(target, name):
                named = named.where(results.c[name].is_(None) | (results.c[name] == id))
        queries.append(_best_first(named, target, results.c.at.desc()))
    if target.trace_id:
        in_trace = _ANSWERS.where(results.c.trace_id == target.trace_id)
        queries.append(_best_first(in_trace, target, results.c.at.desc()))
    elif target.session_id:
        queries.append(_nearest_in_session(db, target))
    return [Answer(*row) for query in queries for row in db.execute(query.limit(1))]


def _nearest_in_session(db: Connection, target: Target) -> _Query:
    """Select a session's answers, the best first. Usually it need look at only one second's."""
    position = results.c.position
    at = results.c.at
    in_session = _ANSWERS.where(results.c.session_id == target.session_id)
    seen = in_session.where(position < position_of(target.at + 1), at <= target.at)
    settling = seen.where(results.c.is_live)
    if target.app:
        settling = settling.where(results.c.app == target.app)
    last = db.execute(settling.order_by(position.desc()).limit(1)).first()
    if last:
        return _best_first(settling.where(position >= position_of(last.at)), target, at.desc())
    nearness = sa.case((at > target.at, -at), else_=at)
    return _best_first(in_session, target, nearness.desc())


def _best_first(answers: _Query, target: Target, by_time: sa.ColumnElement[float]) -> _Query:
    if target.app:
        answers = answers.order_by((results.c.app == target.app).desc())
    return answers.order_by(results.c.is_live.desc(), by_time, results.c.item_id.desc())
