"""Writes items as JSON Lines: labelled Results for `calibrate` and `tune`, or a golden set."""

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.improving.calibration.traffic import Traffic
from monitor.reviewing import audit, reviewed
from monitor.reviewing.queue import Filters
from monitor.reviewing.reasons import Reason
from monitor.reviewing.reviewed import ReviewedItem
from monitor.store.items import body_of
from monitor.store.tables import items, results


class LabelledExport:
    """One export, in batches. Each app's first line carries the counts of its traffic."""

    def __init__(self, filters: Filters, days: float, now: float) -> None:
        self._filters = filters
        self._first_day = audit.first_day(days, now)
        self._counted: set[str] = set()

    def lines(self, db: Connection, seqs: Sequence[int]) -> str:
        rows = []
        for one in reviewed.load(db, seqs):
            if labelled := audit.as_labelled(one.item, one.body, self._first_day):
                row = labelled.result.model_dump(mode="json") | _label(one, labelled.at_random)
                if one.item.app not in self._counted:
                    self._counted.add(one.item.app)
                    row["traffic"] = self._traffic(db, one.item.app).model_dump(mode="json")
                rows.append(row)
        return _json_lines(rows)

    def _traffic(self, db: Connection, app: str) -> Traffic:
        if self._filters.model or self._filters.since:  # The counts are of the whole app.
            return Traffic(app=app, counts=[])
        return audit.traffic(db, app, self._first_day)


def golden_lines(db: Connection, seqs: Sequence[int]) -> str:
    """Write the items' Records, each with its label if it has one."""
    labels = {one.item.seq: _label(one, False) for one in reviewed.load(db, seqs)}
    rows = []
    for item in db.execute(items.select().where(items.c.seq.in_(seqs)).order_by(items.c.seq)):
        # A record's own id may repeat across apps and replays, and a gate joins cases by id.
        row = body_of(item).record.model_dump(mode="json") | {"id": item.id}
        if item.seq in labels:
            row |= labels[item.seq] | {"at_random": item.reason == Reason.AUDIT}
        rows.append(row)
    return _json_lines(rows)


def found_as_golden(db: Connection, positions: Sequence[int]) -> str:
    """Write the results that a search found as a golden set, whether or not they are reviewed."""
    seqs = db.scalars(sa.select(results.c.seq).where(results.c.position.in_(positions))).all()
    return golden_lines(db, seqs)


def _label(one: ReviewedItem, at_random: bool) -> dict[str, Any]:
    verdict = one.review.review_result
    return {"label": verdict, "label_feedback": one.feedback, "at_random": at_random}


def _json_lines(rows: list[dict[str, Any]]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)
