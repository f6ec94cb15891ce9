"""SQLite or PostgreSQL, used from threads so that the event loop never waits for it."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, exc
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler

from monitor.common.text import one_line
from monitor.errors import Unreachable, UsageError

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Row = sa.Row[*tuple[Any, ...]]

ADDITIONS_TABLE = "alembic_version_additions"
# The time-out frees the lock when a replica freezes or is cut off while it holds it.
_POSTGRESQL_LOCK = (
    "SELECT set_config('idle_in_transaction_session_timeout', '60s', true),"
    " pg_advisory_xact_lock(975000001)"
)


class Database:
    """Runs queries. Writes hold one lock across replicas, so none can race with another."""

    def __init__(self, url: str) -> None:
        self._is_sqlite = url.startswith("sqlite")
        try:
            self._engine = _sqlite(url) if self._is_sqlite else _postgresql(url)
        except OSError as error:
            raise UsageError(
                f"review.database_url: {error.strerror}: {error.filename}. Choose a path in a"
                " folder that can be written."
            ) from None
        except (exc.ArgumentError, ValueError):
            raise UsageError(
                "review.database_url is not a valid URL. Use sqlite:///PATH or"
                " postgresql://USER:PASSWORD@HOST/NAME."
            ) from None
        # A read needs no transaction, and on PostgreSQL one costs two more round trips.
        options = {} if self._is_sqlite else {"isolation_level": "AUTOCOMMIT"}
        self._read_engine = self._engine.execution_options(**options)
        self._readers = ThreadPoolExecutor(4, "review-read")
        self._writer = ThreadPoolExecutor(1, "review-write")
        self._must_migrate = False
        self._migrating = asyncio.Lock()

    async def migrate(self, *, or_later: bool = False) -> None:
        """Bring the tables up to date. With `or_later`, an outage leaves it to a later query."""
        try:
            await self._write(_upgrade)
            self._must_migrate = False
        except Unreachable:
            if not or_later:
                raise
            self._must_migrate = True
        except CommandError:
            raise UsageError(
                "review.database_url holds the tables of a newer monitor or of another program."
                " Upgrade monitor, or give it a database of its own."
            ) from None
        except exc.DBAPIError as error:
            raise UsageError(
                f"review.database_url can't be used: {_cause(error)}. Check that it names a"
                " database in which this user may create tables."
            ) from None

    async def read(
        self,
        query: Callable[Concatenate[Connection, Arguments], Answer],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer:
        await self._migrate_if_put_off()
        return await _run(self._read_engine, self._readers, lambda db: query(db, *args, **kwargs))

    async def write(
        self,
        change: Callable[Concatenate[Connection, Arguments], Answer],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Answer:
        """Run `change` in one transaction, which is on disk when this returns."""
        await self._migrate_if_put_off()
        return await self._write(lambda db: change(db, *args, **kwargs))

    async def _migrate_if_put_off(self) -> None:
        if not self._must_migrate:
            return
        if self._migrating.locked():  # Each try may take seconds to fail, so nobody queues.
            raise Unreachable("The review database is not ready yet. Check review.database_url.")
        async with self._migrating:
            try:
                await self.migrate()
            except UsageError as error:  # By now, to exit would end the other roles too.
                raise Unreachable(str(error)) from None

    async def _write(self, change: Callable[[Connection], Answer]) -> Answer:
        def in_turn(db: Connection) -> Answer:
            db.exec_driver_sql("BEGIN IMMEDIATE" if self._is_sqlite else _POSTGRESQL_LOCK)
            return change(db)

        return await _run(self._engine, self._writer, in_turn)

    async def empty_log(self) -> None:
        """Empty SQLite's write-ahead log, which still holds the pages of deleted rows."""
        if self._is_sqlite:
            truncate = "PRAGMA wal_checkpoint(TRUNCATE)"
            await _run(self._engine, self._writer, lambda db: db.exec_driver_sql(truncate).all())

    async def aclose(self) -> None:
        for threads in (self._readers, self._writer):
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)
        await asyncio.to_thread(self._engine.dispose)


async def _run(
    engine: sa.Engine, threads: ThreadPoolExecutor, work: Callable[[Connection], Answer]
) -> Answer:
    def connected() -> Answer:
        with engine.begin() as db:
            return work(db)

    try:
        return await asyncio.get_running_loop().run_in_executor(threads, connected)
    except (exc.OperationalError, exc.InterfaceError, exc.InternalError) as error:
        raise Unreachable(
            f"The review database failed: {_cause(error)}. Check review.database_url."
        ) from None


def _cause(error: exc.DBAPIError) -> str:
    return one_line(str(error.orig).partition("\n")[0], 300)


class _HintingCompiler(SQLiteCompiler):
    """Writes a query's hint after its table, where SQLAlchemy would leave it out."""

    def get_from_hint_text(self, table: sa.FromClause, text: str | None) -> str | None:
        return text


def _sqlite(url: str) -> sa.Engine:
    path = Path(url.removeprefix("sqlite:///"))
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_file():
        path.touch(0o600)  # it holds users' text
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": 30},
        hide_parameters=True,
    )

    engine.dialect.statement_compiler = _HintingCompiler

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        # Fails at once, with no waiting, while another process makes the same lasting change.
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")  # Deleted text is overwritten.

    return engine


def _postgresql(url: str) -> sa.Engine:
    usual = {"connect_timeout": "5", "tcp_user_timeout": "30000", "client_encoding": "utf8"}
    address = sa.make_url(url)
    address = address.set(query=usual | dict(address.query))
    # A prepared statement may get one plan for all words, the rare and the common alike.
    unprepared = {"prepare_threshold": None}
    return sa.create_engine(
        address, pool_pre_ping=True, hide_parameters=True, connect_args=unprepared
    )


def _upgrade(db: Connection) -> None:
    """Run the first migration, and then the additions, which have a version table of their own.

    A release refuses an `alembic_version` that it doesn't know. Additions only add, so an older
    release can work beside them, and one that we don't know is no reason to stop either.
    """
    command.upgrade(_alembic(db, "versions", "alembic_version"), "head")
    additions = _alembic(db, "additions", ADDITIONS_TABLE)
    known = {script.revision for script in ScriptDirectory.from_config(additions).walk_revisions()}
    current = MigrationContext.configure(db, opts={"version_table": ADDITIONS_TABLE})
    if current.get_current_revision() in (None, *known):
        command.upgrade(additions, "head")


def _alembic(db: Connection, folder: str, version_table: str) -> Config:
    config = Config(attributes={"connection": db, "version_table": version_table})
    config.set_main_option("script_location", "monitor.store:migrations")
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", f"monitor.store:migrations/{folder}")
    return config
