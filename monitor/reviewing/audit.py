"""Calibrates the judge on the random audit, for the pages and the metrics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy import Connection

from monitor.common import metrics
from monitor.common.clock import DAY_SECONDS
from monitor.common.labels import OTHER
from monitor.common.stats import Interval
from monitor.improving.calibration.agreement import (
    ENOUGH_LABELS,
    Calibration,
    calibrate_traffic,
)
from monitor.improving.calibration.labelled import SENDER, Labelled
from monitor.improving.calibration.traffic import Traffic, VerdictCount
from monitor.messages import Result
from monitor.reviewing.reasons import Reason
from monitor.store.database import Row
from monitor.store.items import ItemBody, body_of
from monitor.store.tables import items, tallies


@dataclass(frozen=True)
class Audit:
    app: str
    labelled: list[Labelled]
    """In the order that the results came."""
    calibration: Calibration


@dataclass(frozen=True)
class CorrectedRate:
    rate: Interval
    labels: int
    days: float


def corrected_rates(audits: Sequence[Audit], days: float) -> dict[str, CorrectedRate]:
    """Give each app's corrected pass rate, where enough fairly drawn labels stand behind it."""
    rates = {}
    for found in audits:
        figures = found.calibration
        if figures.corrected_pass_rate and figures.labelled >= ENOUGH_LABELS:
            rates[found.app] = CorrectedRate(figures.corrected_pass_rate, figures.labelled, days)
    return rates


def first_day(days: float, now: float) -> int:
    return int(now // DAY_SECONDS - math.floor(days))


def apps(db: Connection, days: float, now: float) -> list[str]:
    recent = sa.select(tallies.c.app).where(tallies.c.day >= first_day(days, now))
    return sorted(db.scalars(recent.distinct()))


def _labelled(since: int) -> sa.ColumnElement[bool]:
    c = items.c
    return (
        c.label.in_(["pass", "fail"])
        & (c.added_at >= since * DAY_SECONDS)
        & (c.reason == Reason.AUDIT)
    )


def labelled_apps(db: Connection, days: float, now: float) -> list[str]:
    query = sa.select(items.c.app).where(_labelled(first_day(days, now)))
    return sorted(db.scalars(query.distinct()))


def as_labelled(item: Row, body: ItemBody, since: int) -> Labelled | None:
    """Pair a reviewed item's verdict with its label, for the page and for the export alike."""
    result = body.result
    if not result and body.inline:
        result = Result(
            id=item.id,
            record=body.record,
            review_result=body.inline.result,
            score=None,
            feedback_text=body.inline.feedback_text or "",
            rubric=SENDER,
            judge=None,
            judged_at=datetime.fromtimestamp(item.added_at, UTC),
            origin="api",
        )
    at_random = item.reason == Reason.AUDIT and item.added_at >= since * DAY_SECONDS
    return Labelled(result, item.label, at_random) if result else None


def labels_in(db: Connection, app: str, since: int, *, audit_only: bool = True) -> list[Labelled]:
    which = _labelled(since) if audit_only else items.c.label.in_(["pass", "fail"])
    rows = db.execute(items.select().where(which, items.c.app == app).order_by(items.c.seq))
    paired = (as_labelled(row, body_of(row), since) for row in rows)
    return [labelled for labelled in paired if labelled]


def traffic(db: Connection, app: str, since: int) -> Traffic:
    group = tallies.c.verdict, tallies.c.probability
    sums = sa.select(*group, sa.func.sum(tallies.c.results)).group_by(*group).order_by(*group)
    rows = db.execute(sums.where(tallies.c.app == app, tallies.c.day >= since))
    counts = [VerdictCount(review_result=v, probability=p, results=n) for v, p, n in rows]
    return Traffic(app=app, counts=counts)


def audit(db: Connection, app: str, days: float, now: float) -> Audit:
    """Calibrate on the audit labels alone, which is all that the metrics and the alert need."""
    since = first_day(days, now)
    labelled = labels_in(db, app, since)
    return Audit(app, labelled, calibrate_traffic(labelled, [traffic(db, app, since)]))


def calibration(db: Connection, app: str, days: float, now: float) -> Calibration:
    """Return what `monitor calibrate` gives for the app's export."""
    since = first_day(days, now)
    labelled = labels_in(db, app, since, audit_only=False)
    return calibrate_traffic(labelled, [traffic(db, app, since)])


def audit_all(db: Connection, days: float, now: float) -> list[Audit]:
    return [audit(db, app, days, now) for app in labelled_apps(db, days, now)]


def export_metrics(audits: Sequence[Audit]) -> None:
    """Set the calibration gauges. One that rests on too few labels is left out, not 0."""
    counts = metrics.calibration_labels
    agreements = metrics.judge_agreement
    for gauge in (counts, agreements, metrics.judge_kappa, metrics.corrected_pass_rate):
        gauge.clear()
    for found in audits:
        app = metrics.app_label(found.app)
        figures = found.calibration
        counts.labels(app).inc(figures.labelled)
        if figures.labelled < ENOUGH_LABELS or app == OTHER:
            continue
        agreements.labels(app).set(figures.agreement or 0)
        if figures.kappa is not None:
            metrics.judge_kappa.labels(app).set(figures.kappa)
        if figures.corrected_pass_rate:
            for bound, value in figures.corrected_pass_rate._asdict().items():
                metrics.corrected_pass_rate.labels(app, bound).set(value)
