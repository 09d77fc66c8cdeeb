"""Fetching the measurements that the rules in `dtypematrix.answers` need."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection

from dtypematrix.answers import Answer, answer_from
from dtypematrix.measurements import Measurement
from dtypematrix.names.dtypes import resolve_dtype
from dtypematrix.names.ops import resolve_op
from dtypematrix.names.versions import preference, public_version
from dtypematrix.questions import Question, Scope, Vocabulary
from dtypematrix_server.storage.overview import Overview
from dtypematrix_server.storage.tables import cells
from dtypematrix_server.storage.timeline import CellKey, ResultPointer, Timeline, measurements, timelines


def resolved(
    vocabulary: Vocabulary, ops: Sequence[str], dtypes: Sequence[str]
) -> tuple[frozenset[str], frozenset[str]]:
    return (
        frozenset(resolve_op(op, vocabulary.ops) for op in ops if op.strip()),
        frozenset(resolve_dtype(dtype, vocabulary.dtypes) for dtype in dtypes if dtype.strip()),
    )


def only(ops: frozenset[str], dtypes: frozenset[str], *modes: str | None) -> list[ColumnElement[bool]]:
    """Conditions on the cells. An empty set, or no mode, stands for all."""
    wanted = {cells.c.op: ops, cells.c.dtype: dtypes, cells.c.mode: set(filter(None, modes))}
    return [column.in_(names) for column, names in wanted.items() if names]


def timelines_of(
    connection: Connection, overview: Overview, question: Question, device: str | None
) -> dict[CellKey, list[Timeline]]:
    cell = only(frozenset([question.op]), frozenset([question.dtype]), question.scope.mode)
    return timelines(connection, overview.series_of(question.scope.framework, device), *cell)


def latest_measurements(connection: Connection, overview: Overview, question: Question) -> list[Measurement]:
    """The cell's, in every environment of the framework."""
    found = measurements(connection, timelines_of(connection, overview, question, None), Timeline.latest)
    return next(iter(found.values()), [])


def ask(connection: Connection, overview: Overview, question: Question, site: str) -> Answer:
    found = latest_measurements(connection, overview, question)
    return answer_from(question, found, overview.vocabulary.devices, overview.notes, site)


def candidates_by_cell(
    connection: Connection, overview: Overview, scope: Scope, conditions: list[ColumnElement[bool]]
) -> dict[CellKey, list[ResultPointer]]:
    return candidates_among(
        timelines(connection, overview.series_of(scope.framework, scope.device), *conditions), overview, scope
    )


def candidates_among(
    of_cells: dict[CellKey, list[Timeline]], overview: Overview, scope: Scope
) -> dict[CellKey, list[ResultPointer]]:
    """The part of `measurements.deciding` that can be done before any result is fetched."""
    by_version = defaultdict(list)
    for each in overview.series_of(scope.framework, scope.device):
        for runs in each.by_environment:
            if runs[0].origin.is_in(scope):
                by_version[public_version(runs[0].origin.version)].append((each.id, runs))
    preferred_first = [by_version[version] for version in sorted(by_version, key=preference, reverse=True)]

    def candidates(lines: dict[int, Timeline]) -> list[ResultPointer]:
        unknown: list[ResultPointer] = []
        for environments in preferred_first:
            found = [each for id, runs in environments if id in lines and (each := lines[id].latest_among(runs))]
            if any(each.is_known for each in found):
                return found
            unknown = unknown or found
        return unknown

    chosen = ((key, candidates({each.series.id: each for each in lines})) for key, lines in of_cells.items())
    return {key: found for key, found in chosen if found}
