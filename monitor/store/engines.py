"""What differs between SQLite and PostgreSQL: connecting, locking, and running out of space."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa
from sqlalchemy import Connection, exc
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler

from monitor.store.disk import Disk
from monitor.store.tables import metadata

_SQLITE = "sqlite:///"
_USUAL_PAGE_BYTES = 4096
_PRIMARY_CODE = 0xFF  # The rest of an SQLite error code is detail.
_POSTGRESQL_DISK_FULL = "53100"
# The time-out frees the lock when a replica freezes or is cut off while it holds it.
_POSTGRESQL_LOCK = (
    "SELECT set_config('idle_in_transaction_session_timeout', '60s', true),"
    " pg_advisory_xact_lock(975000001)"
)


class Engine(Protocol):
    """One kind of database. Every method blocks."""

    writing: sa.Engine
    reading: sa.Engine

    def keep_reserve(self) -> None:
        """Set space aside for later deletions, before a write that may add rows."""

    def take_turn(self, db: Connection, *, frees_space: bool) -> None:
        """Take the one lock under which every replica writes."""

    def is_out_of_space(self, error: exc.DBAPIError) -> bool:
        """Say whether a full disk caused the error."""

    def make_room(self, *, use_reserve: bool) -> None:
        """Free what can be freed without deleting a row, after a write has found the disk full."""

    def reclaim(self) -> None:
        """Let go of deleted rows, so that their words leave the disk and their space is free."""

    def margins_left(self, db: Connection) -> float | None:
        """Return the room for new rows, in margins, where that can be known."""


def engine_for(url: str) -> Engine:
    if url.startswith(_SQLITE):
        return _Sqlite(Path(url.removeprefix(_SQLITE)))
    return _PostgreSql(url)


class _HintingCompiler(SQLiteCompiler):
    """Writes a query's hint after its table, where SQLAlchemy would leave it out."""

    def get_from_hint_text(self, table: sa.FromClause, text: str | None) -> str | None:
        return text


class _Sqlite:
    def __init__(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.is_file():
            file.touch(0o600)  # It holds users' text.
        self._disk = Disk(file)
        self.writing = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)),
            connect_args={"isolation_level": None, "timeout": 30},
            hide_parameters=True,
        )
        self.writing.dialect.statement_compiler = _HintingCompiler
        self.reading = self.writing
        sa.event.listen(self.writing, "connect", self._set_up)

    def _set_up(self, connection: sqlite3.Connection, _: object) -> None:
        # These fail at once, with no waiting, while another process makes the same lasting change.
        with suppress(sqlite3.OperationalError):
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # So that it can shrink.
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")  # Deleted text is overwritten.
        log_bytes = self._disk.margin // 2
        connection.execute(f"PRAGMA wal_autocheckpoint = {log_bytes // _USUAL_PAGE_BYTES}")
        connection.execute(f"PRAGMA journal_size_limit = {log_bytes}")

    def keep_reserve(self) -> None:
        self._disk.take_reserve()

    def take_turn(self, db: Connection, *, frees_space: bool) -> None:
        db.exec_driver_sql("BEGIN IMMEDIATE")
        largest = self._disk.largest_size(keep_margin=not frees_space)
        most_pages = min(largest // _pragma(db, "page_size"), 2**31 - 1)
        _pragma(db, f"max_page_count = {max(1, most_pages)}")

    def is_out_of_space(self, error: exc.DBAPIError) -> bool:
        code = getattr(error.orig, "sqlite_errorcode", 0) & _PRIMARY_CODE
        may_be = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
        return code == sqlite3.SQLITE_FULL or (may_be and self._disk.free < 2 * self._disk.margin)

    def make_room(self, *, use_reserve: bool) -> None:
        if use_reserve:
            self._disk.release_reserve()
        with suppress(exc.OperationalError):
            self._empty_log()

    def reclaim(self) -> None:
        self._empty_log()
        with self.writing.connect() as db:
            is_shrinkable = _pragma(db, "auto_vacuum")
            free_pages = _pragma(db, "freelist_count") if is_shrinkable else 0
        # Each step moves pages through the log, so it must fit in the margin.
        step = max(1, self._disk.margin // 8 // _USUAL_PAGE_BYTES)
        for _ in range(0, free_pages, step):
            self._run_script(f"PRAGMA incremental_vacuum({step})")
        self._empty_log()

    def margins_left(self, db: Connection) -> float:
        margin = self._disk.margin
        reusable = _pragma(db, "freelist_count") * _pragma(db, "page_size")
        return float(reusable + self._disk.free - margin) / margin

    def _empty_log(self) -> None:
        """Empty the write-ahead log, which still holds the pages of deleted rows."""
        with self.writing.connect() as db:
            _pragma(db, "wal_checkpoint(TRUNCATE)")

    def _run_script(self, script: str) -> None:
        """Run a pragma to its end, where `execute` would stop at its first page."""
        with self.writing.connect() as db:
            driver: Any = db.connection.driver_connection
            try:
                driver.executescript(script)
            except sqlite3.OperationalError as error:
                raise exc.OperationalError(script, None, error) from None


def _pragma(db: Connection, pragma: str) -> int:
    return int(db.exec_driver_sql(f"PRAGMA {pragma}").scalar_one())


class _PostgreSql:
    def __init__(self, url: str) -> None:
        usual = {"connect_timeout": "5", "tcp_user_timeout": "30000", "client_encoding": "utf8"}
        address = sa.make_url(url)
        self.writing = sa.create_engine(
            address.set(query=usual | dict(address.query)),
            pool_pre_ping=True,
            hide_parameters=True,
            # A prepared statement may get one plan for all words, the rare and the common alike.
            connect_args={"prepare_threshold": None},
        )
        # A read needs no transaction, which would cost two more round trips.
        self.reading: sa.Engine = self.writing.execution_options(isolation_level="AUTOCOMMIT")

    def keep_reserve(self) -> None:
        """The server's disk is out of our reach."""

    def take_turn(self, db: Connection, *, frees_space: bool) -> None:
        db.exec_driver_sql(_POSTGRESQL_LOCK)

    def is_out_of_space(self, error: exc.DBAPIError) -> bool:
        return getattr(error.orig, "sqlstate", None) == _POSTGRESQL_DISK_FULL

    def make_room(self, *, use_reserve: bool) -> None:
        """There is nothing to give up but rows."""

    def reclaim(self) -> None:
        """Vacuum every table. That may need a page or two, which another's vacuum can free."""
        refusals = []
        for table in metadata.tables:
            try:
                with self.reading.connect() as db:
                    db.exec_driver_sql(f"VACUUM (SKIP_LOCKED) {table}")
            except exc.OperationalError as error:
                if not self.is_out_of_space(error):
                    raise
                refusals.append(error)
        if refusals:
            raise refusals[0]

    def margins_left(self, db: Connection) -> None:
        return None
