"""Keeping a series' transitions in step with its runs.

They are computed from the runs that stand, by `place_in_a_series`. So neither the order of arrival nor a
retraction can leave a trace.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, select

from dtypematrix_server.storage.database import insert_rows, is_among
from dtypematrix_server.storage.packing import unpack_ids
from dtypematrix_server.storage.tables import environments, results, runs, transitions
from dtypematrix_server.storage.timeline import place_in_a_series

# A cell's id, and whether the result is known. A cell has two tracks, so that unknown results never hide known ones.
TrackKey = tuple[int, bool]
# The id of a result on each track.
_Results = dict[TrackKey, int]


def _tracks(connection: Connection, result_ids: list[int], at_hand: Mapping[int, TrackKey]) -> dict[int, TrackKey]:
    tracks = {result_id: at_hand[result_id] for result_id in result_ids if result_id in at_hand}
    if missing := [result_id for result_id in result_ids if result_id not in tracks]:
        query = select(*results.c["id", "cell_id", "status"]).where(is_among(connection, results.c.id, missing))
        tracks |= {id: (cell_id, status != "unknown") for id, cell_id, status in connection.execute(query).all()}
    return tracks


def _runs_in_order(connection: Connection, series_id: int) -> list[Row[Any]]:
    query = select(runs.c.id, runs.c.retracted_at, environments.c.version, runs.c.finished_at, runs.c.report_id)
    found = connection.execute(query.join_from(runs, environments).where(environments.c.series_id == series_id))
    return sorted(found, key=lambda run: place_in_a_series(run.version, run.finished_at, run.report_id))


def _stored_transitions(connection: Connection, series_id: int) -> defaultdict[int, _Results]:
    """By their runs' ids."""
    found: defaultdict[int, _Results] = defaultdict(dict)
    query = select(*transitions.c["run_id", "cell_id", "is_known", "result_id"]).filter_by(series_id=series_id)
    for run_id, cell_id, is_known, result_id in connection.execute(query).all():
        found[run_id][cell_id, is_known] = result_id
    return found


def _transitions_of(connection: Connection, run_id: int, so_far: _Results, at_hand: Mapping[int, TrackKey]) -> _Results:
    manifest = connection.execute(select(runs.c.manifest).filter_by(id=run_id)).scalar_one()
    different = sorted(set(unpack_ids(manifest)).difference(so_far.values()))
    return {track: result_id for result_id, track in _tracks(connection, different, at_hand).items()}


def _replace(connection: Connection, series_id: int, run_id: int, stored: _Results, wanted: _Results) -> None:
    if stale := [{"cell": cell_id} for (cell_id, _), _ in stored.items() - wanted.items()]:
        removal = delete(transitions).filter_by(series_id=series_id, run_id=run_id, cell_id=bindparam("cell"))
        connection.execute(removal, stale)
    new = [(track, result_id) for track, result_id in wanted.items() if stored.get(track) != result_id]
    # The driver looks for an adapter for each bool, and takes an int as it is.
    rows = [(series_id, run_id, cell_id, int(is_known), result_id) for (cell_id, is_known), result_id in new]
    insert_rows(connection, transitions, ["series_id", "run_id", "cell_id", "is_known", "result_id"], rows)


def update_transitions(
    connection: Connection, series_id: int, changed_runs: set[int], at_hand: Mapping[int, TrackKey]
) -> None:
    """Compute them again for the runs that arrived, were retracted or were restored, and for those that this affects.

    `at_hand` has the tracks that the caller knows already, by result id. It only saves a query.
    """
    stored = _stored_transitions(connection, series_id)
    # What the tracks hold after each run, by the stored transitions and by the right ones.
    as_stored: _Results = {}
    as_wanted: _Results = {}
    # The two agree on all other tracks.
    doubtful: set[TrackKey] = set()
    for run in _runs_in_order(connection, series_id):
        wanted = stored[run.id]
        is_changed = run.id in changed_runs
        if not is_changed:
            doubtful = {track for track in doubtful if as_stored.get(track) != as_wanted.get(track)}
        if is_changed or doubtful:
            wanted = {} if run.retracted_at else _transitions_of(connection, run.id, as_wanted, at_hand)
            _replace(connection, series_id, run.id, stored[run.id], wanted)
            doubtful.update(stored[run.id], wanted)
        as_stored |= stored[run.id]
        as_wanted |= wanted
