"""No triggers, each thumb's reach, each result's reading, and each alert's parts and incident."""

import json

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, Double, Text

from monitor.common.storable import key

revision = "0005"
down_revision = "0004"

_BEGAN_AS = " It began as: "


def upgrade() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    for change in ("insert", "update", "delete"):
        op.execute(f"DROP TRIGGER IF EXISTS items_{change}{'' if on_sqlite else ' ON items'}")
    if not on_sqlite:
        op.execute("DROP FUNCTION IF EXISTS mark_unindexed")
    op.add_column("feedback", Column("reach", Double, nullable=False, server_default="1e12"))
    op.drop_index("ix_feedback_session_id")
    op.create_index("feedback_session", "feedback", ["session_id", "reach"])
    _split_summaries()
    _add_incident_ids()
    _add_readings()


def _add_readings() -> None:
    """Add the columns, and have every result indexed again in the background to fill them."""
    op.drop_index("results_failed_in")
    op.drop_column("results", "failed_in")
    op.add_column("results", Column("weight", Double, nullable=False, server_default="0"))
    op.add_column("results", Column("reading", Text))
    op.execute(
        "INSERT INTO unindexed SELECT seq FROM results WHERE is_live"
        " AND NOT EXISTS (SELECT 1 FROM unindexed WHERE unindexed.seq = results.seq)"
    )


def _add_incident_ids() -> None:
    op.add_column("incidents", Column("incident_id", Text, nullable=False, server_default=""))
    db = op.get_bind()
    incidents = sa.table("incidents", sa.column("id"), sa.column("body"), sa.column("incident_id"))
    for id, body in db.execute(sa.select(incidents.c.id, incidents.c.body)).all():
        first = json.loads(body)["alert"].get("related_to") or id
        db.execute(incidents.update().where(incidents.c.id == id).values(incident_id=key(first)))
    op.create_index("ix_incidents_incident_id", "incidents", ["incident_id"])


def _split_summaries() -> None:
    """Give each stored update the parts that alerts now have."""
    db = op.get_bind()
    incidents = sa.table("incidents", sa.column("id"), sa.column("body"))
    updated = incidents.select().where(incidents.c.body.contains(_BEGAN_AS))
    for id, body in db.execute(updated).all():
        incident = json.loads(body)
        news, _, began_as = incident["alert"]["summary"].partition(_BEGAN_AS)
        if began_as:
            incident["alert"] |= {"headline": began_as, "news": news}
            split = json.dumps(incident, ensure_ascii=False, separators=(",", ":"))
            db.execute(incidents.update().where(incidents.c.id == id).values(body=split))
