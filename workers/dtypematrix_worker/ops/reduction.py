"""Reductions, scans and sorting."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from dtypematrix_worker.ops.calls import named
from dtypematrix_worker.records.inputs import (
    EXTREMES,
    LENGTH,
    NON_FINITE,
    SIGNED_ZEROS,
    SUBNORMALS,
    Shape,
    filled,
    long_addend,
    moderate,
    random_state,
    scalar,
    signs,
    special_values,
    summable,
    tensor,
)
from dtypematrix_worker.records.modes import NOT_BACKWARD
from dtypematrix_worker.records.number_formats import FLOAT32, FLOAT64, Array, Format
from dtypematrix_worker.records.op import Calls, Case, Op, Tensor, always, floating_dtype, summed_dtype
from dtypematrix_worker.references.bounds import Axis, Bounded, masked

_BLOCK = (3, 5, 67)
_AXES = {"first axis": 0, "middle axis": 1, "last axis": 2}
# Which loop a kernel takes, and so where it keeps its total, depends on the axes and the layout.
# Each has a shape, the order of its axes in memory, and the axes to add up.
_SEVERAL_AXES: dict[str, tuple[Shape, tuple[int, ...] | None, tuple[int, ...]]] = {
    "long over permuted axes": ((10, 13, 3, 3), (0, 1, 3, 2), (0, 1, 2)),
    "long over separate axes": ((70, 3, 70), None, (0, 2)),
}

Values = Callable[[Format, Shape, int], Tensor]


@dataclass(frozen=True)
class _along_each_axis:
    values: Values
    # How to call it over the whole tensor, if it can be.
    whole: Calls | None = None
    # The kinds of special value whose result does not depend on the order of the work.
    specials: Collection[str] = (SIGNED_ZEROS, SUBNORMALS, NON_FINITE)

    def __call__(self, fmt: Format) -> Iterator[Case]:
        vector = self.values(fmt, (LENGTH,), 0)
        yield Case("vector", {"x": vector, "dim": 0})
        for name, axis in _AXES.items():
            yield Case(name, {"x": self.values(fmt, _BLOCK, axis), "dim": axis})
        yield Case("transposed", {"x": self.values(fmt, _BLOCK, 2).transposed(), "dim": 2})
        if self.whole:
            yield Case("whole tensor", {"x": vector}, calls=self.whole)
            yield Case("0-dim", {"x": moderate(fmt, ())}, calls=self.whole, edge=True, modes=NOT_BACKWARD)
        yield Case("empty", {"x": moderate(fmt, (0, 3)), "dim": 1}, edge=True, modes=NOT_BACKWARD)
        if fmt.kind in ("float", "int"):
            for kind, values in special_values(fmt).items():
                if kind in self.specials:
                    rows = {"x": _planted(fmt, values), "dim": 1}
                    yield Case(kind, rows, edge=True, rowwise=True, modes=NOT_BACKWARD)


def _planted(fmt: Format, values: list[float]) -> Tensor:
    """Rows with one special value among ones, in the vector body or in the tail, and rows of it alone."""
    is_tiny = not fmt.is_integral and max(map(abs, values)) < fmt.smallest_normal
    rows = np.full((len(values), 3, 65), 0 if is_tiny else 1, fmt.wide)
    specials = np.array(values, fmt.wide)
    rows[:, 0, 1] = specials
    rows[:, 1, -1] = specials
    rows[:, 2] = rows[:, 0] if is_tiny else specials[:, None]
    return Tensor(rows.reshape(-1, 65), fmt)


def _sums_over_several_axes(fmt: Format) -> Iterator[Case]:
    for name, (shape, order, dim) in _SEVERAL_AXES.items():
        addend = long_addend(fmt, math.prod(shape[axis] for axis in dim))
        if addend and fmt.kind != "bool":
            x = replace(filled(fmt, shape, addend), order=order)
            yield Case(name, {"x": x, "dim": dim}, edge=True, accuracy="stepwise")


def _dtype_argument(fmt: Format, name: str, values: Values) -> Case:
    wider = FLOAT64 if fmt is FLOAT32 else FLOAT32
    calls = named("x, dim, dtype=dtype", name, paddle=None)
    args = {"x": values(fmt, (LENGTH,), 0), "dim": 0, "dtype": wider}
    modes = () if fmt.kind == "complex" else NOT_BACKWARD
    return Case(
        "dtype argument",
        args,
        edge=True,
        calls=calls,
        result=always(wider.name),
        accuracy="stepwise",
        modes=modes,
    )


def _own_dtype_argument(fmt: Format, name: str, values: Values) -> Iterator[Case]:
    """Without the argument an integer is widened first, and so never meets a kernel of its own."""

    def reference(x: Array, dim: int, dtype: Format) -> Any:
        result = getattr(x, name)(dim)
        return result != 0 if fmt.kind == "bool" else result

    if fmt.is_integral:
        yield Case(
            "its own dtype as an argument",
            {"x": values(fmt, (LENGTH,), 0), "dim": 0, "dtype": fmt},
            calls=named("x, dim, dtype=dtype", name, paddle=None),
            reference=reference,
            result=always(fmt.name),
            modes=NOT_BACKWARD,
        )


def _separate_axes(fmt: Format) -> Case:
    """torch adds these up in a wider buffer, which a dtype may have though it has no kernel of its own."""
    lines = summable(fmt, (5, 6), 1).values
    x = tensor(fmt, lines.reshape(5, 3, 2).swapaxes(0, 1))
    return Case("two separate axes", {"x": x, "dim": (0, 2)}, accuracy="stepwise")


def _spread(grad: Bounded, x: Bounded, dim: Axis) -> Bounded:
    """Give each element the gradient of the result that it went into."""
    if dim is not None:
        grad = grad.moved(partial(np.expand_dims, axis=dim))
    return grad.moved(partial(np.broadcast_to, shape=x.shape))


def _sum_cases(fmt: Format) -> Iterator[Case]:
    for case in _along_each_axis(summable, named("x", "sum"))(fmt):
        yield replace(case, accuracy="stepwise") if case.edge else case
    yield _separate_axes(fmt)
    yield from _own_dtype_argument(fmt, "sum", summable)
    yield from _sums_over_several_axes(fmt)
    yield _dtype_argument(fmt, "sum", summable)


def _mean_cases(fmt: Format) -> Iterator[Case]:
    yield from _along_each_axis(summable, named("x", "mean"))(fmt)
    yield from _sums_over_several_axes(fmt)
    yield _dtype_argument(fmt, "mean", summable)


def _mean_gradient(grad: Bounded, x: Bounded, dim: Axis = None) -> dict[str, Any]:
    terms = x.value.size / grad.value.size
    return {"x": _spread(grad, x, dim) * (1 / terms)}


def _cumsum_cases(fmt: Format) -> Iterator[Case]:
    for case in _along_each_axis(summable)(fmt):
        yield replace(case, accuracy="stepwise") if case.edge else case
    yield from _own_dtype_argument(fmt, "cumsum", summable)
    yield _dtype_argument(fmt, "cumsum", summable)


def _cumsum(x: Any, dim: int, dtype: Format | None = None) -> Any:
    if not x.ndim:
        raise ValueError("Frameworks differ on the shape of a 0-dim tensor's cumulative sum.")
    return x.cumsum(dim)


def _cumsum_gradient(grad: Bounded, x: Bounded, dim: int) -> dict[str, Bounded]:
    flip = partial(np.flip, axis=dim)
    return {"x": grad.moved(flip).cumsum(dim).moved(flip)}


def _along_lines(shape: Shape, axis: int) -> Shape:
    return (*(size for index, size in enumerate(shape) if index != axis), shape[axis])


@cache
def _multipliable(fmt: Format, shape: Shape, axis: int) -> Tensor:
    """Signs, and at the ends of each line two factors whose partial products are exact."""
    if fmt.kind == "bool":
        return tensor(fmt, np.arange(math.prod(shape)).reshape(shape) != LENGTH + 1)
    lines = signs(fmt, random_state(0), _along_lines(shape, axis)).astype(fmt.wide)
    lines[..., 0] *= 2
    lines[..., -1] *= 3 if fmt.is_integral else scalar(fmt.part)
    if fmt.kind == "complex":
        lines[..., 1] *= 1j
    return tensor(fmt, np.moveaxis(lines, -1, axis))


def _prod_cases(fmt: Format) -> Iterator[Case]:
    yield from _along_each_axis(_multipliable, named("x", "prod"))(fmt)
    yield from _own_dtype_argument(fmt, "prod", _multipliable)
    if fmt.has_zero:
        zeros = tensor(fmt, [[2, 0, 1, 2], [0, 2, 0, 1]])
        yield Case("zeros among the factors", {"x": zeros, "dim": 1}, edge=True, rowwise=True)


def _prod_gradient(grad: Bounded, x: Bounded, dim: int | None = None) -> dict[str, Any]:
    is_zero = x.value == 0
    nonzero = np.where(is_zero, 1, x.value)
    another_is_zero = is_zero.sum(dim, keepdims=True) > is_zero
    others = np.where(another_is_zero, 0, nonzero.prod(dim, keepdims=True) / nonzero)
    # Frameworks multiply by the whole product and divide again, or by the products on either side.
    return {"x": _spread(grad, x, dim) * (others * nonzero) / nonzero}


def _beyond(values: Array, fmt: Format, largest: bool) -> float:
    """A value of the format that is larger, or smaller, than all of these."""
    if fmt.kind == "bool":
        return float(largest)
    if largest and fmt.is_integral:
        return float(values.max() + 1)
    if largest:
        return float(2 * np.abs(values).max())
    if fmt.signed:
        return float(-2 * np.abs(values).max())
    return 0 if fmt.has_zero else 0.25


@cache
def _with_one_peak(fmt: Format, shape: Shape, axis: int, largest: bool) -> Tensor:
    """Each line has a single largest (or smallest) value, and the first line has it in its last place."""
    lines = moderate(fmt, _along_lines(shape, axis)).values.copy()
    if fmt.kind == "bool":
        lines[...] = not largest
    extreme = _beyond(lines, fmt, largest)
    line_numbers = np.arange(math.prod(lines.shape[:-1])).reshape(*lines.shape[:-1], 1)
    # Each line has it 7 places before the line above.
    places = (-1 - 7 * line_numbers) % shape[axis]
    np.put_along_axis(lines, places, extreme, -1)
    return tensor(fmt, np.moveaxis(lines, -1, axis))


_EVERY_KIND = (SIGNED_ZEROS, EXTREMES, SUBNORMALS, NON_FINITE)


def _extremum(name: str, ufunc: np.ufunc) -> Op:
    def gradient(grad: Bounded, x: Bounded, dim: int | None = None) -> dict[str, Bounded]:
        is_chosen = x.value == ufunc.reduce(x.value, dim, keepdims=True)
        is_tied = is_chosen & (is_chosen.sum(dim, keepdims=True) > 1)
        has_one = ~is_tied & is_chosen.any(dim, keepdims=True)  # Nothing is chosen beside a NaN.
        return {"x": masked(masked(_spread(grad, x, dim), is_chosen), has_one, np.nan)}

    return Op(
        name,
        calls={**named("x, dim", name), "torch": f"torch.{name}(x, dim).values"},
        cases=_along_each_axis(partial(_with_one_peak, largest=ufunc is np.maximum), named("x", name), _EVERY_KIND),
        reference=lambda x, dim=None: ufunc.reduce(x, dim),
        gradient=gradient,
    )


def _norm_cases(fmt: Format) -> Iterator[Case]:
    # A subnormal's square underflows in every implementation.
    yield from _along_each_axis(partial(summable, squares=True), _WHOLE_NORM, (SIGNED_ZEROS, NON_FINITE))(fmt)


def _norm(x: Any, dim: Axis = None) -> Any:
    size = np.abs(x)
    return np.sqrt((size * size).sum(dim))


def _sort_gradient(grad: Bounded, x: Bounded, dim: int) -> dict[str, Bounded]:
    order = x.value.argsort(dim, kind="stable")
    ranks = order.argsort(dim)
    return {"x": grad.moved(lambda array: np.take_along_axis(array, ranks, dim))}


_WHOLE_NORM = named("x", "norm", jax="linalg.norm", paddle="linalg.norm")

OPS = [
    Op(
        "sum",
        calls=named("x, dim", "sum"),
        cases=_sum_cases,
        reference=lambda x, dim=None, dtype=None: x.sum(dim),
        gradient=lambda grad, x, dim=None: {"x": _spread(grad, x, dim)},
        result=summed_dtype,
    ),
    Op(
        "prod",
        calls=named("x, dim", "prod"),
        cases=_prod_cases,
        reference=lambda x, dim=None: x.prod(dim),
        gradient=_prod_gradient,
        result=summed_dtype,
    ),
    Op(
        "mean",
        calls=named("x, dim", "mean"),
        cases=_mean_cases,
        reference=lambda x, dim=None, dtype=None: x.mean(dim),
        gradient=_mean_gradient,
        result=floating_dtype,
        accuracy="stepwise",
        revision=2,
    ),
    _extremum("max", np.maximum),
    _extremum("min", np.minimum),
    Op(
        "argmax",
        calls=named("x, dim", "argmax"),
        cases=_along_each_axis(partial(_with_one_peak, largest=True), named("x", "argmax"), _EVERY_KIND),
        reference=lambda x, dim=None: x.argmax(dim),
        result=always("int64"),
    ),
    Op(
        "cumsum",
        calls=named("x, dim", "cumsum"),
        cases=_cumsum_cases,
        reference=_cumsum,
        gradient=_cumsum_gradient,
        result=summed_dtype,
    ),
    Op(
        "norm",
        calls={
            **named("x, axis=dim", "linalg.norm"),
            "torch": "torch.norm(x, dim=dim)",
        },
        cases=_norm_cases,
        reference=_norm,
        gradient=lambda grad, x, dim=None: {"x": _spread(grad / _norm(x, dim), x, dim) * np.conjugate(x)},
        result=lambda fmt, framework: floating_dtype(fmt.part, framework),
        accuracy="stepwise",
    ),
    Op(
        "sort",
        calls={
            **named("x, axis=dim, stable=True", "sort"),
            "torch": "torch.sort(x, dim=dim, stable=True).values",
        },
        cases=_along_each_axis(lambda fmt, shape, axis: moderate(fmt, shape, seed=4), specials=_EVERY_KIND),
        reference=lambda x, dim: np.sort(x, dim),
        gradient=_sort_gradient,
    ),
]
