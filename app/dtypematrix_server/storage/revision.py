"""Telling whether what a process holds in memory still describes the database.

A counter alone cannot tell. A restore winds it back, and the next change then repeats a number that meant something
else. So a revision is made of things that no other history of the database repeats.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, func, select, update

from dtypematrix_server.storage.tables import cells, environments, notes, results, runs, state, transitions

# Two histories reach the same number once in four billion changes, and 63 bits hold billions of such steps.
_LARGEST_STEP = 2**32


class Arrival(NamedTuple):
    """One storing of a run. The same report, stored again in another database, has another time."""

    id: int
    report_id: str
    received_at: datetime


@dataclass(frozen=True)
class Revision:
    """Two transactions that read equal revisions see the same measurements and notes."""

    number: int
    generation: int
    last_arrival: Arrival | None
    # pg_restore fills one table at a time, so the others' rows may still be to come when `state` has its own.
    tables_with_rows: tuple[bool, ...]


_LAST_RUN_ID = select(func.max(runs.alias().c.id)).scalar_subquery()
_HAS_ROWS = [select(table.alias()).exists() for table in (cells, environments, notes, results, transitions)]
_REVISION = select(
    state.c.revision, state.c.generation, runs.c.id, runs.c.report_id, runs.c.received_at, *_HAS_ROWS
).outerjoin_from(state, runs, runs.c.id == _LAST_RUN_ID)


def current_revision(connection: Connection) -> Revision:
    number, generation, run_id, report_id, received_at, *has_rows = connection.execute(_REVISION).one()
    last_arrival = None if run_id is None else Arrival(run_id, report_id, received_at)
    return Revision(number, generation, last_arrival, tuple(has_rows))


def raise_revision(connection: Connection) -> None:
    """Call this in every transaction that changes measurements or notes."""
    step = 1 + secrets.randbelow(_LARGEST_STEP)
    connection.execute(update(state).values(revision=state.c.revision + step))


def has_grown_from(connection: Connection, current: Revision, earlier: Revision) -> bool:
    """Whether every run, cell and result of the earlier revision is still there under its id.

    Those rows are only ever added, and always along with a run. So they are all there if the last of the runs is.
    """
    if earlier.last_arrival is None:
        return False
    if current.generation != earlier.generation or current.tables_with_rows != earlier.tables_with_rows:
        return False
    same_arrival = select(runs.c.id).filter_by(**earlier.last_arrival._asdict())
    return connection.scalar(same_arrival) is not None
