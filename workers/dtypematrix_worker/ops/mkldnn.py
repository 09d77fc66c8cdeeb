"""Conversions to and from torch's mkldnn and sparse layouts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dtypematrix_worker.ops.cast import conversion_gradient, converted
from dtypematrix_worker.ops.layout import awkward
from dtypematrix_worker.records.elementwise_cases import MATRIX
from dtypematrix_worker.records.inputs import moderate, tensor
from dtypematrix_worker.records.modes import NOT_BACKWARD, ONLY_BACKWARD
from dtypematrix_worker.records.number_formats import FLOAT32, FORMATS, Array, Format
from dtypematrix_worker.records.op import Case, Op, Tensor, always

_ROWS, _COLUMNS = MATRIX
# Each row stores all of its columns but the first. Index arithmetic alone builds these, so they need no
# kernel in the dtype.
_COLUMN_INDICES = f"torch.arange(1, {_COLUMNS + 1}, device=device).repeat({_ROWS})"
_ROW_STARTS = f"torch.arange({_ROWS + 1}, device=device) * {_COLUMNS}"
_ROW_INDICES = f"torch.arange({_ROWS}, device=device).repeat_interleave({_COLUMNS})"
_SIZE = (_ROWS, _COLUMNS + 1)
_SPARSE = {
    "COO": f"x = torch.sparse_coo_tensor(torch.stack([{_ROW_INDICES}, {_COLUMN_INDICES}]), x.view(-1), {_SIZE})",
    "CSR": f"x = torch.sparse_csr_tensor({_ROW_STARTS}, {_COLUMN_INDICES}, x.view(-1), {_SIZE})",
}


def _unchanged_or_converted(x: Array, dtype: Format | None = None) -> Array:
    return x if dtype is None else converted(x, dtype)


def _with_a_zero_column(x: Array, dtype: Format | None = None) -> Array:
    return np.pad(_unchanged_or_converted(x, dtype), [(0, 0), (1, 0)])


def _dtype_argument_cases(fmt: Format, method: str) -> Iterator[Case]:
    x = moderate(fmt, MATRIX)

    def case(name: str, given: Tensor, dtype: Format, may_refuse: bool) -> Case:
        calls = {"torch": f"x.{method}(dtype)"}
        args = {"x": given, "dtype": dtype}
        return Case(name, args, calls=calls, result=always(dtype.name), may_refuse=may_refuse)

    yield case("dtype argument, unchanged", x, fmt, False)
    # mkldnn converts between floats only, and whether it has a second float depends on the CPU.
    other = FORMATS["bfloat16"] if fmt is FLOAT32 else FLOAT32
    yield case("dtype argument, to another", x, other, fmt.is_integral or fmt is FLOAT32)
    if fmt is not FLOAT32:
        from_float32 = case("dtype argument, from float32", tensor(FLOAT32, x.values.real), fmt, True)
        yield replace(from_float32, modes=NOT_BACKWARD) if fmt.is_integral else from_float32


def _to_mkldnn_cases(fmt: Format) -> Iterator[Case]:
    x = moderate(fmt, MATRIX)
    yield Case("matrix", {"x": x}, modes=NOT_BACKWARD)
    yield Case("transposed", {"x": x.transposed()}, modes=NOT_BACKWARD)
    yield Case("special values", {"x": awkward(fmt)}, edge=True, modes=NOT_BACKWARD)
    yield from (replace(case, modes=NOT_BACKWARD) for case in _dtype_argument_cases(fmt, "to_mkldnn"))
    # The gradient that it is given has to be an mkldnn tensor too, and to_dense makes one.
    yield Case("matrix", {"x": x}, calls={"torch": "x.to_mkldnn().to_dense()"}, modes=ONLY_BACKWARD)


def _to_dense_cases(fmt: Format) -> Iterator[Case]:
    x = moderate(fmt, MATRIX)
    in_mkldnn = "x = x.to_mkldnn()"
    yield Case("mkldnn", {"x": x}, prepare=in_mkldnn)
    yield Case("mkldnn, special values", {"x": awkward(fmt)}, prepare=in_mkldnn, edge=True, modes=NOT_BACKWARD)
    for case in _dtype_argument_cases(fmt, "to_dense"):
        yield replace(case, name=f"mkldnn, {case.name}", prepare=in_mkldnn)
    # With nothing but stored values, no rule for the gradient of the others comes into it.
    yield Case("sparse COO", {"x": x}, prepare="x = x.to_sparse()", modes=ONLY_BACKWARD)
    for layout, prepare in _SPARSE.items():
        sparse = Case(f"sparse {layout}", {"x": x}, prepare=prepare, reference=_with_a_zero_column, modes=NOT_BACKWARD)
        yield sparse
        other = FORMATS["float64"] if fmt is FLOAT32 else FLOAT32
        yield replace(
            sparse,
            name=f"sparse {layout}, dtype argument",
            args={"x": x, "dtype": other},
            calls={"torch": "x.to_dense(dtype)"},
            result=always(other.name),
            may_refuse=True,
        )


OPS = [
    Op(
        "to_mkldnn",
        calls={"torch": "x.to_mkldnn()"},
        cases=_to_mkldnn_cases,
        reference=_unchanged_or_converted,
        gradient=conversion_gradient,
    ),
    Op(
        "to_dense",
        calls={"torch": "x.to_dense()"},
        cases=_to_dense_cases,
        reference=_unchanged_or_converted,
        gradient=conversion_gradient,
    ),
]
