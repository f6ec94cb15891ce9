"""The search index, rollups, users' feedback, incidents and tombstones."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text
from sqlalchemy.dialects.postgresql import TSVECTOR

revision = "0002"
down_revision = "0001"

_Serial = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    _create_index()
    _create_the_rest()
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE search_index USING fts5(terms, content=search,"
            " content_rowid=position, detail=none, columnsize=0,"
            """ tokenize="ascii tokenchars '_'")"""
        )
    else:
        op.create_index("search_terms", "search", ["terms"], postgresql_using="gin")
    op.execute("INSERT INTO unindexed SELECT seq FROM items")


def _create_index() -> None:
    op.create_table("unindexed", Column("seq", _Serial, primary_key=True, autoincrement=False))
    op.create_table(
        "results",
        Column("position", _Serial, primary_key=True, autoincrement=False),
        Column("seq", BigInteger, nullable=False, unique=True),
        Column("item_id", Text, nullable=False, unique=True),
        Column("app", Text, nullable=False),
        Column("at", Double, nullable=False),
        Column("kind", Text, nullable=False),
        Column("is_live", Boolean, nullable=False),
        Column("failed_in", Text),
        Column("thumb", Text),
        Column("record_id", Text),
        Column("span_id", Text),
        Column("trace_id", Text),
        Column("session_id", Text),
        Column("user_id", Text),
        Column("shares", Text, nullable=False),
    )
    for name in ("record_id", "span_id", "trace_id", "session_id", "user_id", "failed_in"):
        more = ["position", "at", "user_id", "session_id"] if name == "failed_in" else []
        where = sa.text(f"{name} IS NOT NULL")
        op.create_index(
            f"results_{name}", "results", [name, *more], sqlite_where=where, postgresql_where=where
        )
    op.create_table(
        "search",
        Column("position", _Serial, primary_key=True, autoincrement=False),
        Column("terms", Text().with_variant(TSVECTOR, "postgresql"), nullable=False),
    )
    op.create_table(
        "rollups",
        Column("grain", Integer, primary_key=True),
        Column("app", Text, primary_key=True),
        Column("period", BigInteger, primary_key=True),
        Column("dimension", Text, primary_key=True),
        Column("value", Text, primary_key=True),
        Column("results", BigInteger, nullable=False),
        Column("failed", BigInteger, nullable=False),
        Column("weight", Double, nullable=False),
        Column("failed_weight", Double, nullable=False),
        Column("amount", Double, nullable=False),
        Column("updated_at", Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("rollups_series", "rollups", ["grain", "dimension", "value", "app", "period"])


def _create_the_rest() -> None:
    op.create_table(
        "feedback",
        Column("seq", _Serial, primary_key=True),
        Column("id", Text, nullable=False, unique=True),
        Column("item_id", Text, index=True),
        Column("at", Double, nullable=False),
        Column("added_at", Double, nullable=False, index=True),
        Column("rating", Text, nullable=False),
        Column("app", Text),
        Column("record_id", Text, index=True),
        Column("trace_id", Text, index=True),
        Column("session_id", Text, index=True),
        Column("user_id", Text, index=True),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "incidents",
        Column("id", Text, primary_key=True),
        Column("app", Text, nullable=False),
        Column("started_at", Double, nullable=False, index=True),
        Column("resolved_at", Double),
        Column("added_at", Double, nullable=False),
        Column("has_examples", Boolean, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_table("tombstones", Column("hash", Text, primary_key=True))
