"""Reductions, scans and sorting."""

from collections.abc import Collection
from typing import Any

import numpy as np

from dtypematrix_worker.ops.shared.activations import log_softmax
from dtypematrix_worker.ops.shared.tables import (
    INDEX,
    calls,
    exact,
    exactly,
    floats,
    form,
    forms,
    kept_dtype,
    linalg,
    output,
    real_dtype,
    real_only,
    rounded,
    top,
    values,
)
from dtypematrix_worker.records.inputs import Domain
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Op, exempt, floating_dtype

# Odd lengths, so that a median is one of the values in every framework.
_MATRIX = values(5, 7, domain=Domain(largest_integer=2))
_ALONG_AXES = forms({"last axis": {"x": _MATRIX, "dim": 1}, "first axis": {"x": _MATRIX, "dim": 0}})
_NEAR_ONE = form("last axis", x=values(3, 4, domain=Domain(0.75, 1.25, largest_integer=1)), dim=1)
_WITH_ZEROS = form("last axis", x=exactly([[0, 0, 0, 0], [1, 0, 2, 0], [1, 1, 2, 1]]), dim=1)
_NOT_CONSTANT = exempt("constant rows", because="A mean that is out by an ulp is all that such a row would show.")


def _kept_or_floating(fmt: Format, framework: str) -> Collection[str]:
    """Paddle's median is in float32 for all but float64."""
    return tuple(dict.fromkeys([*floating_dtype(fmt, framework), *kept_dtype(fmt, framework), "float32"]))


def _logsumexp(x: Array, dim: int) -> Any:
    return (x - log_softmax(x, dim)).max(dim)


def _median(x: Array, dim: int) -> Any:
    """Of an even number of values, torch takes the lower, and the others the mean of two."""
    return np.ma.masked_array(np.median(x, dim), x.shape[dim] % 2 == 0)


def _largest(x: Array, k: int) -> Any:
    return np.flip(np.sort(x, -1), -1)[..., :k]


def _truth(fmt: Format, framework: str) -> Collection[str]:
    """torch documents that uint8 stays uint8."""
    return ("uint8",) if (framework, fmt.name) == ("torch", "uint8") else ("bool",)


def _deviation(name: str) -> Op:
    by_framework = {**top("x, dim", name), "jax": f"jnp.{name}(x, dim, ddof=1)"}
    return rounded(
        name, by_framework, _ALONG_AXES, lambda x, dim: getattr(x, name)(dim, ddof=1), real_dtype, without=_NOT_CONSTANT
    )


def _running(name: str, ufunc: np.ufunc) -> Op:
    by_framework = {**output(0, top("x, dim", name)), "jax": f"jax.lax.{name}(x, dim)"}
    return exact(name, by_framework, _ALONG_AXES, real_only(lambda x, dim: ufunc.accumulate(x, dim)))


_ROWS = form("rows", x=_MATRIX)

