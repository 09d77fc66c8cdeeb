"""Grouped matrix products, as in a mixture of experts: each group of x has a matrix of y to itself."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from dtypematrix_worker.records.inputs import (
    ALIGNED,
    LONG_AND_ALIGNED,
    REAL_SIZES_ALIGNED,
    eighths,
    factors,
    repeated,
    tensor,
)
from dtypematrix_worker.records.modes import NOT_AUTOCAST, NOT_BACKWARD
from dtypematrix_worker.records.number_formats import FLOAT32, FORMATS, Array, Format
from dtypematrix_worker.records.op import Case, Op, Tensor, always
from dtypematrix_worker.references.bounds import Bounded, masked

# Kernels want each row, and each group of terms, to take a multiple of 16 bytes.
_ROWS = 64
_TERMS = 48
_COLUMNS = 16
_GROUPS = 3


def _ends(*ends: int) -> Tensor:
    return tensor(FORMATS["int32"], ends, constant=True)


def _group_of_each(ends: Array) -> Array:
    return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))


def _by_rows(x: Any, y: Any, ends: Array) -> Any:
    """The product of each row of x with its group's matrix."""
    return (x[:, None] @ y[_group_of_each(ends)])[:, 0]


def _by_rows_gradient(grad: Bounded, x: Bounded, y: Bounded, ends: Array) -> dict[str, Any]:
    is_in_group = _group_of_each(ends) == np.arange(len(ends))[:, None]
    rows_of_each_group = masked(x.swapaxes(0, 1), is_in_group[:, None])
    return {"x": _by_rows(grad, y.swapaxes(1, 2), ends), "y": rows_of_each_group @ grad}


def _by_terms(x: Array, y: Array, ends: Array) -> Array:
    return np.stack([x[:, start:end] @ y[start:end] for start, end in pairwise([0, *ends])])


def _operands(fmt: Format) -> dict[str, Any]:
    x, y, _ = factors(fmt, (_ROWS, _TERMS), (_GROUPS, _TERMS, _COLUMNS))
    return {"x": x, "y": y, "ends": _ends(16, 48, _ROWS)}


def _long_operands(fmt: Format) -> dict[str, Any]:
    y = eighths(fmt, (2, LONG_AND_ALIGNED, _COLUMNS), seed=1).transposed()
    return {"x": eighths(fmt, (ALIGNED, LONG_AND_ALIGNED)), "y": y, "ends": _ends(16, ALIGNED)}


def _cases(fmt: Format) -> Iterator[Case]:
    args = _operands(fmt)
    yield Case("groups of rows", args)
    yield Case("transposed weights", args | {"y": args["y"].transposed()})
    x, y, _ = factors(fmt, (4, 6), (2, 6, 5))
    yield Case("unaligned rows", {"x": x, "y": y, "ends": _ends(1, 4)}, control="groups of rows")
    yield Case("an empty group", args | {"ends": _ends(16, 16, _ROWS)}, edge=True)

    x, y, _ = factors(fmt, (_GROUPS, 16, _TERMS), (_GROUPS, _TERMS, _COLUMNS))
    yield Case(
        "batched",
        {"x": x, "y": y},
        calls={"torch": "torch._grouped_mm(x, y)"},
        reference=lambda x, y: x @ y,
        gradient=lambda grad, x, y: {"x": grad @ y.swapaxes(1, 2), "y": x.swapaxes(1, 2) @ grad},
    )
    x, y, _ = factors(fmt, (16, _TERMS), (_TERMS, _COLUMNS))
    by_terms = {"x": x, "y": y, "ends": _ends(16, _TERMS)}
    yield Case("groups of terms", by_terms, reference=_by_terms, modes=NOT_BACKWARD)
    if fmt.kind == "float" and fmt.bits in (16, 32):
        yield Case(REAL_SIZES_ALIGNED, _long_operands(fmt), edge=True, modes=NOT_BACKWARD, accuracy="working")


def _scaled_cases(fmt: Format) -> Iterator[Case]:
    args = _operands(fmt)
    # Powers of two keep the products exact.
    scales = {
        "x_scale": tensor(FLOAT32, repeated(np.array([2, 1, 4]), (_ROWS,)), constant=True),
        "y_scale": tensor(FLOAT32, repeated(np.array([0.25, 1, 0.5]), (_GROUPS, _COLUMNS)), constant=True),
    }
    yield Case("row-wise scales", args | scales | {"y": args["y"].transposed()})
    if fmt.kind == "float" and fmt.bits == 8:
        ones = {"x_scale": tensor(FLOAT32, np.ones(ALIGNED)), "y_scale": tensor(FLOAT32, np.ones((2, _COLUMNS)))}
        yield Case(REAL_SIZES_ALIGNED, _long_operands(fmt) | ones, edge=True, reference=_unscaled, accuracy="working")


def _unscaled(x: Any, y: Any, ends: Array, x_scale: Any, y_scale: Any) -> Any:
    return _by_rows(x, y, ends)


def _scaled(x: Array, y: Array, ends: Array, x_scale: Array, y_scale: Array) -> Any:
    return _by_rows(x, y, ends).real * x_scale[:, None] * y_scale[_group_of_each(ends)]


OPS = [
    # nn.functional.grouped_mm came later, and only calls this.
    Op(
        "grouped_mm",
        calls={"torch": "torch._grouped_mm(x, y, offs=ends)"},
        cases=_cases,
        reference=_by_rows,
        gradient=_by_rows_gradient,
        controls=("bfloat16",),
        revision=3,
    ),
    Op(
        "scaled_grouped_mm",
        calls={"torch": "torch._scaled_grouped_mm(x, y, x_scale, y_scale, offs=ends, out_dtype=torch.bfloat16)"},
        cases=_scaled_cases,
        reference=_scaled,
        result=always("bfloat16"),
        controls=("float8_e4m3fn", "float8_e4m3fnuz"),
        modes=NOT_AUTOCAST,
        revision=2,
    ),
]
