"""Awkward values for norms, losses, attention and other ops that combine many elements."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..judge.calls import Call
from ..judge.ranges import Array, NumberRange

# Many digits, as a real constant has, and too large for a norm's epsilon to hide a cancellation.
_LARGE_CONSTANT = 1e6


def _scaled_to(largest: float, values: Array) -> Array:
    """Scaling keeps what an op may need of its input: signs, order, symmetry and definiteness."""
    sizes = np.abs(values[np.isfinite(values)])
    if not sizes.any():
        return values
    return np.asarray(values * (largest / sizes.max()))


def _scaled(call: Call, largest: float) -> Iterator[Call]:
    data = call.data_positions
    yield call.with_values(data, partial(_scaled_to, largest))
    if len(data) > 1:
        yield call.with_values(data[:1], partial(_scaled_to, largest))


def large_values(call: Call, numbers: NumberRange) -> Iterator[Call]:
    """Their exponentials, their squares or their sums overflow, although the op's result may not."""
    yield from _scaled(call, 2 * math.log(numbers.highest))
    yield from _scaled(call, 2 * math.sqrt(numbers.highest))
    if numbers.is_short:
        yield from _scaled(call, 0.75 * numbers.highest)


def small_values(call: Call, numbers: NumberRange) -> Iterator[Call]:
    """Their squares underflow. In float16 that is so for values of a ten-thousandth."""
    if numbers.is_short:
        yield from _scaled(call, max(math.sqrt(numbers.smallest) / 2, 4 * numbers.smallest_normal))


def large_mean(call: Call, numbers: NumberRange) -> Iterator[Call]:
    """The squares of the values lose all trace of their variance."""
    mean = min(4 / math.sqrt(numbers.eps), numbers.highest / 4)
    yield call.with_values(call.data_positions[:1], lambda values: mean + _scaled_to(2, values))


def constant_rows(call: Call, numbers: NumberRange) -> Iterator[Call]:
    constants = [0.0, min(_LARGE_CONSTANT, numbers.highest / 64)]
    if numbers.is_short and numbers.is_signed:
        # So a row of masked logits looks.
        constants.append(-numbers.highest / 4)
    for constant in constants:
        filled = call.with_values(call.data_positions[:1], partial(np.full_like, fill_value=constant))
        yield replace(filled, keeps_ties=True)


def with_a_nan(values: Array) -> Array:
    changed = values.copy()
    changed.flat[changed.size // 2] = np.nan
    return changed


def one_nan(call: Call, numbers: NumberRange) -> Iterator[Call]:
    if numbers.has_nan:
        yield call.with_values(call.data_positions[:1], with_a_nan)


BY_KIND = {
    "large values": large_values,
    "small values": small_values,
    "large mean": large_mean,
    "constant rows": constant_rows,
    "one NaN": one_nan,
}
