"""The cases of elementwise ops: everyday forms of call, and edge cases made from the format."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from dtypematrix_worker.records.inputs import (
    ANY,
    LENGTH,
    SIGNED_ZEROS,
    SUBNORMALS,
    Domain,
    Shape,
    moderate,
    scalar,
    scattered,
    special_values,
    tensor,
)
from dtypematrix_worker.records.modes import ALL_MODES, NOT_BACKWARD, ONLY_BACKWARD
from dtypematrix_worker.records.number_formats import FLOAT32, Array, Format
from dtypematrix_worker.records.op import Calls, Case, Tensor, always

MATRIX = (5, 67)
# Two AVX-512 vectors of 16-bit values, and one element for the scalar tail.
_BODY_AND_TAIL = 65
_SCATTERED = 2048
_LONG = 5000

# The names of the cases that some ops vary.
EVERY_INPUT = "every input"
EVERY_PAIR = "every pair"
MANY_VALUES = "many values"
BROADCAST_ROW = "broadcast row"
PYTHON_SCALAR = "Python scalar"

Operands = tuple[Tensor, ...]


def _everyday_values(fmt: Format) -> list[float]:
    if fmt.is_integral:
        return []
    return [each for each in (1.0, -1.0, 2.0, 0.5, -3.0) if fmt.signed or each > 0]


def _in_body_and_tail(fmt: Format, values: Sequence[float]) -> Tensor:
    rows = np.array(values, fmt.wide)[:, None]
    return Tensor(np.repeat(rows, _BODY_AND_TAIL, axis=1), fmt, padded=True)


@cache
def edge_operands(fmt: Format, arity: int) -> dict[str, Operands]:
    """For each kind of edge input, operands whose rows are independent tries."""
    if fmt.kind == "complex":
        return {}
    found: dict[str, Operands] = {}
    # Each kind is crossed, in every order, with itself and with all that come before it.
    earlier = _everyday_values(fmt)
    for kind, values in special_values(fmt).items():
        pool = [*values, *earlier]
        tries = [picks for picks in product(range(len(pool)), repeat=arity) if min(picks) < len(values)]
        found[kind] = tuple(_in_body_and_tail(fmt, [pool[i] for i in side]) for side in zip(*tries, strict=True))
        earlier = pool
    if fmt.bits * arity <= 16:
        grids = np.meshgrid(*[fmt.every_value] * arity, indexing="ij")
        found[EVERY_INPUT if arity == 1 else EVERY_PAIR] = tuple(Tensor(grid.ravel(), fmt) for grid in grids)
    else:
        found[MANY_VALUES] = tuple(Tensor(scattered(fmt, _SCATTERED, seed), fmt) for seed in range(arity))
    return found


def edge_cases(
    fmt: Format, names: str, defined: Callable[..., Array] | None = None, *, signed_zeros: bool = False
) -> Iterator[Case]:
    """`defined` says which integer inputs may be tried at all: dividing by zero would end the whole call."""
    for kind, operands in edge_operands(fmt, len(names)).items():
        if defined and fmt.is_integral:
            keep = defined(*(each.values if each.values.ndim == 1 else each.values[:, 0] for each in operands))
            operands = tuple(replace(each, values=each.values[keep]) for each in operands)
        yield Case(
            kind,
            dict(zip(names, operands, strict=True)),
            edge=True,
            rowwise=True,
            signed_zeros=signed_zeros,
            trait="subnormals" if kind == SUBNORMALS else None,
            # At the ends of the range every formula for a gradient overflows somewhere, so none is wrong.
            modes=ALL_MODES if kind == SIGNED_ZEROS else NOT_BACKWARD,
        )
    if fmt.kind == "float":
        spread = max(int(math.log2(fmt.max)) // 5, 1)
        wide = {n: Tensor(scattered(fmt, LENGTH, i, spread=min(spread, 4)), fmt) for i, n in enumerate(names)}
        yield Case("large and small", wide, edge=True, rowwise=True, modes=ONLY_BACKWARD)
    yield Case("empty", dict.fromkeys(names, moderate(fmt, (0,))), edge=True)


@dataclass(frozen=True)
class unary:
    """The cases of an elementwise op with the argument `x`."""

    domain: Domain = ANY
    # Whether the sign of a zero result is defined.
    signed_zeros: bool = False

    def __call__(self, fmt: Format) -> Iterator[Case]:
        yield Case("vector", {"x": moderate(fmt, (LENGTH,), self.domain)}, rowwise=True)
        yield Case("transposed", {"x": moderate(fmt, MATRIX, self.domain, 1).transposed()})
        yield Case("0-dim", {"x": moderate(fmt, (), self.domain, 2)})
        yield from edge_cases(fmt, "x", signed_zeros=self.signed_zeros)


@dataclass(frozen=True)
class binary:
    """The cases of an elementwise op with the arguments `x` and `y`."""

    x: Domain = ANY
    y: Domain = ANY
    # How to call it when y is a Python scalar, in the frameworks where it may be.
    scalar: Calls | None = None
    signed_zeros: bool = False
    defined: Callable[[Array, Array], Array] | None = None
    # Whether to try float32 beside a narrower float.
    promotes: bool = False

    def __call__(self, fmt: Format) -> Iterator[Case]:
        def pair(x: Shape, y: Shape, seed: int = 0) -> dict[str, Tensor]:
            return {"x": moderate(fmt, x, self.x, seed), "y": moderate(fmt, y, self.y, seed + 1)}

        vectors = pair((LENGTH,), (LENGTH,))
        matrices = pair(MATRIX, MATRIX, seed=3)
        yield Case("tensor with tensor", vectors, rowwise=True)
        yield Case("transposed", {**matrices, "x": matrices["x"].transposed()})
        yield Case(BROADCAST_ROW, pair(MATRIX, MATRIX[1:]))
        yield Case("broadcast column", pair(MATRIX, (MATRIX[0], 1)))
        if self.scalar:
            yield Case(PYTHON_SCALAR, {"x": vectors["x"], "y": scalar(fmt)}, calls=self.scalar, rowwise=True)
        yield Case("0-dim operand", pair((LENGTH,), ()))
        yield Case("0-dim operand first", pair((), (LENGTH,)))
        yield Case("one-element operand", pair((LENGTH,), (1,)))
        yield from edge_cases(fmt, "xy", self.defined, signed_zeros=self.signed_zeros)
        if fmt.kind == "float" and fmt.max > 4 * _LONG:
            long = {"x": tensor(fmt, np.ones((_LONG, 3))), "y": tensor(fmt, [2, 2, 2])}
            yield Case("long broadcast", long, edge=True, modes=ONLY_BACKWARD)
        if self.promotes and fmt.kind == "float" and fmt.bits < 32:
            yield from self._with_float32(fmt, vectors["x"])

    def _with_float32(self, fmt: Format, x: Tensor) -> Iterator[Case]:
        mixed = Case("with float32", {"x": x, "y": moderate(FLOAT32, (LENGTH,), self.y, 1)}, edge=True)
        mixed = replace(mixed, modes=NOT_BACKWARD, accuracy="working")
        yield replace(mixed, result=always("float32"), rowwise=True)
        beyond = 2.0 ** math.ceil(math.log2(fmt.max) + 1e-9)
        if beyond < FLOAT32.max:
            # The float32 operand is beyond the narrow format's range, though their product is within it.
            small = tensor(fmt, [math.sqrt(fmt.smallest_normal)])
            large = tensor(FLOAT32, beyond)
            mixed = replace(mixed, result=always(fmt.name, "float32"))
            yield replace(mixed, name="0-dim float32", args={"x": small, "y": large})
            yield replace(mixed, name="0-dim float32 first", args={"x": large, "y": small})
