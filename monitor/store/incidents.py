"""Incidents: each alert's latest firing message and its resolution, from the alerts topic."""

import time
from collections.abc import Collection

from sqlalchemy import Connection

from monitor.common.storable import as_json, key
from monitor.messages import Alert
from monitor.store import tombstones
from monitor.store.database import Row
from monitor.store.facets import DAY
from monitor.store.incident import ReportedIncident
from monitor.store.rollups import KEPT_DAYS
from monitor.store.tables import firing, incidents
from monitor.watching.quotes import IsForgotten, without_examples

c = incidents.c


def save(db: Connection, alert: Alert) -> None:
    """Store an alert's message. They may come in any order, and more than once."""
    kept = tombstones.allowed(
        db, alert.examples, lambda e: [tombstones.hash_of("item", e.result_id)]
    )
    alert = alert.model_copy(update={"examples": kept})
    old = find(db, alert.id)
    if (new := old.after(alert) if old else ReportedIncident.of(alert)) != old:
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
    return listed(db, app=app, since=min(since, until - 28 * DAY) - 7 * DAY, until=until, limit=500)


def remove_examples(db: Connection, result_ids: Collection[str]) -> int:
    """Take these results' quotes out of the stored alerts, and count the alerts that had one."""

    def is_theirs(result_id: str) -> bool:
        return key(result_id) in result_ids

    changed = 0
    for row in db.execute(incidents.select().where(c.has_examples)).all():
        if (new := _without(old := _incident(row), is_theirs)) != old:
            changed += 1
            _write(db, new)
    for app, body in db.execute(firing.select()).all():
        alert = _without(ReportedIncident.of(Alert.model_validate_json(body)), is_theirs).alert
        db.execute(firing.update().where(firing.c.app == app).values(body=as_json(alert)))
    return changed


def drop_old(db: Connection, now: float, cutoff: float) -> None:
    """Drop the quotes of incidents that ended before `cutoff`, and in time the incidents too."""
    db.execute(incidents.delete().where(c.resolved_at < min(cutoff, now - KEPT_DAYS * DAY)))
    expired = incidents.select().where(c.has_examples, c.resolved_at < cutoff, c.added_at < cutoff)
    for row in db.execute(expired).all():
        _write(db, _without(_incident(row), lambda _: True))


def _without(incident: ReportedIncident, is_forgotten: IsForgotten) -> ReportedIncident:
    alert = without_examples(incident.alert, is_forgotten)
    resolution = incident.resolution and without_examples(incident.resolution, is_forgotten)
    return ReportedIncident(alert=alert, resolution=resolution, fired_at=incident.fired_at)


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
