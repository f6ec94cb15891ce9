"""Hashes of what was forgotten, which keep a replay of any topic from bringing it back."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.common.chunks import chunks
from monitor.common.storable import key
from monitor.messages import Feedback, Record, Result, Review, Revision, stable_id
from monitor.store.facets import user_of
from monitor.store.feedback import id_of
from monitor.store.revisions import record_key
from monitor.store.tables import tombstones

T = TypeVar("T")
Scope = Literal["user", "session", "conversation", "item", "trace", "revision", "feedback"]
_AT_ONCE = 2000


def hash_of(scope: Scope, id: str | None) -> str:
    return stable_id("forgotten", scope, key(id)) if id else ""


def hashes_of_item(item_id: str, record: Record) -> list[str]:
    hashes = [
        hash_of("item", item_id),
        hash_of("user", user_of(record)),
        hash_of("session", record.session_id),
    ]
    # A conversation quotes every turn, whether or not it names the user.
    return hashes + [hash_of("conversation", record.session_id)] * (record.unit == "conversation")


def hashes_of(message: Result | Review | Revision | Feedback) -> list[str]:
    """List the tombstones that would each keep a message out."""
    if isinstance(message, Result):
        return hashes_of_item(message.id, message.record)
    if isinstance(message, Feedback):
        return [
            hash_of("feedback", id_of(message)),
            hash_of("user", message.user_id),
            hash_of("session", message.session_id),
            hash_of("trace", message.trace_id),
            hash_of("item", message.record_id),
        ]
    if isinstance(message, Revision) and not message.result_id:
        return [hash_of("revision", record_key(message.record_id))]
    return [hash_of("item", message.result_id)]


def present(db: Connection, hashes: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for batch in chunks(sorted(set(hashes) - {""}), _AT_ONCE):
        found.update(db.scalars(sa.select(tombstones.c.hash).where(tombstones.c.hash.in_(batch))))
    return found


def allowed(db: Connection, candidates: Sequence[T], hashes: Callable[[T], list[str]]) -> list[T]:
    """Keep the candidates that have no tombstone under any of their hashes."""
    if db.scalar(sa.select(tombstones.c.hash).limit(1)) is None:
        return list(candidates)
    hashed = [(candidate, hashes(candidate)) for candidate in candidates]
    found = present(db, (each for _, own in hashed for each in own))
    return [candidate for candidate, own in hashed if found.isdisjoint(own)]


def add(db: Connection, hashes: Iterable[str]) -> None:
    wanted = set(hashes) - {""}
    if new := wanted - present(db, wanted):
        db.execute(tombstones.insert(), [{"hash": each} for each in new])
