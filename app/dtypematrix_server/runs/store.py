"""Storing a report. The caller's write transaction makes that all or nothing."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, select, update

from dtypematrix.report import Environment, Report, Result
from dtypematrix_server.catalogue.service import raise_revision
from dtypematrix_server.database import in_chunks, insert
from dtypematrix_server.problems import Conflict
from dtypematrix_server.runs.packing import pack_bits, pack_ids
from dtypematrix_server.runs.transitions import update_transitions
from dtypematrix_server.tables import cells, environments, results, runs, series

_CellKey = tuple[str, str, str]


class Stored(NamedTuple):
    cell_id: int
    result_id: int
    status: str


def _canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


@dataclass(frozen=True)
class _Entry:
    result: Result
    body: str
    digest: bytes

    @property
    def cell(self) -> _CellKey:
        return self.result.op, self.result.dtype, self.result.mode


class Upload:
    """A report with its digests, which are worked out before the write lock is taken."""

    def __init__(self, report: Report) -> None:
        self.report = report
        # Without defaults, a field that a later release appends leaves the digests of old results unchanged.
        bodies = [result.model_dump_json(exclude_defaults=True) for result in report.results]
        self.entries = [_Entry(r, body, _digest(body)) for r, body in zip(report.results, bodies, strict=True)]
        header = report.model_dump(mode="json", exclude={"results", "format"}, exclude_defaults=True)
        self.digest = _digest(_canonical_json([header, sorted(entry.digest.hex() for entry in self.entries)]))


def _identity(environment: Environment) -> dict[str, Any]:
    identity = environment.model_dump(include={"framework", "version", "backend", "arch", "variant"})
    return identity | {"device": environment.device.model}


def environment_digest(environment: Environment) -> bytes:
    return _digest(_canonical_json(_identity(environment)))


def _id_of(connection: Connection, table: Table, digest: bytes, **values: Any) -> int:
    connection.execute(insert(connection, table).on_conflict_do_nothing(), {**values, "digest": digest})
    found: int = connection.execute(select(table.c.id).filter_by(digest=digest)).scalar_one()
    return found


def _cell_ids(connection: Connection, wanted: list[_CellKey]) -> dict[_CellKey, int]:
    columns = (cells.c.op, cells.c.dtype, cells.c.mode, cells.c.id)
    ids: dict[_CellKey, int] = {}
    for ops in in_chunks(sorted({op for op, _, _ in wanted})):
        ids |= {(o, d, m): i for o, d, m, i in connection.execute(select(*columns).where(cells.c.op.in_(ops))).all()}
    if new := [{"op": o, "dtype": d, "mode": m} for o, d, m in wanted if (o, d, m) not in ids]:
        ids |= {(o, d, m): i for o, d, m, i in connection.execute(cells.insert().returning(*columns), new)}
    return ids


def _store_results(connection: Connection, entries: list[_Entry]) -> list[Stored]:
    columns = (results.c.digest, results.c.cell_id, results.c.id, results.c.status)
    stored: dict[bytes, Stored] = {}
    for digests in in_chunks([entry.digest for entry in entries]):
        rows = connection.execute(select(*columns).where(results.c.digest.in_(digests)))
        stored |= {digest: Stored(*rest) for digest, *rest in rows.all()}
    if new := [entry for entry in entries if entry.digest not in stored]:
        cell_ids = _cell_ids(connection, [entry.cell for entry in new])
        values = [
            {"digest": e.digest, "cell_id": cell_ids[e.cell], "status": e.result.status, "body": e.body} for e in new
        ]
        rows = connection.execute(results.insert().returning(*columns), values)
        stored |= {digest: Stored(*rest) for digest, *rest in rows.all()}
    return list(stored.values())


def store(connection: Connection, upload: Upload, token_id: int | None, source: str = "upload") -> bool:
    """False means that the very same report was there already."""
    report = upload.report
    claim = insert(connection, runs).on_conflict_do_nothing().returning(runs.c.id)
    identity = _identity(report.environment)
    series_id = _id_of(connection, series, _digest(_canonical_json({**identity, "version": None})))
    digest = environment_digest(report.environment)
    environment_id = _id_of(connection, environments, digest, series_id=series_id, **identity)
    run_id = connection.scalar(
        claim.values(
            report_id=str(report.id),
            digest=upload.digest,
            environment_id=environment_id,
            token_id=token_id,
            source=source,
            device_name=report.environment.device_name,
            details=report.environment.details,
            finished_at=report.finished_at,
            received_at=datetime.now(UTC),
            counts=Counter(result.status for result in report.results),
            **dict.fromkeys(["manifest", "known_cells", "unknown_cells"], b""),
        )
    )
    if run_id is None:
        if connection.scalar(select(runs.c.digest).filter_by(report_id=str(report.id))) != upload.digest:
            raise Conflict(f"Run {report.id} is stored with other content. Give this report an id of its own.")
        return False
    stored = _store_results(connection, upload.entries)
    packed = {
        "manifest": pack_ids(each.result_id for each in stored),
        "known_cells": pack_bits([each.cell_id for each in stored if each.status != "unknown"]),
        "unknown_cells": pack_bits([each.cell_id for each in stored if each.status == "unknown"]),
    }
    connection.execute(update(runs).filter_by(id=run_id).values(packed))
    update_transitions(connection, series_id, {run_id})
    raise_revision(connection)
    return True
