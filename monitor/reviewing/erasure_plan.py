"""Finds all that the database holds of forgotten users and sessions. It only reads.

A tombstone is a hash, so the stored ids are hashed and compared. That finds an id in whichever
form it was stored, and needs nothing but the tombstones, which may have come from the state topic.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.common.chunks import chunks
from monitor.common.clock import DAY_SECONDS
from monitor.privacy.tombstones import Scope, Tombstones, user_of
from monitor.privacy.trail import Quote, Speakers, mark_crowded_sessions
from monitor.store import incidents, index, rollups, search
from monitor.store.revisions import record_key
from monitor.store.tables import feedback, items, memories, results, reviews, revisions
from monitor.store.terms import term_of, words_in

_AT_ONCE = 500
_MOST_USES_READ = 2000

_TALLIES_KEPT_SECONDS = 7 * DAY_SECONDS  # Only they say whose an unjudged example is.


@dataclass
class Plan:
    """The rows that must go."""

    item_ids: list[str] = field(default_factory=list)
    feedback_ids: list[str] = field(default_factory=list)
    revision_keys: list[str] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    """The search terms of their questions."""


def follow_sessions(db: Connection, tombstones: Tombstones) -> None:
    """Add a tombstone for each session in which a forgotten user spoke or gave a thumb."""
    for table in (results, feedback):
        users = _matching(db, table.c.user_id, tombstones, Scope.USER)
        for some in chunks(users, _AT_ONCE):
            theirs = sa.select(table.c.session_id).where(table.c.user_id.in_(some)).distinct()
            tombstones.add(Scope.THEIR_SESSION, *db.scalars(theirs))


def make_plan(db: Connection, tombstones: Tombstones) -> Plan:
    """List the rows that the tombstones cover, and add tombstones for those rows."""
    plan = Plan()
    for some in chunks(_covered_results(db, tombstones), _AT_ONCE):
        for entry in index.entries(db, items.c.id.in_(some)):
            record = entry.body.record
            plan.item_ids.append(entry.item.id)
            plan.revision_keys += [entry.item.id, record_key(record.id)]
            plan.words |= words_in(record.input or "")
            tombstones.add_result(entry.item.id, record)
            # A session's column holds only the start of a long id, which a replay has in full.
            if tombstones.has(Scope.USER, user_of(record)):
                tombstones.add(Scope.THEIR_SESSION, record.session_id)
    plan.feedback_ids = _covered_feedback(db, tombstones, set(plan.item_ids))
    tombstones.add(Scope.FEEDBACK, *plan.feedback_ids)
    return plan


def add_quotes(db: Connection, tombstones: Tombstones, plan: Plan, expired_before: float) -> None:
    """Add a tombstone for each quoted word of theirs that too few other people have used.

    Of what was quoted from results that have since expired, nobody can tell whose it is. So that
    is taken to be theirs.
    """
    quotes: list[tuple[Quote, bool]] = []
    for incident in incidents.every(db):
        is_old = incident.since < expired_before
        for alert in incident.messages:
            quotes += [(quote, is_old) for quote in Quote.all_in(alert)]
            if is_old:
                examples = [example.result_id for example in alert.examples]
                tombstones.add(Scope.RESULT, *_unstored(db, examples))
            if incident.since < time.time() - _TALLIES_KEPT_SECONDS:
                unjudged = (each.record_id for each in alert.examples if not each.result_id)
                tombstones.add(Scope.EXAMPLE, *unjudged)
    for name, first_counted in rollups.theme_names(db).items():
        quotes.append((Quote.of_theme(name), first_counted < expired_before))
    suspects = [
        (quote, phrase)
        for quote, is_old in quotes
        for phrase in quote.phrases
        if is_old or words_in(phrase) <= plan.words
    ]
    theirs = set(plan.item_ids)
    phrases = {phrase for _, phrase in suspects}
    private = {phrase for phrase in phrases if _is_rare(db, phrase, theirs)}
    for quote, phrase in suspects:
        if phrase in private:
            tombstones.add(quote.scope, *quote.ids)


def count(db: Connection, tombstones: Tombstones, plan: Plan) -> dict[str, int]:
    """Count what the plan deletes, and the incidents that lose a quote."""
    has_memory = memories.c.basis.is_not(None)
    return {
        "results": len(plan.item_ids),
        "reviews": _count_among(db, reviews.c.item_id, plan.item_ids),
        "revisions": _count_among(db, revisions.c.item_id, sorted(set(plan.revision_keys))),
        "memories": _count_among(db, memories.c.item_id, plan.item_ids, has_memory),
        "feedback": len(plan.feedback_ids),
        "alerts": len(incidents.quoting(db, tombstones)),
    }


def count_unidentified(db: Connection, scope: Scope, plan: Plan) -> int:
    """Count the results that stay and name no user, or no session, and so may be theirs."""
    unnamed = results.c[f"{scope}_id"].is_(None) & (results.c.kind != "canary")
    in_all = db.execute(sa.select(sa.func.count()).where(unnamed)).scalar_one()
    return in_all - _count_among(db, results.c.item_id, plan.item_ids, unnamed)


def _matching(
    db: Connection, column: sa.Column[str], tombstones: Tombstones, *scopes: Scope
) -> list[str]:
    ids = db.scalars(sa.select(column).where(column.is_not(None)).distinct())
    return [id for id in ids if any(tombstones.has(scope, id) for scope in scopes)]


def _covered_results(db: Connection, tombstones: Tombstones) -> list[str]:
    c = results.c
    users = _matching(db, c.user_id, tombstones, Scope.USER)
    sessions = _matching(db, c.session_id, tombstones, Scope.SESSION, Scope.THEIR_SESSION)
    turns = list(_turns(db, c.session_id, sessions))
    named = ((turn.session_id, turn.user_id) for turn in turns if turn.user_id)
    mark_crowded_sessions(tombstones, named)
    covered = {turn.item_id for turn in _turns(db, c.user_id, users)}
    for turn in turns:
        if turn.kind == "conversation" or tombstones.covers_turn(turn.user_id, turn.session_id):
            covered.add(turn.item_id)
    return sorted(covered)


def _turns(
    db: Connection, column: sa.Column[str], ids: Sequence[str]
) -> Iterator[sa.Row[str, str, str, str]]:
    c = results.c
    for some in chunks(ids, _AT_ONCE):
        query = sa.select(c.item_id, c.kind, c.user_id, c.session_id)
        yield from db.execute(query.where(column.in_(some))).all()


def _covered_feedback(db: Connection, tombstones: Tombstones, item_ids: set[str]) -> list[str]:
    c = feedback.c
    events = sa.select(c.id, c.item_id, c.user_id, c.session_id, c.record_id, c.trace_id)
    return [
        event.id
        for event in db.execute(events)
        if event.item_id in item_ids
        or tombstones.covers_turn(event.user_id, event.session_id)
        # A record's id may be a mere counter, so a thumb on another's Result is not theirs by it.
        or tombstones.has_answer(None if event.item_id else event.record_id, event.trace_id)
    ]


def _unstored(db: Connection, result_ids: Collection[str]) -> set[str]:
    stored = {hit.result.id for hit in search.hits_by_id(db, result_ids)}
    return set(result_ids) - stored


def _is_rare(db: Connection, phrase: str, theirs: Collection[str]) -> bool:
    """Say whether fewer than a crowd of other people have a stored answer with these words."""
    positions = search.with_terms(db, words_in(phrase) | {term_of("sampled")}, _MOST_USES_READ)
    c = results.c
    speakers = Speakers()
    uses = sa.select(c.item_id, c.user_id, c.session_id).where(c.position.in_(positions))
    for use in db.execute(uses):
        if use.item_id not in theirs:
            speakers.add(use.user_id, use.session_id, use.item_id)
    return not speakers.is_crowd


def _count_among(
    db: Connection, column: sa.Column[str], values: Sequence[str], *where: sa.ColumnElement[bool]
) -> int:
    counting = sa.select(sa.func.count()).select_from(column.table).where(*where)
    return sum(
        db.execute(counting.where(column.in_(some))).scalar_one()
        for some in chunks(values, _AT_ONCE)
    )
