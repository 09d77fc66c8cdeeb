"""What is small enough to keep in memory: names, notes and the runs' headers. A revision says when it is stale."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar, cast

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select, update

from dtypematrix.measurements import Origin
from dtypematrix.names.devices import Device, DeviceNames
from dtypematrix.names.frameworks import Backend
from dtypematrix.notes import Note
from dtypematrix.questions import Vocabulary
from dtypematrix_server.storage.database import Database
from dtypematrix_server.storage.packing import unpack_bits
from dtypematrix_server.storage.tables import cells, environments, notes, runs, state
from dtypematrix_server.storage.timeline import CellKey, Series, StoredRun

_Value = TypeVar("_Value")
# Whole matrices, diffs and lists of changes, each of which can hold tens of thousands of cells.
_MOST_REMEMBERED = 12


class KnownEnvironment(BaseModel):
    id: int
    framework: str
    version: str = Field(description="As the framework reported it.")
    backend: Backend
    device: str
    arch: str
    variant: dict[str, str]
    device_names: list[str] = Field(description="As the framework reported them.")
    runs: int
    last_measured_at: datetime


@dataclass(frozen=True)
class Overview:
    revision: int
    generation: int
    cell_ids: dict[CellKey, int]
    last_cell_id: int
    # Every run, retracted or not.
    runs: dict[int, StoredRun]
    series: list[Series]
    environments: list[KnownEnvironment]
    vocabulary: Vocabulary
    notes: list[Note]
    _remembered: dict[Hashable, Any] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def series_of(self, framework: str | None, device: str | None = None) -> list[Series]:
        origins = ((each, each.runs[0].origin) for each in self.series)
        return [each for each, origin in origins if framework in (None, origin.framework) and origin.is_on(device)]

    def remember(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """A costly value, worked out once for this revision."""
        value = self._remembered.get(key, self)
        if value is self:
            value = compute()
        with self._lock:
            self._remembered.pop(key, None)
            self._remembered[key] = value
            if len(self._remembered) > _MOST_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
        return cast(_Value, value)


def current_revision(connection: Connection) -> int:
    revision: int = connection.execute(select(state.c.revision)).scalar_one()
    return revision


def raise_revision(connection: Connection) -> None:
    connection.execute(update(state).values(revision=state.c.revision + 1))


def _runs_after(connection: Connection, last_id: int) -> dict[int, StoredRun]:
    query = select(
        *(column for column in runs.c if column.name != "manifest"),
        *environments.c["series_id", "framework", "version", "backend", "device", "arch", "variant"],
    )
    found = {}
    for row in connection.execute(query.join_from(runs, environments).where(runs.c.id > last_id)):
        where = (row.framework, row.version, Device(row.device, row.backend, row.arch), row.device_name, row.variant)
        origin = Origin(row.report_id, row.finished_at, row.source, *where, row.details.get("driver"))
        coverage = (unpack_bits(row.unknown_cells), unpack_bits(row.known_cells))
        found[row.id] = StoredRun(row.id, row.environment_id, row.series_id, origin, coverage)
    return found


def _environment(environment_id: int, origins: list[Origin]) -> KnownEnvironment:
    last = origins[-1]
    return KnownEnvironment(
        id=environment_id,
        framework=last.framework,
        version=last.version,
        backend=last.device.backend,
        device=last.device.model,
        arch=last.device.arch,
        variant=dict(last.variant),
        device_names=sorted({each.device_name for each in origins}),
        runs=len(origins),
        last_measured_at=last.finished_at,
    )


def _load(connection: Connection, earlier: Overview | None) -> Overview:
    revision, generation = connection.execute(select(state.c.revision, state.c.generation)).one()
    every, cell_ids = (earlier.runs, earlier.cell_ids) if earlier and earlier.generation == generation else ({}, {})
    # Writers take turns, so rows become visible in the order of their ids.
    every = every | _runs_after(connection, max(every, default=0))
    new_cells = select(*cells.c["op", "dtype", "mode", "id"]).where(cells.c.id > max(cell_ids.values(), default=0))
    cell_ids = cell_ids | {(op, dtype, mode): id for op, dtype, mode, id in connection.execute(new_cells).all()}
    retracted = set(connection.scalars(select(runs.c.id).where(runs.c.retracted_at.is_not(None))))
    by_series, by_environment = defaultdict(list), defaultdict(list)
    for run in sorted((run for run in every.values() if run.id not in retracted), key=lambda run: run.origin.order):
        by_series[run.series_id].append(run)
        by_environment[run.environment_id].append(run.origin)
    origins = [run.origin for run in every.values()]
    vocabulary = Vocabulary(
        ops=frozenset({op for op, _, _ in cell_ids}),
        dtypes=frozenset({dtype for _, dtype, _ in cell_ids}),
        frameworks=frozenset(each.framework for each in origins),
        devices=DeviceNames(sorted({(each.device, each.device_name) for each in origins})),
    )
    standing_notes = select(notes).where(notes.c.removed_at.is_(None)).order_by(notes.c.created_at, notes.c.id)
    return Overview(
        revision,
        generation,
        cell_ids,
        max(cell_ids.values(), default=0),
        every,
        [Series(*each) for each in by_series.items()],
        [_environment(*each) for each in sorted(by_environment.items())],
        vocabulary,
        [Note(id=row.id, source=row.source, **row.content) for row in connection.execute(standing_notes)],
    )


class OverviewCache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: Overview | None = None

    @contextmanager
    def read(self) -> Iterator[tuple[Connection, Overview]]:
        with self._database.read() as connection:
            yield connection, self.as_seen_by(connection)

    def as_seen_by(self, connection: Connection) -> Overview:
        overview, revision = self._known, current_revision(connection)
        if overview is None or overview.revision < revision:
            overview = self._known = _load(connection, overview)
        elif overview.revision > revision:
            overview = _load(connection, None)  # This transaction began before the last change.
        return overview
