"""Convolutions, pooling, resizing and norms. Their inputs have a batch axis, then channels, then positions."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dtypematrix_worker.ops.shared.movement import moving
from dtypematrix_worker.ops.shared.tables import (
    POSITIVE,
    Cases,
    calls,
    exact,
    floats,
    form,
    kept_dtype,
    neural,
    other_call,
    real_only,
    rounded,
    together,
    values,
)
from dtypematrix_worker.records.inputs import Domain, moderate
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Calls, Op, Tensor, exempt, floating_dtype

_FACTOR = Domain(0.25, 0.75, largest_integer=1)
_IMAGE = values(2, 2, 3, 4)
# About the usual 1e-5, but exact in float32, in which Paddle takes it whatever the dtype.
_EPS = 2**-17
_NO_OTHER_RANK = exempt("other ranks", because="Another rank is another op's.")


def _positions(x: Array) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


def _convolved(x: Array, weight: Array) -> Any:
    rank = x.ndim - 2
    windows = sliding_window_view(x, weight.shape[2:], _positions(x))
    within_a_window = range(2 + rank, 2 + 2 * rank)
    return np.moveaxis(np.tensordot(windows, weight, ([1, *within_a_window], list(range(1, 2 + rank)))), -1, 1)


def _convolved_transposed(x: Array, weight: Array) -> Any:
    padded = np.pad(x, [(0, 0), (0, 0), *((length - 1, length - 1) for length in weight.shape[2:])])
    return _convolved(padded, np.flip(weight, _positions(weight)).swapaxes(0, 1))


def _strided(x: Array, weight: Array) -> Any:
    padded = np.pad(x, [(0, 0), (0, 0), *[(1, 1)] * (x.ndim - 2)])
    return _convolved(padded, weight)[:, :, *[slice(None, None, 2)] * (x.ndim - 2)]


def _depthwise(x: Array, weight: Array) -> Any:
    return np.concatenate([_convolved(x[:, [each]], weight[[each]]) for each in range(x.shape[1])], 1)


def _convolution(rank: int) -> Op:
    """Frameworks choose other kernels for a stride, and for one group to each channel."""
    name = f"conv{rank}d"
    x = values(2, 2, *[3] * rank, domain=_FACTOR)
    weight = values(3, 2, *[2] * rank, domain=_FACTOR)

    def called(options: str, in_jax: str) -> Calls:
        return {**neural(f"x, weight{options}", name), "jax": f"jax.lax.conv_general_dilated(x, weight, {in_jax})"}

    strided = called(", stride=2, padding=1", f"{(2,) * rank}, {[(1, 1)] * rank}")
    depthwise = called(", groups=x.shape[1]", f"{(1,) * rank}, 'VALID', feature_group_count=x.shape[1]")
    cases = together(
        form("plain", x=x, weight=weight),
        other_call(form("stride and padding", x=x, weight=weight), strided, _strided),
        other_call(form("depthwise", x=x, weight=values(2, 1, *[2] * rank, domain=_FACTOR)), depthwise, _depthwise),
    )
    by_framework = {**neural("x, weight", name), "jax": f"jax.lax.conv(x, weight, {(1,) * rank}, 'VALID')"}
    return rounded(name, by_framework, cases, _convolved, kept_dtype, without=_NO_OTHER_RANK, revision=2)


def _transposed_convolution(rank: int) -> Op:
    name = f"conv_transpose{rank}d"
    by_framework = neural("x, weight", name, jax=None, paddle=f"conv{rank}d_transpose")
    cases = form("plain", x=values(2, 2, *[3] * rank, domain=_FACTOR), weight=values(2, 3, *[2] * rank, domain=_FACTOR))
    return rounded(name, by_framework, cases, _convolved_transposed, kept_dtype, without=_NO_OTHER_RANK)


def _windows(x: Array, size: int) -> tuple[Array, tuple[int, ...]]:
    """Side by side, and the axes that run within each."""
    rank = x.ndim - 2
    every = sliding_window_view(x, (size,) * rank, _positions(x))
    return every[(slice(None), slice(None), *[slice(None, None, size)] * rank)], tuple(range(-rank, 0))


def _averages(by_framework: Calls, cases: Cases) -> Cases:
    """torch rounds an average of integers to an integer, and its entry allows for that."""
    others = {framework: call for framework, call in by_framework.items() if framework != "torch"}
    return lambda fmt: (replace(case, calls=others) if fmt.is_integral else case for case in cases(fmt))


def _pools(rank: int) -> list[Op]:
    cases = form("windows of 2", x=values(2, 2, *[4] * rank), size=2)
    positions = tuple(range(2, 2 + rank))
    averaging = neural("x, size", f"avg_pool{rank}d", jax=None)
    return [
        rounded(
            f"avg_pool{rank}d",
            averaging,
            _averages(averaging, cases),
            lambda x, size: np.mean(*_windows(x, size)),
            without=_NO_OTHER_RANK,
        ),
        exact(
            f"max_pool{rank}d",
            neural("x, size", f"max_pool{rank}d", jax=None),
            cases,
            real_only(lambda x, size: np.max(*_windows(x, size))),
            without=_NO_OTHER_RANK,
        ),
        rounded(
            f"adaptive_avg_pool{rank}d",
            neural("x, 1", f"adaptive_avg_pool{rank}d", jax=None),
            form("to one value", x=values(2, 2, *[3] * rank)),
            lambda x: x.mean(positions, keepdims=True),
            without=_NO_OTHER_RANK,
        ),
        exact(
            f"adaptive_max_pool{rank}d",
            neural("x, 1", f"adaptive_max_pool{rank}d", jax=None),
            form("to one value", x=values(2, 2, *[3] * rank)),
            real_only(lambda x: x.max(positions, keepdims=True)),
            without=_NO_OTHER_RANK,
        ),
    ]


def _doubled_linearly(x: Array) -> Any:
    """Each new pixel lies a quarter of the way from an old one to its neighbour."""
    doubled = floats(x)
    for axis in _positions(x):
        length = x.shape[axis]
        nearest = np.arange(2 * length) // 2
        neighbour = np.clip(nearest + np.resize([-1, 1], 2 * length), 0, length - 1)
        doubled = 0.75 * doubled.take(nearest, axis) + 0.25 * doubled.take(neighbour, axis)
    return doubled


def _of_an_image(fmt: Format, framework: str) -> Collection[str]:
    """An image of bytes may stay one."""
    return (*floating_dtype(fmt, framework), *(["uint8"] if fmt.name == "uint8" else []))


def _resizing(mode: str) -> dict[str, str]:
    in_torch_and_paddle = f"F.interpolate(x, scale_factor=2, mode='{mode}')"
    in_jax = f"jax.image.resize(x, (*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3]), '{mode}')"
    return dict(calls(torch=in_torch_and_paddle, jax=in_jax, paddle=in_torch_and_paddle))


def _pixel_shuffle(x: Array) -> Any:
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels // 4, 2, 2, height, width)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(batch, channels // 4, 2 * height, 2 * width)


def _standardised(x: Array, axes: tuple[int, ...]) -> Any:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + _EPS)


def _by_channel(vector: Array, x: Array) -> Array:
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def _batch_norm(x: Array, mean: Array, variance: Array, weight: Array, bias: Array) -> Any:
    scale = _by_channel(weight / np.sqrt(variance + _EPS), x)
    return (floats(x) - _by_channel(mean, x)) * scale + _by_channel(bias, x)


def _statistic(fmt: Format) -> Tensor:
    return Tensor(moderate(fmt, (2,), POSITIVE, seed=3).values, fmt, constant=True)


def _batch_norm_training(x: Array, mean: Array, variance: Array, weight: Array, bias: Array) -> Any:
    return _standardised(x, (0, *_positions(x))) * _by_channel(weight, x) + _by_channel(bias, x)


def _batch_norm_calls(training: bool) -> Calls:
    start = f"F.batch_norm(x, mean, variance, weight, bias, training={training}"
    return calls(torch=f"{start}, eps={_EPS})", paddle=f"{start}, epsilon={_EPS})")


_BATCH = {"x": _IMAGE, "mean": _statistic, "variance": _statistic, "weight": values(2), "bias": values(2, seed=1)}

OPS = [
    _convolution(1),
    _convolution(3),
    *map(_transposed_convolution, (1, 2, 3)),
    *(op for rank in (1, 2, 3) for op in _pools(rank)),
    moving(
        "interpolate.nearest",
        _resizing("nearest"),
        form("twice the size", x=_IMAGE),
        lambda x: x.repeat(2, 2).repeat(2, 3),
        without=_NO_OTHER_RANK,
    ),
    rounded(
        "interpolate.bilinear",
        _resizing("bilinear"),
        _averages(_resizing("bilinear"), form("twice the size", x=_IMAGE)),
        _doubled_linearly,
        _of_an_image,
        without=_NO_OTHER_RANK | exempt("one NaN", because="A weight of zero may spread it."),
    ),
    moving(
        "pixel_shuffle", neural("x, 2", "pixel_shuffle", jax=None), form("by 2", x=values(2, 4, 2, 3)), _pixel_shuffle
    ),
    rounded(
        "batch_norm",
        _batch_norm_calls(False),
        together(
            form("in eval mode", **_BATCH),
            other_call(form("in training mode", **_BATCH), _batch_norm_calls(True), real_only(_batch_norm_training)),
        ),
        real_only(_batch_norm),
        revision=2,
    ),
    rounded(
        "instance_norm",
        calls(torch=f"F.instance_norm(x, eps={_EPS})", paddle=f"F.instance_norm(x, eps={_EPS})"),
        form("plain", x=_IMAGE),
        real_only(lambda x: _standardised(x, _positions(x))),
    ),
    rounded(
        "group_norm",
        calls(torch=f"F.group_norm(x, 1, eps={_EPS})", paddle=f"F.group_norm(x, 1, epsilon={_EPS})"),
        form("one group", x=_IMAGE),
        real_only(lambda x: _standardised(x, (1, *_positions(x)))),
    ),
]
