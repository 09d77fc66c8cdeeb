"""Quantising a tensor to bytes, and pretending to. A cell's dtype is that of the input."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from dtypematrix_worker.records.elementwise_cases import MATRIX
from dtypematrix_worker.records.inputs import moderate, tensor
from dtypematrix_worker.records.number_formats import FLOAT32, FORMATS, Array, Format
from dtypematrix_worker.records.op import Case, Op, always, exempt
from dtypematrix_worker.references.bounds import Bounded, masked, plain
from dtypematrix_worker.runner.variations.kinds import KINDS

_LOWEST = -128
_HIGHEST = 127
_OWN_CASES = exempt(*KINDS, because="torch does not say what becomes of a NaN, or of a quotient beyond int32.")


def _steps(x: Any, scale: Any, zero_point: Any) -> Array:
    """Before they are clamped. A vector of scales has one for each row."""
    return np.asarray(np.rint(plain(x).real / _by_row(scale)) + _by_row(zero_point))


def _by_row(values: Any) -> Array:
    return plain(values).reshape(-1, 1)


def _quantised(x: Array, scale: Any, zero_point: Any) -> Array:
    return _steps(x, scale, zero_point).clip(_LOWEST, _HIGHEST)


def _faked(x: Array, scale: Any, zero_point: Any) -> Any:
    return (_quantised(x, scale, zero_point) - _by_row(zero_point)) * _by_row(scale)


def _straight_through(grad: Bounded, x: Bounded, scale: Any, zero_point: Any) -> dict[str, Any]:
    return {"x": masked(grad, _steps(x, scale, zero_point) == _quantised(plain(x), scale, zero_point))}


def _cases(fmt: Format, *, per_channel: bool) -> Iterator[Case]:
    # With powers of two and even zero points, it does not matter in which order a kernel divides, adds and rounds.
    for name, scale in {"within the range": 2.0**-5, "clamped": 2.0**-7}.items():
        args: dict[str, Any] = {"scale": scale, "zero_point": 10}
        if per_channel:
            args["scale"] = tensor(FLOAT32, scale * np.resize([1, 2, 4], MATRIX[0]), constant=True)
            args["zero_point"] = tensor(FORMATS["int32"], np.resize([10, 0, -4, 2], MATRIX[0]), constant=True)
        yield Case(name, {"x": moderate(fmt, MATRIX), **args})


def _both(name: str, axis: str) -> Iterator[Op]:
    cases = partial(_cases, per_channel=bool(axis))
    yield Op(
        f"quantize_{name}",
        calls={"torch": f"torch.quantize_{name}(x, scale, zero_point, {axis}torch.qint8).int_repr()"},
        cases=cases,
        reference=_quantised,
        result=always("int8"),
        without=_OWN_CASES,
        modes=("forward",),
    )
    yield Op(
        f"fake_quantize_{name}_affine",
        calls={"torch": f"torch.fake_quantize_{name}_affine(x, scale, zero_point, {axis}{_LOWEST}, {_HIGHEST})"},
        cases=cases,
        reference=_faked,
        gradient=_straight_through,
        without=_OWN_CASES,
    )


OPS = [*_both("per_tensor", axis=""), *_both("per_channel", axis="0, ")]
