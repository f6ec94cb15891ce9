"""The sum of squared weights in each rollup, from which a rate's precision follows."""

from alembic import op
from sqlalchemy import Column, Double

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("rollups", Column("squared_weight", Double, nullable=False, server_default="0"))
    op.execute("UPDATE rollups SET squared_weight = weight * weight / results WHERE results > 0")
