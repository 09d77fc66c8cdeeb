"""Many answers at once, in brief."""

import csv
import io
from collections.abc import Sequence

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection

from dtypematrix.measurements import Measurement, agreed, combined_reason, combined_status, deciding
from dtypematrix.measurements import known as known_ones
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.names.frameworks import Mode
from dtypematrix.names.ops import op_order
from dtypematrix.questions import Scope
from dtypematrix.statuses import MEANINGS, Action, AnswerStatus
from dtypematrix_server.catalogue.service import Known
from dtypematrix_server.support.service import candidates_by_cell, only, resolved


class MatrixCell(BaseModel):
    op: str
    dtype: str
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
    ops: list[str]
    dtypes: list[str]
    items: list[MatrixCell] = Field(description="One for each cell that has been probed.")


def _cell(op: str, dtype: str, chosen: list[Measurement]) -> MatrixCell:
    status, measured = combined_status(chosen), known_ones(chosen)
    return MatrixCell(
        op=op,
        dtype=dtype,
        version=str(measured[0].version) if measured else None,
        status=status,
        supported=MEANINGS[status].supported,
        action=MEANINGS[status].action,
        reason=combined_reason(chosen),
        blocked_by=agreed(each.result.blocked_by for each in chosen),
        caveats=list(dict.fromkeys(caveat.name for each in chosen for caveat in each.result.caveats)),
        measured_on=sorted({each.origin.device.model for each in measured}),
    )


def build_matrix(
    connection: Connection, known: Known, scope: Scope, ops: Sequence[str] = (), dtypes: Sequence[str] = ()
) -> Matrix:
    names = resolved(known.vocabulary, ops, dtypes)
    return known.remember((scope, names), lambda: _matrix(connection, known, scope, only(*names, scope.mode)))


def _matrix(connection: Connection, known: Known, scope: Scope, conditions: list[ColumnElement[bool]]) -> Matrix:
    found = candidates_by_cell(connection, known, scope, conditions)
    items = [_cell(op, dtype, deciding(each, scope)) for (op, dtype, _), each in found.items()]
    items.sort(key=lambda item: (op_order(item.op), dtype_order(item.dtype)))
    return Matrix(
        **vars(scope),
        ops=list(dict.fromkeys(item.op for item in items)),
        dtypes=sorted({item.dtype for item in items}, key=dtype_order),
        items=items,
    )


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = "; ".join(value) if isinstance(value, list) else str(value or "")
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def as_csv(matrix: Matrix) -> str:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["framework", "device", "mode", *MatrixCell.model_fields])
    for item in matrix.items:
        writer.writerow(map(_as_text, [matrix.framework, matrix.device, matrix.mode, *vars(item).values()]))
    return file.getvalue()
