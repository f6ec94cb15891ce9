"""Each item's own time, who has seen an audit item's verdict, and ended sign-ins."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, Double, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("items", Column("occurred_at", Double, nullable=False, server_default="0"))
    op.execute(
        "UPDATE items SET occurred_at = results.at FROM results"
        " WHERE results.seq = items.seq AND results.at <= items.added_at"
    )
    waiting = sa.text("waiting IS NOT NULL")
    op.create_index(
        "items_by_time",
        "items",
        ["occurred_at", "seq", "waiting", "app", "model", "held_by", "held_until"],
        sqlite_where=waiting,
        postgresql_where=waiting,
    )
    op.create_table(
        "reveals",
        Column("session", Text, primary_key=True),
        Column("item_id", Text, primary_key=True),
        Column("at", Double, nullable=False),
    )
    op.create_table(
        "sign_outs",
        Column("session", Text, primary_key=True),
        Column("until", Double, nullable=False),
    )
    # A newer lesson may have been merged into an older one that it corrects. Place it again.
    op.execute(
        "UPDATE memories SET merged_into = NULL, embedded_by = '' WHERE lesson <>"
        " (SELECT head.lesson FROM memories AS head WHERE head.id = memories.merged_into)"
    )
