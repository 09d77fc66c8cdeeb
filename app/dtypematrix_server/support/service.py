"""Fetching the measurements that the rules in `dtypematrix.answers` need."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection

from dtypematrix.answers import Answer, answer_from
from dtypematrix.measurements import Measurement
from dtypematrix.names.dtypes import resolve_dtype
from dtypematrix.names.ops import resolve_op
from dtypematrix.names.versions import newest, public_version
from dtypematrix.questions import Question, Scope, Vocabulary
from dtypematrix_server.catalogue.service import Known
from dtypematrix_server.catalogue.timeline import CellKey, Reference, Timeline, fetched, measurements, timelines
from dtypematrix_server.tables import cells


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
    connection: Connection, known: Known, question: Question, device: str | None
) -> dict[CellKey, list[Timeline]]:
    cell = only(frozenset([question.op]), frozenset([question.dtype]), question.scope.mode)
    return timelines(connection, known.series_of(question.scope.framework, device), *cell)


def latest_measurements(connection: Connection, known: Known, question: Question) -> list[Measurement]:
    """The cell's, in every environment of the framework."""
    found = measurements(connection, timelines_of(connection, known, question, None), Timeline.latest)
    return next(iter(found.values()), [])


def ask(connection: Connection, known: Known, question: Question, site: str) -> Answer:
    found = latest_measurements(connection, known, question)
    return answer_from(question, found, known.vocabulary.devices, known.notes, site)


def _candidates(lines: list[Timeline], scope: Scope) -> list[Reference]:
    """The part of `measurements.deciding` that can be done before any result is fetched."""
    matching = [each for line in lines for each in line.latest() if each.origin.is_in(scope)]
    matching = [each for each in matching if each.is_known] or matching
    version = newest(public_version(each.origin.version) for each in matching)
    return [each for each in matching if public_version(each.origin.version) == version]


def candidates_by_cell(
    connection: Connection, known: Known, scope: Scope, conditions: list[ColumnElement[bool]]
) -> dict[CellKey, list[Measurement]]:
    of_cells = timelines(connection, known.series_of(scope.framework, scope.device), *conditions)
    return fetched(connection, {key: found for key, lines in of_cells.items() if (found := _candidates(lines, scope))})
