"""Many answers at once, in brief."""

import csv
import io
from collections.abc import Sequence

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from dtypematrix.answers import answer_from
from dtypematrix.names.dtypes import dtype_order, resolve_dtype
from dtypematrix.names.frameworks import Mode
from dtypematrix.names.ops import op_order, resolve_op
from dtypematrix.questions import Question, Scope
from dtypematrix.statuses import Action, AnswerStatus
from dtypematrix_server.catalogue.service import Known
from dtypematrix_server.support.service import measurements_by_cell
from dtypematrix_server.tables import cells, latest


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


def build_matrix(
    connection: Connection, known: Known, scope: Scope, ops: Sequence[str] = (), dtypes: Sequence[str] = ()
) -> Matrix:
    in_scope = [each.id for each in known.environments.values() if each.is_in(scope)]
    conditions = [latest.c.environment_id.in_(in_scope), cells.c.mode == scope.mode]
    if wanted := {resolve_op(op, known.vocabulary.ops) for op in ops if op.strip()}:
        conditions.append(cells.c.op.in_(wanted))
    if wanted := {resolve_dtype(dtype, known.vocabulary.dtypes) for dtype in dtypes if dtype.strip()}:
        conditions.append(cells.c.dtype.in_(wanted))
    items = []
    for (op, dtype), measurements in measurements_by_cell(connection, known, *conditions).items():
        answer = answer_from(Question(op, dtype, scope), measurements)
        items.append(MatrixCell.model_validate(vars(answer) | {"caveats": [c.name for c in answer.caveats]}))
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
