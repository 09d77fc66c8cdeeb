"""Reading measurements back from transitions.

A run's result for a cell is that of the cell's last transition at or before the run, if the run covers the cell.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from packaging.version import Version
from sqlalchemy import ColumnElement, Connection, select

from dtypematrix.measurements import Measurement, Origin
from dtypematrix.report import Result
from dtypematrix_server.storage.database import is_among
from dtypematrix_server.storage.packing import has_bit
from dtypematrix_server.storage.tables import cells, results, transitions

CellKey = tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class StoredRun:
    id: int
    environment_id: int
    series_id: int
    origin: Origin
    # Bitmaps of the cells for which it has an unknown result, and a known one.
    coverage: tuple[bytes, bytes]


@dataclass(frozen=True, eq=False)
class Series:
    """The standing runs of one framework, device model and variant, in order."""

    id: int
    runs: Sequence[StoredRun]

    @cached_property
    def stamp(self) -> int:
        """It changes when the runs do."""
        return hash(tuple((run.id, run.origin.run) for run in self.runs))

    @cached_property
    def position(self) -> dict[int, int]:
        return {run.id: index for index, run in enumerate(self.runs)}

    @cached_property
    def by_version(self) -> dict[Version, list[StoredRun]]:
        return {version: list(runs) for version, runs in groupby(self.runs, lambda run: run.origin.order[0])}

    @cached_property
    def versions(self) -> list[Version]:
        return list(self.by_version)

    @cached_property
    def by_environment(self) -> list[list[StoredRun]]:
        """Each environment's runs, latest first, without those that a later one of the same cells replaces."""
        found: dict[int, dict[tuple[bytes, bytes], StoredRun]] = defaultdict(dict)
        for run in reversed(self.runs):
            found[run.environment_id].setdefault(run.coverage, run)
        return [list(each.values()) for each in found.values()]


class ResultPointer(NamedTuple):
    """A measurement whose result has not been fetched."""

    origin: Origin
    result_id: int
    is_known: bool


@dataclass(frozen=True)
class Timeline:
    """One cell in one series."""

    cell_id: int
    series: Series
    # For unknown results and for known ones: each transition's position in the series and its result, in order.
    tracks: tuple[list[tuple[int, int]], list[tuple[int, int]]]

    def _in(self, run: StoredRun, is_known: bool) -> ResultPointer | None:
        if not has_bit(run.coverage[is_known], self.cell_id):
            return None
        track = self.tracks[is_known]
        index = bisect_right(track, self.series.position[run.id], key=lambda transition: transition[0])
        return ResultPointer(run.origin, track[index - 1][1], is_known)

    def every_known(self) -> Iterator[ResultPointer]:
        return filter(None, (self._in(run, True) for run in self.series.runs))

    def known_in_and_just_before(self, version: Version) -> list[ResultPointer]:
        """Those of this version, and of the last one before it that has any."""

        def known_in(version: Version) -> list[ResultPointer]:
            return [found for run in self.series.by_version.get(version, ()) if (found := self._in(run, True))]

        earlier = reversed(self.series.versions[: bisect_left(self.series.versions, version)])
        return next(filter(None, map(known_in, earlier)), []) + known_in(version)

    def latest_among(self, runs: Sequence[StoredRun]) -> ResultPointer | None:
        """Of one environment's runs, the latest known result, or else the latest unknown one."""
        for is_known in (True, False):
            for run in runs:
                if found := self._in(run, is_known):
                    return found
        return None

    def latest(self, wanted: Container[str] | None = None) -> Iterator[ResultPointer]:
        """For each environment, or for those that the wanted runs are in."""
        for runs in self.series.by_environment:
            if (wanted is None or runs[0].origin.run in wanted) and (found := self.latest_among(runs)):
                yield found


def timelines(
    connection: Connection, series: Iterable[Series], *conditions: ColumnElement[bool]
) -> dict[CellKey, list[Timeline]]:
    by_id = {each.id: each for each in series}
    query = select(
        *cells.c["op", "dtype", "mode"], *transitions.c["cell_id", "series_id", "run_id", "is_known", "result_id"]
    )
    query = query.join_from(transitions, cells).where(transitions.c.series_id.in_(by_id), *conditions)
    found: dict[CellKey, dict[int, Timeline]] = defaultdict(dict)
    for op, dtype, mode, cell_id, series_id, run_id, is_known, result_id in connection.execute(query).all():
        of_cell = found[op, dtype, mode]
        if series_id not in of_cell:
            of_cell[series_id] = Timeline(cell_id, by_id[series_id], ([], []))
        track = of_cell[series_id].tracks[is_known]
        track.append((by_id[series_id].position[run_id], result_id))
        track.sort()
    return {key: list(each.values()) for key, each in found.items()}


def bodies_of(connection: Connection, result_ids: Iterable[int]) -> dict[int, str]:
    query = select(results.c.id, results.c.body).where(is_among(connection, results.c.id, result_ids))
    return {row[0]: row[1] for row in connection.execute(query).all()}


def fetched(
    connection: Connection, references: dict[CellKey, list[ResultPointer]], kind: type[Result] = Result
) -> dict[CellKey, list[Measurement]]:
    bodies = bodies_of(connection, {each.result_id for of_cell in references.values() for each in of_cell})
    by_id = {result_id: kind.from_stored(body) for result_id, body in bodies.items()}
    return {key: [Measurement(r.origin, by_id[r.result_id]) for r in of_cell] for key, of_cell in references.items()}


def measurements(
    connection: Connection,
    of_cells: dict[CellKey, list[Timeline]],
    choose: Callable[[Timeline], Iterable[ResultPointer]],
) -> dict[CellKey, list[Measurement]]:
    return fetched(connection, {key: [r for each in lines for r in choose(each)] for key, lines in of_cells.items()})
