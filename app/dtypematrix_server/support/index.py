"""Every cell's known results in a series, held in memory for `quick` to answer from."""

import logging
import threading
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from cachetools import FIFOCache
from sqlalchemy import Connection, select
from sqlalchemy.exc import SQLAlchemyError

from dtypematrix.statuses import Status
from dtypematrix_server.storage.overview import OverviewCache
from dtypematrix_server.storage.packing import set_bits
from dtypematrix_server.storage.tables import results, transitions
from dtypematrix_server.storage.timeline import Series, StoredRun, first_with_known_result

# A cell takes about 20 bytes in each series, so this is 280 MB.
_MOST_CELLS = 14_000_000


@dataclass(frozen=True, eq=False)
class Pattern:
    """A history of statuses. Cells share one if the same runs cover them, and gave them the same statuses."""

    example_cell_id: int
    # For each transition, its run's position in the series and its status.
    positions: tuple[int, ...]
    statuses: tuple[Status, ...]


def _coverage_by_cell(series: Series) -> dict[int, list[int]]:
    """Number the runs' distinct bitmaps, and return the numbers of those that hold each cell."""
    found = defaultdict(list)
    for number, bitmap in enumerate({run.known_cells for run in series.runs}):
        for cell_id in set_bits(bitmap):
            found[cell_id].append(number)
    return found


def _transitions_by_cell(connection: Connection, series: Series) -> dict[int, list[tuple[int, Status, int]]]:
    query = select(transitions.c.cell_id, transitions.c.run_id, results.c.status, transitions.c.result_id)
    query = query.join_from(transitions, results).where(transitions.c.series_id == series.id, transitions.c.is_known)
    found = defaultdict(list)
    for cell_id, run_id, status, result_id in connection.execute(query).all():
        found[cell_id].append((series.position[run_id], status, result_id))
    return found


class SeriesIndex:
    def __init__(self, connection: Connection, series: Series) -> None:
        coverage = _coverage_by_cell(series)
        transitions_by_cell = _transitions_by_cell(connection, series)
        self.series = series
        self.size = max(transitions_by_cell, default=0) + 1
        self._patterns: list[Pattern | None] = [None] * self.size
        # The results of all transitions, cell after cell, and where each cell's begin.
        self._result_ids = array("Q")
        self._starts = array("I", [0]) * self.size

        distinct: dict[object, Pattern] = {}
        for cell_id, of_cell in transitions_by_cell.items():
            positions, statuses, result_ids = zip(*sorted(of_cell), strict=True)
            key = (tuple(coverage[cell_id]), positions, statuses)
            if key not in distinct:
                distinct[key] = Pattern(cell_id, positions, statuses)
            self._patterns[cell_id] = distinct[key]
            self._starts[cell_id] = len(self._result_ids)
            self._result_ids.extend(result_ids)

    def pattern_of(self, cell_id: int) -> Pattern | None:
        """None if the series has no known result for the cell."""
        return self._patterns[cell_id] if cell_id < self.size else None

    def latest_runs(self, pattern: Pattern) -> Iterator[tuple[StoredRun, int]]:
        """Yield each environment's latest run with a known result, and the number of the transition that gave it."""
        for runs in self.series.by_environment:
            if run := first_with_known_result(runs, pattern.example_cell_id):
                yield run, bisect_right(pattern.positions, self.series.position[run.id]) - 1

    def result_id(self, cell_id: int, transition: int) -> int:
        return self._result_ids[self._starts[cell_id] + transition]


class Index:
    """A series' index is built in the background, and serves for as long as overviews hold that very series."""

    def __init__(self, overviews: OverviewCache) -> None:
        self._overviews = overviews
        self._built = FIFOCache[int, SeriesIndex](_MOST_CELLS, getsizeof=lambda index: index.size)
        self._requested: set[Series] = set()
        self._lock = threading.Lock()
        self._builder = ThreadPoolExecutor(1, "index")

    def of(self, wanted: Sequence[Series]) -> list[SeriesIndex] | None:
        """Return the index of each series, or None until all are built."""
        found = []
        with self._lock:
            for series in wanted:
                index = self._built.get(series.id)
                if index is not None and index.series is series:
                    found.append(index)
                elif series not in self._requested:
                    self._requested.add(series)
                    self._builder.submit(self._build, series)
        return found if len(found) == len(wanted) else None

    def _build(self, series: Series) -> None:
        try:
            with self._overviews.read() as (connection, overview):
                if series in overview.series:
                    index = SeriesIndex(connection, series)
                    with self._lock:
                        self._built[series.id] = index
        except SQLAlchemyError:
            logging.getLogger("dtypematrix").warning("An index could not be built; it will be tried again.")
        finally:
            with self._lock:
                self._requested.discard(series)

    def wait_until_built(self) -> None:
        self._builder.submit(lambda: None).result()

    def close(self) -> None:
        self._builder.shutdown(cancel_futures=True)
