"""Each environment's latest known results, as flat arrays by cell id, for `quick` to answer from."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select
from sqlalchemy.exc import SQLAlchemyError

from dtypematrix.measurements import Origin
from dtypematrix.statuses import AnswerStatus
from dtypematrix_server.storage.database import Database
from dtypematrix_server.storage.overview import Overview, current_revision
from dtypematrix_server.storage.tables import results, transitions
from dtypematrix_server.storage.timeline import Series

# A status is kept as its position here, so 0 means that nothing is known.
STATUSES: tuple[AnswerStatus, ...] = (
    "unknown",
    "supported",
    "partial",
    "fallback",
    "unsupported",
    "incorrect",
    "crash",
    "varies",
)
# An entry takes 7 bytes. Series beyond this many entries are answered from the database instead.
_MOST_ENTRIES = 40_000_000


@dataclass(frozen=True, eq=False)
class Column:
    """One environment."""

    origins: Sequence[Origin]
    statuses: bytes
    result_ids: memoryview
    # Each cell's run, as its position in `origins`.
    runs: memoryview


def _columns(connection: Connection, series: Series, size: int) -> list[Column]:
    query = select(transitions.c.run_id, transitions.c.cell_id, transitions.c.result_id, results.c.status)
    query = query.join_from(transitions, results).where(transitions.c.series_id == series.id, transitions.c.is_known)
    changes: dict[int, list[tuple[int, int, int]]] = {}
    for run_id, cell_id, result_id, status in connection.execute(query).all():
        changes.setdefault(run_id, []).append((cell_id, result_id, STATUSES.index(status)))

    # As the series goes by: each cell's current result and status, copied into each environment that covers it.
    current = np.zeros((2, size), np.uint32)
    slots = {run.id: (runs, slot) for runs in series.by_environment for slot, run in enumerate(runs)}
    arrays = {
        runs[0].environment_id: tuple(np.zeros(size, t) for t in ("u1", "u4", "u2")) for runs in series.by_environment
    }
    for run in series.runs:
        if run.id in changes:
            table = np.array(changes[run.id]).T
            current[:, table[0]] = table[1:]
        if run.id in slots:
            covered = np.flatnonzero(np.unpackbits(np.frombuffer(run.coverage[True], np.uint8), bitorder="little"))
            statuses, result_ids, runs = arrays[run.environment_id]
            result_ids[covered], statuses[covered], runs[covered] = *current[:, covered], slots[run.id][1]
    return [
        Column([run.origin for run in runs], each[0].tobytes(), each[1].data, each[2].data)
        for runs, each in zip(series.by_environment, arrays.values(), strict=True)
    ]


class Index:
    """Columns are built in the background, and kept for as long as their series has the same runs."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._built: dict[int, tuple[object, list[Column]]] = {}
        self._requested: set[int] = set()
        self._lock = threading.Lock()
        self._builder = ThreadPoolExecutor(1, "index")

    def columns_of(self, known: Overview, series: Series) -> list[Column] | None:
        """None until they are ready."""
        size = (known.last_cell_id // 1024 + 1) * 1024
        stamp = (size, series.stamp)
        built_for, columns = self._built.get(series.id, (None, []))
        if built_for == stamp:
            return columns
        with self._lock:
            others = size * sum(len(each) for id, (_, each) in list(self._built.items()) if id != series.id)
            if series.id not in self._requested and others + size * len(series.by_environment) <= _MOST_ENTRIES:
                self._requested.add(series.id)
                self._builder.submit(self._build, known, series, size, stamp)
        return None

    def _build(self, known: Overview, series: Series, size: int, stamp: object) -> None:
        try:
            with self._database.read() as connection:
                if current_revision(connection) == known.revision:
                    self._built[series.id] = (stamp, _columns(connection, series, size))
        except SQLAlchemyError:
            logging.getLogger("dtypematrix").warning("An index could not be built; it will be tried again.")
        finally:
            self._requested.discard(series.id)

    def wait_until_built(self) -> None:
        self._builder.submit(lambda: None).result()

    def close(self) -> None:
        self._builder.shutdown(cancel_futures=True)
