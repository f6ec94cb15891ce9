"""Keeps the `results` table, the search index and the rollups in step with the items.

Triggers list each added, rewritten or deleted item in `unindexed`, whichever release wrote it.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.messages import Thumb
from monitor.store import search
from monitor.store.database import Row
from monitor.store.facets import ANSWERS, kind_of, shares_of, time_of
from monitor.store.items import ItemBody
from monitor.store.rollups import RollupChanges
from monitor.store.selection import ids_of
from monitor.store.tables import items, results, unindexed
from monitor.store.terms import terms_of


def backlog(db: Connection, limit: int) -> list[int]:
    """Return the items that wait to be indexed, newest first."""
    return list(
        db.scalars(sa.select(unindexed.c.seq).order_by(unindexed.c.seq.desc()).limit(limit))
    )


def backlog_size(db: Connection) -> int:
    return db.execute(sa.select(sa.func.count()).select_from(unindexed)).scalar_one()


def mark_changed(db: Connection, item_ids: Collection[str]) -> None:
    """Have items indexed again, after a change that no trigger sees."""
    waiting = sa.exists().where(unindexed.c.seq == items.c.seq)
    changed = sa.select(items.c.seq).where(items.c.id.in_(item_ids), ~waiting)
    db.execute(unindexed.insert().from_select(["seq"], changed))


def remove(db: Connection, seqs: Collection[int], uncount: Collection[str]) -> None:
    """Take items out of the index. Those not in `uncount` just expired, and stay in the sums."""
    if old := db.execute(results.select().where(results.c.seq.in_(seqs))).all():
        changes = RollupChanges(db)
        for row in old:
            if row.item_id in uncount:
                changes.take_back(row.app, row.at, row.shares)
        changes.write()
        search.remove_terms(db, [row.position for row in old])
        db.execute(results.delete().where(results.c.seq.in_(seqs)))
    db.execute(unindexed.delete().where(unindexed.c.seq.in_(seqs)))


def add(
    db: Connection,
    found: Sequence[tuple[Row, ItemBody]],
    thumbs: Mapping[str, Thumb],
    counted_since: float,
) -> list[dict[str, Any]]:
    """Index items, and return their rows.

    An item from before `counted_since` is there only because someone reviewed it, so it is left
    out of the sums.
    """
    changes = RollupChanges(db)
    rows = []
    terms = {}
    times = [time_of(body.result) if body.result else item.added_at for item, body in found]
    wanted = [search.position_of(at, item.seq) for at, (item, _) in zip(times, found, strict=True)]
    for (item, body), at, position in zip(found, times, _free(db, wanted), strict=True):
        result = body.result
        thumb = thumbs.get(item.id)
        shares = shares_of(result, thumb) if result and item.added_at >= counted_since else []
        row: dict[str, Any] = ids_of(item.id, body.record) | {
            "position": position,
            "seq": item.seq,
            "app": item.app,
            "at": at,
            "kind": kind_of(result) if result else "answer",
            "is_live": bool(result and result.origin == "live"),
            "failed_in": item.app if any(s[:2] == ANSWERS and s.failed for s in shares) else None,
            "thumb": thumb,
            "shares": changes.add(item.app, at, shares),
        }
        rows.append(row)
        if result:
            terms[position] = terms_of(result, thumb)
    if rows:
        db.execute(results.insert(), rows)
        changes.write()
    if terms:
        search.add_terms(db, terms)
    return rows


def _free(db: Connection, wanted: list[int]) -> list[int]:
    """Move on any position that is taken, as it is by an item 16 million earlier in its second."""
    query = sa.select(results.c.position)
    while taken := set(db.scalars(query.where(results.c.position.in_(wanted)))):
        for index, position in enumerate(wanted):
            while position in taken or position in wanted[:index]:
                position += 1
            wanted[index] = position
    return wanted
