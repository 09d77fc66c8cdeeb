"""Keeping a series' transitions in step with its runs.

They are a function of the runs that stand, in their order, so neither the order of arrival nor a retraction can
leave a trace.
"""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, delete, select

from dtypematrix.names.versions import public_version
from dtypematrix_server.storage.database import insert_rows, is_among
from dtypematrix_server.storage.packing import unpack_ids
from dtypematrix_server.storage.tables import environments, results, runs, transitions

# A cell's known results and its unknown ones are followed apart, so that the second never hide the first.
Track = tuple[int, bool]


def _tracks(connection: Connection, result_ids: list[int], at_hand: Mapping[int, Track]) -> dict[int, Track]:
    tracks = {result_id: at_hand[result_id] for result_id in result_ids if result_id in at_hand}
    if missing := [result_id for result_id in result_ids if result_id not in tracks]:
        query = select(*results.c["id", "cell_id", "status"]).where(is_among(connection, results.c.id, missing))
        tracks |= {id: (cell_id, status != "unknown") for id, cell_id, status in connection.execute(query).all()}
    return tracks


def update_transitions(
    connection: Connection, series_id: int, changed_runs: set[int], at_hand: Mapping[int, Track]
) -> None:
    """Work them out again from the earliest run that arrived, was retracted or was restored."""
    in_series = select(runs.c.id, runs.c.retracted_at, environments.c.version, runs.c.finished_at, runs.c.report_id)
    ordered = sorted(
        connection.execute(in_series.join_from(runs, environments).where(environments.c.series_id == series_id)),
        key=lambda run: (public_version(run.version), run.finished_at, run.report_id),
    )
    position = {run.id: index for index, run in enumerate(ordered)}
    start = min(position[run_id] for run_id in changed_runs)

    columns = (transitions.c.run_id, transitions.c.cell_id, transitions.c.is_known, transitions.c.result_id)
    stored = sorted(
        connection.execute(select(*columns).filter_by(series_id=series_id)).all(), key=lambda r: position[r[0]]
    )
    current = {(cell_id, is_known): result for run, cell_id, is_known, result in stored if position[run] < start}
    standing = set(current.values())

    wanted = set()
    for run in ordered[start:]:
        if run.retracted_at is None:
            manifest = connection.execute(select(runs.c.manifest).filter_by(id=run.id)).scalar_one()
            different = [result_id for result_id in unpack_ids(manifest) if result_id not in standing]
            for result_id, track in _tracks(connection, different, at_hand).items():
                standing.discard(current.get(track))
                standing.add(result_id)
                current[track] = result_id
                wanted.add((run.id, *track, result_id))

    existing = {tuple(row) for row in stored if position[row[0]] >= start}
    if stale := [{"run": run_id, "cell": cell_id} for run_id, cell_id, _, _ in existing - wanted]:
        which = {"series_id": series_id, "run_id": bindparam("run"), "cell_id": bindparam("cell")}
        connection.execute(delete(transitions).filter_by(**which), stale)
    names = ["series_id", *(column.name for column in columns)]
    insert_rows(connection, transitions, names, [(series_id, *row) for row in sorted(wanted - existing)])
