"""Storing a report. The caller's write transaction makes that all or nothing."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, select

from dtypematrix.errors import BadInput
from dtypematrix.report import Environment
from dtypematrix_server.storage.database import in_chunks, insert, insert_rows, next_id
from dtypematrix_server.storage.packing import pack_bits, pack_ids
from dtypematrix_server.storage.revision import raise_revision
from dtypematrix_server.storage.tables import cells, environments, results, runs, series
from dtypematrix_server.storage.timeline import CellKey
from dtypematrix_server.storage.transitions import TrackKey, update_transitions
from dtypematrix_server.storage.uploads import EncodedResult, Upload, digest_of


class ReportIdTaken(BadInput):
    """A stored run has this report's id, and other content."""


def _identity(environment: Environment) -> dict[str, Any]:
    identity = environment.model_dump(include={"framework", "version", "backend", "arch", "variant"})
    return identity | {"device": environment.device.model}


def environment_digest(environment: Environment) -> bytes:
    return digest_of(_identity(environment))


def _id_of(connection: Connection, table: Table, digest: bytes, **values: Any) -> int:
    """Return the id of the row with this digest, which is added if it is new."""
    connection.execute(insert(connection, table).on_conflict_do_nothing(), {**values, "digest": digest})
    found: int = connection.execute(select(table.c.id).filter_by(digest=digest)).scalar_one()
    return found


def _cell_ids(connection: Connection, wanted: list[CellKey]) -> dict[CellKey, int]:
    """Return the cells' ids, and add those that are new."""
    ids: dict[CellKey, int] = {}
    for ops in in_chunks(sorted({op for op, _, _ in wanted})):
        query = select(*cells.c["op", "dtype", "mode", "id"]).where(cells.c.op.in_(ops))
        ids |= {(op, dtype, mode): id for op, dtype, mode, id in connection.execute(query).all()}
    new_keys = [key for key in wanted if key not in ids]
    new_ids = {key: id for id, key in enumerate(new_keys, next_id(connection, cells))}
    insert_rows(connection, cells, ["id", "op", "dtype", "mode"], [(id, *key) for key, id in new_ids.items()])
    return ids | new_ids


def _store_results(connection: Connection, uploaded: list[EncodedResult]) -> dict[int, TrackKey]:
    """Add the results that are new. Return the track of each of the report's results, by the result's id."""
    stored: dict[bytes, tuple[int, int]] = {}
    for digests in in_chunks([result.digest for result in uploaded]):
        query = select(results.c.digest, results.c.id, results.c.cell_id).where(results.c.digest.in_(digests))
        stored |= {digest: (id, cell_id) for digest, id, cell_id in connection.execute(query).all()}

    new = [result for result in uploaded if result.digest not in stored]
    cell_ids = _cell_ids(connection, [result.cell for result in new])
    rows = []
    for result_id, result in enumerate(new, next_id(connection, results)):
        cell_id = cell_ids[result.cell]
        stored[result.digest] = (result_id, cell_id)
        rows.append((result_id, result.digest, cell_id, result.status, result.body.decode()))
    insert_rows(connection, results, ["id", "digest", "cell_id", "status", "body"], rows)

    tracks = {}
    for result in uploaded:
        result_id, cell_id = stored[result.digest]
        tracks[result_id] = (cell_id, result.status != "unknown")
    return tracks


def store(connection: Connection, upload: Upload, token_id: int | None, source: str = "upload") -> bool:
    """Return False if the very same report was there already."""
    report = upload.header
    digest = upload.digest()
    stored_digest = connection.scalar(select(runs.c.digest).filter_by(report_id=str(report.id)))
    if stored_digest == digest:
        return False
    if stored_digest is not None:
        raise ReportIdTaken(f"Run {report.id} is stored with other content. Give this report an id of its own.")

    identity = _identity(report.environment)
    series_id = _id_of(connection, series, digest_of({**identity, "version": None}))
    environment_id = _id_of(connection, environments, digest_of(identity), series_id=series_id, **identity)
    tracks = _store_results(connection, upload.results)
    new_run = insert(connection, runs).values(
        report_id=str(report.id),
        digest=digest,
        environment_id=environment_id,
        token_id=token_id,
        source=source,
        device_name=report.environment.device_name,
        details=report.environment.details,
        finished_at=report.finished_at,
        received_at=datetime.now(UTC),
        counts=Counter(result.status for result in upload.results),
        manifest=pack_ids(tracks),
        known_cells=pack_bits([cell_id for cell_id, is_known in tracks.values() if is_known]),
        unknown_cells=pack_bits([cell_id for cell_id, is_known in tracks.values() if not is_known]),
    )
    run_id = connection.execute(new_run.returning(runs.c.id)).scalar_one()
    update_transitions(connection, series_id, {run_id}, tracks)
    raise_revision(connection)
    return True
