"""No triggers, each thumb's reach, and the parts of a stored alert's summary."""

import json

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, Double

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
