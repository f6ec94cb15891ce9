"""The database's copy of the tombstones, against which every insert is checked."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.common.chunks import chunks
from monitor.privacy.tombstones import Checked, Tombstones, ids_in
from monitor.store.tables import tombstones

_AT_ONCE = 2000


def load(db: Connection) -> Tombstones:
    return Tombstones(db.scalars(sa.select(tombstones.c.hash)))


def count(db: Connection) -> int:
    return db.execute(sa.select(sa.func.count()).select_from(tombstones)).scalar_one()


def bearing_on(db: Connection, messages: Iterable[Checked]) -> Tombstones:
    """Load only the tombstones that these messages could be tested against."""
    if db.scalar(sa.select(tombstones.c.hash).limit(1)) is None:
        return Tombstones()
    possible = Tombstones()
    for message in messages:
        for scope, id in ids_in(message):
            possible.add(scope, id)
    return Tombstones(_present(db, possible.hashes))


def save(db: Connection, hashes: Collection[str]) -> None:
    new = set(hashes) - _present(db, hashes)
    if new:
        db.execute(tombstones.insert(), [{"hash": each} for each in new])


def _present(db: Connection, hashes: Collection[str]) -> set[str]:
    found: set[str] = set()
    for batch in chunks(sorted(hashes), _AT_ONCE):
        found.update(db.scalars(sa.select(tombstones.c.hash).where(tombstones.c.hash.in_(batch))))
    return found
