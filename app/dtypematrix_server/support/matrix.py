"""Many answers at once, in brief."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection

from dtypematrix.measurements import Measurement, agreed, combined_reason, combined_status, deciding, known
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.names.frameworks import Mode
from dtypematrix.names.ops import op_order
from dtypematrix.names.versions import public_version
from dtypematrix.questions import Scope
from dtypematrix.report import CaseResults, Result
from dtypematrix.statuses import MEANINGS, Action, AnswerStatus
from dtypematrix_server.storage.overview import Overview
from dtypematrix_server.storage.timeline import fetched
from dtypematrix_server.support.service import candidates_by_cell, only, resolved

Columns = Literal["dtypes", "devices", "versions"]
# Years of nightlies would not fit side by side.
MAX_VERSIONS = 30


class MatrixCell(BaseModel):
    op: str
    dtype: str
    device: str | None
    version: str | None
    status: AnswerStatus
    supported: bool | None
    action: Action
    reason: str | None
    blocked_by: str | None
    caveats: list[str] = Field(description="Their names. `/support` has the rest.")
    measured_on: list[str]


class Matrix(BaseModel):
    framework: str
    version: str | None
    device: str | None
    mode: Mode
    columns: Columns
    ops: list[str]
    dtypes: list[str]
    items: list[MatrixCell] = Field(description="One for each cell that has been probed.")


def _cell(op: str, dtype: str, scope: Scope, chosen: list[Measurement]) -> MatrixCell:
    status, measured = combined_status(chosen), known(chosen)
    return MatrixCell(
        op=op,
        dtype=dtype,
        version=str(measured[0].version) if measured else scope.version,
        device=scope.device,
        status=status,
        supported=MEANINGS[status].supported,
        action=MEANINGS[status].action,
        reason=combined_reason(chosen),
        blocked_by=agreed(each.result.blocked_by for each in chosen),
        caveats=list(dict.fromkeys(caveat.name for each in chosen for caveat in each.result.caveats)),
        measured_on=sorted({each.origin.device.model for each in measured}),
    )


class _Headline(Result):
    """A result without its cases, which are most of the work of reading one."""

    cases: CaseResults = Field(default_factory=list, validation_alias="")


def scopes_along(columns: Columns, overview: Overview, scope: Scope) -> list[Scope]:
    if columns == "dtypes":
        return [scope]
    widened = replace(scope, version=None) if columns == "versions" else scope
    origins = [run.origin for series in overview.series for run in series.runs if run.origin.is_in(widened)]
    if columns == "devices":
        return [replace(scope, device=model) for model in sorted({each.device.model for each in origins})]
    versions = sorted({public_version(each.version) for each in origins})[-MAX_VERSIONS:]
    return [replace(scope, version=str(version)) for version in versions]


def _matrix(
    connection: Connection, overview: Overview, scope: Scope, conditions: list[ColumnElement[bool]], columns: Columns
) -> Matrix:
    items = []
    for each in scopes_along(columns, overview, scope):
        found = fetched(connection, candidates_by_cell(connection, overview, each, conditions), _Headline)
        items += [_cell(op, dtype, each, deciding(candidates, each)) for (op, dtype, _), candidates in found.items()]
    items.sort(key=lambda item: (op_order(item.op), dtype_order(item.dtype)))
    return Matrix(
        **vars(scope),
        columns=columns,
        ops=list(dict.fromkeys(item.op for item in items)),
        dtypes=sorted({item.dtype for item in items}, key=dtype_order),
        items=items,
    )


def build_matrix(
    connection: Connection,
    overview: Overview,
    scope: Scope,
    ops: Sequence[str],
    dtypes: Sequence[str],
    columns: Columns,
) -> Matrix:
    names = resolved(overview.vocabulary, ops, dtypes)
    conditions = only(*names, scope.mode)
    return overview.remember((scope, names, columns), lambda: _matrix(connection, overview, scope, conditions, columns))


def narrowed(matrix: Matrix, name: str, status: str) -> Matrix:
    """The cells of ops whose name holds the text, and that have the status or, for `caveat`, a caveat."""
    name = name.strip().lower()
    items = [
        item
        for item in matrix.items
        if name in item.op and (status in ("", item.status) or (status == "caveat" and item.caveats))
    ]
    return matrix.model_copy(update={"items": items, "ops": list(dict.fromkeys(item.op for item in items))})


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = "; ".join(value) if isinstance(value, list) else str(value or "")
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def as_csv(matrix: Matrix) -> str:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["framework", "mode", *MatrixCell.model_fields])
    for item in matrix.items:
        writer.writerow(map(_as_text, [matrix.framework, matrix.mode, *vars(item).values()]))
    return file.getvalue()
