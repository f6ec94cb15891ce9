"""Incidents: each alert's latest firing message and its resolution, from the alerts topic."""

import time
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from monitor.common.clock import DAY_SECONDS
from monitor.common.storable import as_json, key
from monitor.messages import Alert
from monitor.privacy.tombstones import Tombstones
from monitor.store.database import Row
from monitor.store.incident import ReportedIncident
from monitor.store.rollups import KEPT_DAYS
from monitor.store.tables import firing, incidents

c = incidents.c


def save(db: Connection, alert: Alert) -> None:
    """Store an alert's message. They may come in any order, and more than once."""
    old = find(db, alert.id)
    new = old.after(alert) if old else ReportedIncident.of(alert)
    if new != old:
        _write(db, new)


def find(db: Connection, alert_id: str) -> ReportedIncident | None:
    row = db.execute(incidents.select().where(c.id == key(alert_id))).first()
    return _incident(row) if row else None


def starting_with(db: Connection, start: str) -> list[ReportedIncident]:
    query = incidents.select().where(c.id.startswith(key(start), autoescape=True))
    return [_incident(row) for row in db.execute(query.order_by(c.id).limit(2))]


def listed(
    db: Connection,
    *,
    app: str = "",
    status: str = "",
    since: float | None = None,
    until: float | None = None,
    offset: int = 0,
    limit: int = 200,
) -> list[ReportedIncident]:
    """List the incidents that overlap a time range: those still firing, and then the newest."""
    query = incidents.select().order_by(c.resolved_at.is_not(None), c.started_at.desc(), c.id)
    if app:
        query = query.where(c.app == key(app))
    if status:
        query = query.where(c.resolved_at.is_(None) == (status == "firing"))
    if since is not None:
        query = query.where(c.resolved_at.is_(None) | (c.resolved_at >= since))
    if until is not None:
        query = query.where(c.started_at < until)
    return [_incident(row) for row in db.execute(query.offset(offset).limit(limit))]


def around(db: Connection, app: str, since: float, until: float) -> list[ReportedIncident]:
    """List an app's incidents in a period and the weeks before, which say what is not usual."""
    return listed(
        db,
        app=app,
        since=min(since, until - 28 * DAY_SECONDS) - 7 * DAY_SECONDS,
        until=until,
        limit=500,
    )


def every(db: Connection) -> Iterator[ReportedIncident]:
    return map(_incident, db.execute(incidents.select()).all())


def quoting(db: Connection, tombstones: Tombstones) -> list[str]:
    """Return the ids of the incidents that quote something forgotten."""
    return [each.alert.id for each in every(db) if each.changed_by(tombstones.clean_alert) != each]


def clean(db: Connection, alert_ids: Sequence[str], tombstones: Tombstones) -> None:
    for alert_id in alert_ids:
        if incident := find(db, alert_id):
            _write(db, incident.changed_by(tombstones.clean_alert))


def clean_firing(db: Connection, tombstones: Tombstones) -> None:
    """Clean the review role's own firing alerts, from which their resolutions are made."""
    for app, body in db.execute(firing.select()).all():
        alert = tombstones.clean_alert(Alert.model_validate_json(body))
        db.execute(firing.update().where(firing.c.app == app).values(body=as_json(alert)))


def drop_old(db: Connection, now: float, cutoff: float, limit: int) -> int:
    """Drop the examples of incidents that ended before `cutoff`, and in time the incidents too."""
    long_over = c.resolved_at < min(cutoff, now - KEPT_DAYS * DAY_SECONDS)
    dropped = db.execute(incidents.delete().where(long_over)).rowcount
    expired = incidents.select().where(c.has_examples, c.resolved_at < cutoff, c.added_at < cutoff)
    rows = db.execute(expired.limit(limit)).all()
    for row in rows:
        _write(db, _incident(row).changed_by(_without_examples))
    return dropped + len(rows)


def _without_examples(alert: Alert) -> Alert:
    return alert.model_copy(update={"examples": []})


def _incident(row: Row) -> ReportedIncident:
    return ReportedIncident.model_validate_json(row.body)


def _write(db: Connection, incident: ReportedIncident) -> None:
    alert = incident.alert
    resolution = incident.resolution
    db.execute(incidents.delete().where(c.id == key(alert.id)))
    row = {
        "id": key(alert.id),
        "app": key(alert.app),
        "started_at": alert.started_at.timestamp(),
        "resolved_at": resolution and resolution.at.timestamp(),
        "added_at": time.time(),
        "has_examples": bool(alert.examples or incident.latest.examples),
        "body": as_json(incident),
    }
    db.execute(incidents.insert(), row)
