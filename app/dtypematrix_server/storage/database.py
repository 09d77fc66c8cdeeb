"""Connections, transactions and migrations, on SQLite and PostgreSQL."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import stamina
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Engine,
    Table,
    any_,
    create_engine,
    event,
    func,
    literal,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from dtypematrix.errors import BadInput, MissingExtra, Unavailable

_Value = TypeVar("_Value")

# The first with RETURNING.
_OLDEST_SQLITE = (3, 35)
_SQLITE_WAIT_SECONDS = 30
_BULK_CACHE_KIB = 32 * 1024
# SQLite takes twice as long over a statement for each row.
_ROWS_PER_INSERT = 500
_WRITE_LOCK = 0x6474797065  # Any number will do, so long as every process uses the same.


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Left to itself, sqlite3 begins no transaction for reads or for schema changes.
    connection.isolation_level = None
    # Replicas that start together all set the mode. Unlike a query, that fails at once if the file is busy.
    for attempt in stamina.retry_context(on=sqlite3.OperationalError, wait_initial=0.01, wait_jitter=0.1):
        with attempt:
            connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")


def _engine(address: str) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url and url.get_backend_name() in ("postgres", "postgresql"):
        try:
            return create_engine(
                url.set(drivername="postgresql+psycopg"),
                pool_pre_ping=True,
                hide_parameters=True,
                # A pooler such as PgBouncer may give the next transaction a session that lacks a prepared statement.
                connect_args={"connect_timeout": 5, "prepare_threshold": None},
            )
        except ImportError:
            raise MissingExtra("postgres") from None
    if not url or url.get_backend_name() != "sqlite" or not url.database or url.database == ":memory:":
        raise BadInput("DTYPEMATRIX_DATABASE_URL must look like sqlite:///FILE or postgresql://USER@HOST/NAME.")
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise Unavailable(
            f"This Python has SQLite {sqlite3.sqlite_version}, and dtypematrix needs 3.35 or newer. Use a Python that "
            "brings its own, as uv's and conda's do, or set DTYPEMATRIX_DATABASE_URL to a PostgreSQL database."
        )
    path = Path(url.database).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(f"Cannot create the database's folder: {error}") from None
    engine = create_engine(
        url.set(database=str(path)), hide_parameters=True, connect_args={"timeout": _SQLITE_WAIT_SECONDS}
    )
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


class Database:
    def __init__(self, url: str) -> None:
        self.engine = _engine(url)
        # How many transactions this process has committed.
        self.commits = 0
        self._one_writer = threading.Lock()
        self._is_sqlite = self.engine.dialect.name == "sqlite"

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment throughout, and never waits for a writer."""
        with self.engine.connect() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits whole or not at all. Writers take turns, on both databases."""
        # Waiting here, a crowd of writers cannot take every connection in the pool from the readers.
        with self._one_writer:
            with self.engine.begin() as connection:
                if self._is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    connection.execute(select(func.pg_advisory_xact_lock(_WRITE_LOCK)))
                yield connection
            self.commits += 1

    @contextmanager
    def write_in_bulk(self) -> Iterator[Connection]:
        """`write`, with a cache that holds the indexes. SQLite's own is so small that it writes a page many times."""
        with self.write() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql(f"PRAGMA cache_size = -{_BULK_CACHE_KIB}")
            yield connection
        # The cache goes with its connection.
        self.engine.dispose()

    def migrate(self) -> None:
        try:
            with self.write() as connection:
                command.upgrade(alembic_config(connection), "head")
        except CommandError as error:
            raise Unavailable(f"A newer release wrote this database; upgrade dtypematrix. ({error})") from None
        except DBAPIError as error:
            raise Unavailable(f"Cannot open the database {self.engine.url}: {error.orig}") from None

    def close(self) -> None:
        self.engine.dispose()


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "dtypematrix_migrations:.")
    return config


def insert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that offers ON CONFLICT."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def in_chunks(values: Sequence[_Value], size: int = 5000) -> Iterator[Sequence[_Value]]:
    """Both databases limit the parameters of one statement."""
    return (values[start : start + size] for start in range(0, len(values), size))


def is_among(connection: Connection, column: ColumnElement[int], ids: Iterable[int]) -> ColumnElement[bool]:
    """IN, for any number of ids in one parameter."""
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(json.dumps(sorted(ids))).table_valued("value").c.value))
    return column == any_(literal(sorted(ids), postgresql.ARRAY(BigInteger)))


def insert_rows(
    connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[tuple[object, ...]]
) -> None:
    """Insert many rows of plain values through the driver, which is several times as fast as SQLAlchemy."""
    if not rows:
        return
    into = f"{table.name} ({', '.join(columns)})"
    if connection.dialect.name == "sqlite":
        one_row = f"({', '.join('?' * len(columns))})"
        for chunk in in_chunks(rows, _ROWS_PER_INSERT):
            statement = f"INSERT INTO {into} VALUES {', '.join([one_row] * len(chunk))}"
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(chunk)))
        return
    driver: Any = connection.dialect.loaded_dbapi
    try:
        with closing(connection.connection.cursor()) as cursor, cursor.copy(f"COPY {into} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    except driver.OperationalError as error:
        raise OperationalError(None, None, error) from error  # As it would be if SQLAlchemy had made the call.


def next_id(connection: Connection, table: Table) -> int:
    """Writers take turns, so the ids from here on are the caller's."""
    return int(connection.scalar(select(func.max(table.c.id))) or 0) + 1
