"""Connections, transactions and migrations, on SQLite and PostgreSQL."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection as SqliteConnection
from typing import TypeVar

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
from sqlalchemy.exc import ArgumentError, DBAPIError

from dtypematrix.errors import BadInput, MissingExtra, Unavailable

_Value = TypeVar("_Value")

_SQLITE_WAIT_SECONDS = 30
_WRITE_LOCK = 0x6474797065  # Any number will do, so long as every process uses the same.


def _prepare_sqlite(connection: SqliteConnection, _: object) -> None:
    # Left to itself, sqlite3 begins no transaction for reads or for schema changes.
    connection.isolation_level = None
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
            return create_engine(url.set(drivername="postgresql+psycopg"), pool_pre_ping=True)
        except ImportError:
            raise MissingExtra("postgres") from None
    if not url or url.get_backend_name() != "sqlite" or not url.database or url.database == ":memory:":
        raise BadInput("DTYPEMATRIX_DATABASE_URL must look like sqlite:///FILE or postgresql://USER@HOST/NAME.")
    path = Path(url.database).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(f"Cannot create the database's folder: {error}") from None
    engine = create_engine(url.set(database=str(path)), connect_args={"timeout": _SQLITE_WAIT_SECONDS})
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


class Database:
    def __init__(self, url: str) -> None:
        self.engine = _engine(url)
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
        with self.engine.begin() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(select(func.pg_advisory_xact_lock(_WRITE_LOCK)))
            yield connection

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
