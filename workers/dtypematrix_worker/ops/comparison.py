"""Comparisons."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dtypematrix_worker.ops.calls import named
from dtypematrix_worker.records.elementwise_cases import MATRIX, binary
from dtypematrix_worker.records.inputs import LENGTH, moderate, scalar, special_values, tensor
from dtypematrix_worker.records.number_formats import Format
from dtypematrix_worker.records.op import Case, Op, Tensor, always

_EQ = named("x, y", "eq", jax="equal", paddle="equal")
_ALLCLOSE_WITH_TOLERANCES = named("x, y, rtol=rtol, atol=atol", "allclose")


def _eq_cases(fmt: Format) -> Iterator[Case]:
    for case in binary(scalar=_EQ)(fmt):
        if case.edge:
            yield case
            continue
        # Independent values would almost never be equal, and an answer of all False would pass.
        name, other = sorted("xy", key=lambda each: -np.size(getattr(case.args[each], "values", 0)))
        larger, copied = case.args[name].values, getattr(case.args[other], "values", case.args[other])
        agreeing = np.where(np.arange(larger.size).reshape(larger.shape) % 3 == 1, copied, larger)
        yield replace(case, args={**case.args, name: replace(case.args[name], values=fmt.round(agreeing))})


def _differing_at(fmt: Format, index: int) -> dict[str, Tensor]:
    """Two vectors that differ by one in one place."""
    x, y = (moderate(fmt, (LENGTH,)).values.copy() for _ in "xy")
    x[index], y[index] = (0, 1) if fmt.kind == "bool" else (1, 2)
    return {"x": Tensor(x, fmt), "y": Tensor(y, fmt)}


def _equal_cases(fmt: Format) -> Iterator[Case]:
    vector, matrix = moderate(fmt, (LENGTH,)), moderate(fmt, MATRIX)
    yield Case("the same", {"x": vector, "y": vector})
    yield Case("first differs", _differing_at(fmt, 0))
    yield Case("last differs", _differing_at(fmt, -1))
    yield Case("transposed", {"x": matrix.transposed(), "y": matrix})
    yield Case("empty", dict.fromkeys("xy", moderate(fmt, (0,))), edge=True)
    for kind, values in special_values(fmt.part).items():
        for name, chosen in {
            kind: [v for v in values if v == v],
            "NaN": [v for v in values if v != v],
        }.items():
            if chosen:
                x = Tensor(np.array(chosen, fmt.wide), fmt)
                y = replace(x, values=x.values[::-1]) if kind == "signed zeros" else x
                yield Case(name, {"x": x, "y": y}, edge=True)
    if fmt.signed:
        ends = np.array([fmt.min, fmt.max], fmt.wide)
        yield Case("opposite extremes", {"x": Tensor(ends, fmt), "y": Tensor(ends[::-1], fmt)}, edge=True)


def _allclose_cases(fmt: Format) -> Iterator[Case]:
    yield from _equal_cases(fmt)
    differing, same = _differing_at(fmt, -1), dict.fromkeys("xy", moderate(fmt, (LENGTH,)))
    calls = _ALLCLOSE_WITH_TOLERANCES
    yield Case("within atol", {**differing, "rtol": 1e-5, "atol": 2.0}, calls=calls)
    yield Case("within rtol", {**differing, "rtol": float(abs(scalar(fmt.part))), "atol": 1e-8}, calls=calls)
    yield Case("zero tolerances", {**same, "rtol": 0.0, "atol": 0.0}, calls=calls, edge=True)
    if fmt.has_nan:
        nans = dict.fromkeys("xy", tensor(fmt, [1, np.nan]))
        calls = named("x, y, equal_nan=equal_nan", "allclose")
        yield Case("equal_nan", {**nans, "equal_nan": True}, calls=calls, edge=True)


OPS = [
    Op("eq", calls=_EQ, cases=_eq_cases, reference=lambda x, y: x == y, result=always("bool")),
    Op(
        "equal",
        calls=named("x, y", "equal", jax="array_equal", paddle="equal_all"),
        cases=_equal_cases,
        reference=lambda x, y: np.array_equal(x, y),
        result=always("bool"),
    ),
    Op(
        "allclose",
        calls=named("x, y", "allclose"),
        cases=_allclose_cases,
        reference=lambda x, y, **tolerances: np.allclose(x + 0.0, y + 0.0, **tolerances),
        result=always("bool"),
    ),
]
