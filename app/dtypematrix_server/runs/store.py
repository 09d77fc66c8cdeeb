"""Storing a report. The caller's write transaction makes that all or nothing."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from sqlalchemy import Connection, select, update

from dtypematrix.report import Environment, Report, Result
from dtypematrix_server.database import insert
from dtypematrix_server.problems import Conflict
from dtypematrix_server.runs import manifest
from dtypematrix_server.runs.latest import Stored, advance_latest
from dtypematrix_server.tables import cells, environments, results, runs, state

_Value = TypeVar("_Value")
_CellKey = tuple[str, str, str]


def in_chunks(values: Sequence[_Value], size: int = 5000) -> Iterator[Sequence[_Value]]:
    """Both databases limit the parameters of one statement."""
    return (values[start : start + size] for start in range(0, len(values), size))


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
        # Without defaults, a field that a later release adds leaves the digests of old results unchanged.
        bodies = [_canonical_json(result.model_dump(exclude_defaults=True)) for result in report.results]
        self.entries = [_Entry(r, body, _digest(body)) for r, body in zip(report.results, bodies, strict=True)]
        header = report.model_dump(mode="json", exclude={"results", "format"}, exclude_defaults=True)
        self.digest = _digest(_canonical_json([header, sorted(entry.digest.hex() for entry in self.entries)]))


def _environment_id(connection: Connection, environment: Environment) -> int:
    identity = environment.model_dump(include={"framework", "version", "backend", "arch", "variant"})
    identity["device"] = environment.device.model
    digest = _digest(_canonical_json(identity))
    connection.execute(insert(connection, environments).on_conflict_do_nothing(), {**identity, "digest": digest})
    found: int = connection.execute(select(environments.c.id).filter_by(digest=digest)).scalar_one()
    return found


def _cell_ids(connection: Connection, wanted: list[_CellKey]) -> dict[_CellKey, int]:
    columns = (cells.c.op, cells.c.dtype, cells.c.mode, cells.c.id)
    ids: dict[_CellKey, int] = {}
    for ops in in_chunks(sorted({op for op, _, _ in wanted})):
        ids |= {(o, d, m): i for o, d, m, i in connection.execute(select(*columns).where(cells.c.op.in_(ops)))}
    if new := [{"op": o, "dtype": d, "mode": m} for o, d, m in wanted if (o, d, m) not in ids]:
        ids |= {(o, d, m): i for o, d, m, i in connection.execute(cells.insert().returning(*columns), new)}
    return ids


def _store_results(connection: Connection, entries: list[_Entry]) -> list[Stored]:
    columns = (results.c.digest, results.c.cell_id, results.c.id, results.c.status)
    stored: dict[bytes, Stored] = {}
    for digests in in_chunks([entry.digest for entry in entries]):
        rows = connection.execute(select(*columns).where(results.c.digest.in_(digests)))
        stored |= {digest: Stored(*rest) for digest, *rest in rows}
    if new := [entry for entry in entries if entry.digest not in stored]:
        cell_ids = _cell_ids(connection, [entry.cell for entry in new])
        values = [
            {"digest": e.digest, "cell_id": cell_ids[e.cell], "status": e.result.status, "body": e.body} for e in new
        ]
        rows = connection.execute(results.insert().returning(*columns), values)
        stored |= {digest: Stored(*rest) for digest, *rest in rows}
    return list(stored.values())


def store(connection: Connection, upload: Upload, token_id: int | None, source: str = "upload") -> bool:
    """False means that the very same report was there already."""
    report = upload.report
    claim = insert(connection, runs).on_conflict_do_nothing().returning(runs.c.id)
    environment_id = _environment_id(connection, report.environment)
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
            manifest=b"",
        )
    )
    if run_id is None:
        if connection.scalar(select(runs.c.digest).filter_by(report_id=str(report.id))) != upload.digest:
            raise Conflict(f"Run {report.id} is stored with other content. Give this report an id of its own.")
        return False
    stored = _store_results(connection, upload.entries)
    packed = manifest.pack(each.result_id for each in stored)
    connection.execute(update(runs).filter_by(id=run_id).values(manifest=packed))
    advance_latest(connection, environment_id, run_id, (report.finished_at, str(report.id)), stored)
    connection.execute(update(state).values(revision=state.c.revision + 1))
    return True
