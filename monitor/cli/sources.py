"""Finds results for a command: in the review database, or else on their Kafka topics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from monitor.cli.common import console
from monitor.config.sections import Config
from monitor.errors import require_extra
from monitor.kafka.bus import Bus

if TYPE_CHECKING:
    from monitor.store.database import Database

SECTIONS = ("kafka", "review", "privacy")
_LONG_BACKLOG = 2000


def connect(config: Config) -> Bus:
    return Bus(config.kafka, give_up_after=10)


@asynccontextmanager
async def review_database(config: Config) -> AsyncIterator["Database | None"]:
    """Open the review role's database with its index up to date. It never makes a new file."""
    file = config.review.database_file
    if file and not file.is_file():
        yield None
        return
    require_extra("review", "sqlalchemy", "alembic")
    from monitor.reviewing.indexing import index_all
    from monitor.store import index
    from monitor.store.database import Database

    database = Database(config.review.database_url.get_secret_value())
    try:
        await database.migrate()
        if (backlog := await database.read(index.backlog_size)) > _LONG_BACKLOG:
            console().print(f"Indexing {backlog:,} results first. This happens only once.")
        await index_all(database, config.review)
        yield database
    finally:
        await database.aclose()


def say_reading_topic(config: Config) -> None:
    topic = config.kafka.topic("results")
    console().print(f"There is no database at review.database_url, so {topic} is read instead.")