OPS = [
    exact("amax", top("x, dim", "amax", jax=None), _ALONG_AXES, real_only(lambda x, dim: x.max(dim))),
    exact("amin", top("x, dim", "amin", jax=None), _ALONG_AXES, real_only(lambda x, dim: x.min(dim))),
    exact("argmin", top("x, dim", "argmin"), _ALONG_AXES, real_only(lambda x, dim: x.argmin(dim)), INDEX),
    exact("all", top("x, dim", "all"), _WITH_ZEROS, lambda x, dim: np.all(x != 0, dim), _truth, gradient=None),
    exact("any", top("x, dim", "any"), _WITH_ZEROS, lambda x, dim: np.any(x != 0, dim), _truth, gradient=None),
    exact("count_nonzero", top("x, dim", "count_nonzero"), _WITH_ZEROS, lambda x, dim: (x != 0).sum(dim), INDEX),
    _deviation("var"),
    _deviation("std"),
    rounded("nansum", top("x, dim", "nansum"), _ALONG_AXES, lambda x, dim: np.nansum(x, dim), kept_dtype),
    rounded(
        "nanmean",
        top("x, dim", "nanmean"),
        _ALONG_AXES,
        lambda x, dim: np.nansum(floats(x), dim) / (~np.isnan(x)).sum(dim),
    ),
    rounded("logsumexp", top("x, dim", "logsumexp", jax="jax.nn.logsumexp"), _ALONG_AXES, real_only(_logsumexp)),
    rounded(
        "median",
        calls(torch="torch.median(x, dim)[0]", jax="jnp.median(x, dim)", paddle="paddle.median(x, dim)"),
        _ALONG_AXES,
        real_only(_median),
        _kept_or_floating,
    ),
    rounded(
        "quantile",
        top("x, 0.375, dim", "quantile"),
        _ALONG_AXES,
        real_only(lambda x, dim: np.quantile(floats(x), 0.375, dim)),
    ),
    rounded(
        "linalg.vector_norm",
        {**linalg("x, axis=dim", "vector_norm"), "torch": "torch.linalg.vector_norm(x, dim=dim)"},
        _ALONG_AXES,
        lambda x, dim: np.linalg.norm(x, axis=dim),
        real_dtype,
    ),
    rounded(
        "linalg.matrix_norm",
        linalg("x", "matrix_norm"),
        form("matrix", x=values(2, 3, domain=Domain(largest_integer=2))),
        lambda x: np.linalg.norm(x, axis=(-2, -1)),
        real_dtype,
    ),
    rounded(
        "normalize",
        calls(torch="F.normalize(x, dim=dim)", paddle="F.normalize(x, axis=dim)"),
        _ALONG_AXES,
        lambda x, dim: x / np.maximum(np.linalg.norm(x, axis=dim, keepdims=True), 1e-12),
        without=exempt("small values", because="Each framework guards against a norm near zero in its own way."),
    ),
    rounded("trace", top("x", "trace"), form("matrix", x=values(3, 3)), lambda x: np.trace(x), kept_dtype),
    rounded("trapezoid", top("x", "trapezoid"), _ROWS, lambda x: (x[..., 1:] / 2 + x[..., :-1] / 2).sum(-1)),
    rounded("cov", top("x", "cov", paddle="paddle.linalg.cov"), _ROWS, lambda x: np.cov(x), without=_NOT_CONSTANT),
    rounded("cumprod", top("x, dim", "cumprod"), _NEAR_ONE, lambda x, dim: x.cumprod(dim), kept_dtype),
    _running("cummax", np.maximum),
    _running("cummin", np.minimum),
    rounded(
        "logcumsumexp",
        top("x, dim", "logcumsumexp", jax="jax.lax.cumlogsumexp"),
        _ALONG_AXES,
        real_only(lambda x, dim: np.logaddexp.accumulate(floats(x), dim)),
    ),
    rounded("diff", top("x", "diff"), _ROWS, lambda x: np.diff(x), kept_dtype),
    exact(
        "argsort",
        top("x, stable=True", "argsort"),
        form("rows", x=values(3, 19)),
        real_only(lambda x: np.argsort(x, kind="stable")),
        INDEX,
    ),
    exact(
        "topk",
        calls(torch="torch.topk(x, k)[0]", jax="jax.lax.top_k(x, k)[0]", paddle="paddle.topk(x, k)[0]"),
        form("rows", x=values(3, 19), k=3),
        real_only(_largest),
        without=exempt("one NaN", because="Each framework chooses where a NaN ranks."),
    ),
    exact(
        "kthvalue",
        calls(torch="torch.kthvalue(x, k)[0]", paddle="paddle.kthvalue(x, k)[0]"),
        form("rows", x=values(3, 19), k=3),
        real_only(lambda x, k: np.sort(x, -1)[..., k - 1]),
    ),
    exact(
        "searchsorted",
        top("edges, x", "searchsorted"),
        form("vector", edges=exactly([0, 1, 1, 2, 4], constant=True), x=values(19, domain=Domain(0.25, 4))),
        real_only(lambda edges, x: np.ma.masked_where(np.isnan(x), np.searchsorted(edges, x))),
        INDEX,
        without=exempt("real sizes", "other ranks", "one tensor twice", because="Its edges must stay sorted."),
    ),
]
