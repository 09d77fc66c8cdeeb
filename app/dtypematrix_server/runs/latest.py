"""Keeping the `latest` table up to date, in as few writes as there are changes."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select, update

from dtypematrix.answers import precedence
from dtypematrix.statuses import Status
from dtypematrix_server.database import insert
from dtypematrix_server.tables import latest, results, runs, stamps


class Stored(NamedTuple):
    cell_id: int
    result_id: int
    status: Status


class _Held(NamedTuple):
    result_id: int
    status: Status
    stamp_id: int


def _new_stamp(connection: Connection, run_id: int) -> int:
    stamp_id: int = connection.execute(stamps.insert().values(run_id=run_id).returning(stamps.c.id)).scalar_one()
    return stamp_id


def advance_latest(
    connection: Connection,
    environment_id: int,
    run_id: int,
    order: tuple[datetime, str],
    stored: list[Stored],
) -> None:
    """Let a run answer for each cell in which it takes precedence."""
    here = latest.c.environment_id == environment_id
    rows = select(latest.c.cell_id, latest.c.result_id, results.c.status, latest.c.stamp_id).join(results)
    held = {cell_id: _Held(*rest) for cell_id, *rest in connection.execute(rows.where(here))}
    stamped = select(stamps.c.id, stamps.c.run_id, runs.c.finished_at, runs.c.report_id).join(runs)
    in_use = stamps.c.id.in_(select(latest.c.stamp_id).where(here))
    run_of = {row.id: row for row in connection.execute(stamped.where(in_use))}
    order_of = {stamp_id: (run.finished_at, run.report_id) for stamp_id, run in run_of.items()}

    won = {
        new.cell_id: new.result_id
        for new in stored
        if (old := held.get(new.cell_id)) is None
        or precedence(new.status, *order) > precedence(old.status, *order_of[old.stamp_id])
    }
    if not won:
        return

    # Taking over a stamp saves a write for each of its cells that this run won, and costs one for each other.
    saved: Counter[int] = Counter()
    for cell_id, old in held.items():
        saved[old.stamp_id] += 1 if cell_id in won else -1
    wanted: dict[int, tuple[int, int]] = {}
    if worthwhile := (+saved).most_common(1):
        stamp_id = worthwhile[0][0]
        if left := {c: old.result_id for c, old in held.items() if old.stamp_id == stamp_id and c not in won}:
            substitute = _new_stamp(connection, run_of[stamp_id].run_id)
            wanted |= {cell_id: (result_id, substitute) for cell_id, result_id in left.items()}
        connection.execute(update(stamps).filter_by(id=stamp_id).values(run_id=run_id))
    else:
        stamp_id = _new_stamp(connection, run_id)
    wanted |= {cell_id: (result_id, stamp_id) for cell_id, result_id in won.items()}

    unchanged = {cell_id: (old.result_id, old.stamp_id) for cell_id, old in held.items()}
    changes = [
        {"cell_id": cell_id, "environment_id": environment_id, "result_id": row[0], "stamp_id": row[1]}
        for cell_id, row in wanted.items()
        if unchanged.get(cell_id) != row
    ]
    if changes:
        upsert = insert(connection, latest)
        replacement = {"result_id": upsert.excluded.result_id, "stamp_id": upsert.excluded.stamp_id}
        connection.execute(upsert.on_conflict_do_update(index_elements=latest.primary_key, set_=replacement), changes)
