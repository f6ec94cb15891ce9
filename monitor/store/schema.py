"""Brings a database of any release up to today's tables, along one chain of migrations."""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

_SECOND_VERSION_TABLE = "alembic_version_additions"


def upgrade(db: Connection, revision: str = "head") -> None:
    _join_version_tables(db)
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "monitor.store:migrations")
    command.upgrade(config, revision)


def _join_version_tables(db: Connection) -> None:
    """Take over the revision of a database that counted those after 0001 in a second table."""
    if not sa.inspect(db).has_table(_SECOND_VERSION_TABLE):
        return
    reached = db.scalar(sa.text(f"SELECT version_num FROM {_SECOND_VERSION_TABLE}"))
    if reached:
        stamp = sa.text("UPDATE alembic_version SET version_num = :reached")
        db.execute(stamp, {"reached": reached})
    db.execute(sa.text(f"DROP TABLE {_SECOND_VERSION_TABLE}"))
