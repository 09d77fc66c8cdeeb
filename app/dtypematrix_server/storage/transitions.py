"""Keeping a series' transitions in step with its runs.

They are computed from the runs that stand, ordered by version and time. So neither the order of arrival nor a
retraction can leave a trace.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, select

from dtypematrix.names.versions import public_version
from dtypematrix_server.storage.database import insert_rows, is_among
from dtypematrix_server.storage.packing import unpack_ids
from dtypematrix_server.storage.tables import environments, results, runs, transitions

# A cell's id, and whether the result is known. A cell has two tracks, so that unknown results never hide known ones.
TrackKey = tuple[int, bool]
# A run's id, the two parts of a track's key, and a result's id.
_Transition = tuple[int, int, bool, int]
_COLUMNS = ("run_id", "cell_id", "is_known", "result_id")


def _tracks(connection: Connection, result_ids: list[int], at_hand: Mapping[int, TrackKey]) -> dict[int, TrackKey]:
    tracks = {result_id: at_hand[result_id] for result_id in result_ids if result_id in at_hand}
    if missing := [result_id for result_id in result_ids if result_id not in tracks]:
        query = select(*results.c["id", "cell_id", "status"]).where(is_among(connection, results.c.id, missing))
        tracks |= {id: (cell_id, status != "unknown") for id, cell_id, status in connection.execute(query).all()}
    return tracks


def _runs_in_order(connection: Connection, series_id: int) -> list[Row[Any]]:
    query = select(runs.c.id, runs.c.retracted_at, environments.c.version, runs.c.finished_at, runs.c.report_id)
    found = connection.execute(query.join_from(runs, environments).where(environments.c.series_id == series_id))
    return sorted(found, key=lambda run: (public_version(run.version), run.finished_at, run.report_id))


def _transitions_of(
    connection: Connection, run_ids: list[int], earlier: list[_Transition], at_hand: Mapping[int, TrackKey]
) -> set[_Transition]:
    """Return the transitions of these runs, which come after the earlier ones. Both lists are in order."""
    current = {(cell_id, is_known): result_id for _, cell_id, is_known, result_id in earlier}
    current_ids = set(current.values())
    found = set()
    for run_id in run_ids:
        manifest = connection.execute(select(runs.c.manifest).filter_by(id=run_id)).scalar_one()
        different = [result_id for result_id in unpack_ids(manifest) if result_id not in current_ids]
        for result_id, track in _tracks(connection, different, at_hand).items():
            current_ids.discard(current.get(track))
            current_ids.add(result_id)
            current[track] = result_id
            found.add((run_id, *track, result_id))
    return found


def update_transitions(
    connection: Connection, series_id: int, changed_runs: set[int], at_hand: Mapping[int, TrackKey]
) -> None:
    """Compute them again from the earliest run that arrived, was retracted or was restored.

    `at_hand` has the tracks that the caller knows already, by result id. It only saves a query.
    """
    ordered = _runs_in_order(connection, series_id)
    position = {run.id: index for index, run in enumerate(ordered)}
    start = min(position[run_id] for run_id in changed_runs)

    earlier = []
    existing = set()
    query = select(*transitions.c[_COLUMNS]).filter_by(series_id=series_id)
    for run_id, cell_id, is_known, result_id in connection.execute(query).all():
        if position[run_id] < start:
            earlier.append((run_id, cell_id, is_known, result_id))
        else:
            existing.add((run_id, cell_id, is_known, result_id))
    earlier.sort(key=lambda transition: position[transition[0]])

    standing = [run.id for run in ordered[start:] if run.retracted_at is None]
    wanted = _transitions_of(connection, standing, earlier, at_hand)
    if stale := [{"run": run_id, "cell": cell_id} for run_id, cell_id, _, _ in existing - wanted]:
        removal = delete(transitions).filter_by(series_id=series_id, run_id=bindparam("run"), cell_id=bindparam("cell"))
        connection.execute(removal, stale)
    new_rows = [(series_id, *transition) for transition in sorted(wanted - existing)]
    insert_rows(connection, transitions, ["series_id", *_COLUMNS], new_rows)
