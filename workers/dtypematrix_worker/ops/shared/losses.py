"""Losses, reduced to their mean and not reduced. JAX leaves these to other libraries."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.ops.shared.activations import log_softmax
from dtypematrix_worker.ops.shared.tables import (
    Cases,
    Function,
    exactly,
    floats,
    form,
    indices,
    neural,
    other_call,
    real_dtype,
    real_only,
    rounded,
    together,
    values,
)
from dtypematrix_worker.records.inputs import Domain, tensor
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Op, Tensor, exempt
from dtypematrix_worker.runner.variations import edges
from dtypematrix_worker.runner.variations.kinds import MAGNITUDE_KINDS

_SCORES = values(3, 5)
_PAIRS = form("matrices", x=_SCORES, y=values(3, 5, seed=1))
_CLASSES = form("class indices", x=_SCORES, y=indices([4, 0, 2]))
_ZEROS_AND_ONES = exactly(np.resize([1, 0, 0, 1], (3, 5)), constant=True)
_PROBABILITIES = values(3, 5, domain=Domain(0.25, 0.75, signed=False, largest_integer=1))
_RESCALED = exempt(
    *edges.KINDS, *MAGNITUDE_KINDS, "real sizes", "other ranks", because="A GPU asserts that its input is from 0 to 1."
)
_OF_MATRICES = exempt("other ranks", because="With another rank, the classes lie along another axis.")


def _loss(name: str, cases: Cases, of_each: Function, **fields: Any) -> Op:
    reference = real_only(lambda x, y: np.mean(of_each(floats(x), y)))

    def without_reduction(x: Array, y: Array) -> Any:
        losses = of_each(floats(x), y)
        if x.dtype.kind not in "iu" or x.shape != losses.shape:
            return losses
        # These may stay integers, and then wrap beyond their range or tell apart inputs that float64 cannot.
        may_wrap = np.abs(losses) > np.iinfo(np.int8).max
        is_rounded_here = np.abs(floats(x)) >= 2**53
        return np.ma.masked_where(may_wrap | is_rounded_here, losses)

    unreduced = other_call(
        lambda fmt: (replace(case, name="without reduction") for case in cases(fmt)),
        neural("x, y, reduction='none'", name, jax=None),
        real_only(without_reduction),
    )
    fields.setdefault("revision", 2)
    return rounded(name, neural("x, y", name, jax=None), together(cases, unreduced), reference, **fields)


def _real_or_kept(fmt: Format, framework: str) -> Collection[str]:
    """Until they are averaged, the distances of integers are integers."""
    return (*real_dtype(fmt, framework), fmt.name)


def _signs(fmt: Format) -> Tensor:
    other = -1 if fmt.signed else 1
    return tensor(fmt, np.resize([1, other, other, 1], (3, 5)), constant=True)


def _smooth_l1(x: Array, y: Array) -> Any:
    distance = np.abs(x - y)
    return np.where(distance < 1, distance**2 / 2, distance - 0.5)


def _of_the_class(x: Array, y: Array) -> Any:
    return -np.take_along_axis(x, y[:, None], 1)[:, 0]


def _cosine(x: Array, y: Array) -> Any:
    norms = np.linalg.norm(x, axis=1) * np.linalg.norm(y, axis=1)
    return np.ma.masked_where(norms == 0, (floats(x) * y).sum(1) / norms)


OPS = [
    _loss("mse_loss", _PAIRS, lambda x, y: (x - y) ** 2, revision=3),
    _loss("l1_loss", _PAIRS, lambda x, y: np.abs(x - y), result=_real_or_kept),
    _loss("smooth_l1_loss", _PAIRS, _smooth_l1),
    _loss("nll_loss", _CLASSES, _of_the_class, without=_OF_MATRICES),
    _loss("cross_entropy", _CLASSES, lambda x, y: _of_the_class(log_softmax(x, 1), y), without=_OF_MATRICES),
    _loss("soft_margin_loss", form("matrices", x=_SCORES, y=_signs), lambda x, y: np.logaddexp(0, -x * y)),
    _loss(
        "binary_cross_entropy",
        form("matrices", x=_PROBABILITIES, y=_ZEROS_AND_ONES),
        lambda x, y: -np.maximum(np.log(np.where(y, x, 1 - x)), -100),
        without=_RESCALED,
    ),
    _loss(
        "binary_cross_entropy_with_logits",
        form("matrices", x=_SCORES, y=_ZEROS_AND_ONES),
        lambda x, y: np.logaddexp(0, np.where(y, -x, x)),
    ),
    rounded(
        "cosine_similarity",
        neural("x, y", "cosine_similarity", jax=None),
        _PAIRS,
        real_only(_cosine),
        without=exempt("small values", because="Each framework guards against a norm near zero in its own way."),
    ),
]
