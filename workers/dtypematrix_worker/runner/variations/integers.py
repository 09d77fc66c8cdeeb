"""Integers that a kernel may lose: those that float64 cannot hold, scalars beyond the dtype, and results that wrap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Callable

import numpy as np

from ..judge.calls import Call, Evaluate
from ..judge.ranges import Array, NumberRange

_BEYOND_FLOAT64 = 2**53 + 1
# float64 holds these. They end in the same bits as the number above, so ops on bits treat them alike.
_WITHIN_FLOAT64 = (2**20 + 1, 2**40 + 1, 2**45 + 1)
# Above the values of samples, and harmless if it turns out to be a length.
_TRIAL_NUMBER = 23
# With a steeper slope, results would overflow.
_STEEPEST = 500
_MOST_NUMBERS_TRIED = 8

# A call, given the integer that is to be a part of it.
CallWith = Callable[[int], Call]


def _with_number(call: Call, index: int, number: int) -> Call:
    return replace(call, numbers=(*call.numbers[:index], number, *call.numbers[index + 1 :]))


def _with_offset(call: Call, offset: int) -> Call:
    return call.with_values(call.data_positions, lambda values: values.astype(np.int64) + offset)


def _integer_outputs(call: Call, evaluate: Evaluate) -> list[Array] | None:
    outputs = evaluate(call)
    if not outputs or any(each.dtype.kind not in "biu" for each in outputs):
        return None
    return [each.astype(np.int64) for each in outputs]


def _have_one_shape(runs: list[list[Array] | None]) -> bool:
    shapes = {None if run is None else tuple(each.shape for each in run) for run in runs}
    return len(shapes) == 1 and None not in shapes


def scalars(call: Call, evaluate: Evaluate) -> Iterator[CallWith]:
    """One for each Python number that changes the values of an integer result and not its shape."""
    candidates: list[CallWith] = [partial(call.with_fraction, index) for index in range(len(call.fractions))]
    candidates += [partial(_with_number, call, index) for index in reversed(range(len(call.numbers)))]
    for call_with in candidates[:_MOST_NUMBERS_TRIED]:
        one = _integer_outputs(call_with(1), evaluate)
        other = one and _integer_outputs(call_with(_TRIAL_NUMBER), evaluate)
        if one and other and _have_one_shape([one, other]) and not all(map(np.array_equal, one, other)):
            yield call_with


def offsets(call: Call, evaluate: Evaluate) -> Iterator[CallWith]:
    """The call with a number added to all its data, unless those values set the result's shape."""
    call_with = partial(_with_offset, call)
    runs = [_integer_outputs(each, evaluate) for each in (call, call_with(_TRIAL_NUMBER))]
    if call.data_positions and _have_one_shape(runs):
        yield call_with


def _extended(first: Array, second: Array, third: Array) -> Array | None:
    """The results at `_BEYOND_FLOAT64`, if those at `_WITHIN_FLOAT64` lie on straight lines."""
    low, middle, high = _WITHIN_FLOAT64
    slope = (second - first) // (middle - low)
    is_straight = (first + slope * (middle - low) == second) & (first + slope * (high - low) == third)
    if not is_straight.all() or (np.abs(slope) > _STEEPEST).any():
        return None
    return np.asarray(first + slope * (_BEYOND_FLOAT64 - low))


def beyond_float64(call_with: CallWith, evaluate: Evaluate) -> Iterator[Call]:
    """No dtype is wider than int64, so the expected results are extended from those of smaller numbers."""
    runs = [_integer_outputs(call_with(each), evaluate) for each in _WITHIN_FLOAT64]
    if not _have_one_shape(runs):
        return
    extended = [_extended(*points) for points in zip(*filter(None, runs))]
    expected = [each for each in extended if each is not None]
    if len(expected) == len(extended):
        yield replace(call_with(_BEYOND_FLOAT64), known_outputs=expected)


def out_of_range(call_with: CallWith, numbers: NumberRange) -> Iterator[Call]:
    # Wrapped, the first is an everyday value, and the second is the highest.
    for number in (2**numbers.bits + 2, int(numbers.lowest) - 1):
        yield replace(call_with(number), is_out_of_range=True)


def _near(highest: int, values: Array) -> Array:
    return np.asarray(np.random.RandomState(values.size).randint(highest // 2, highest, values.shape, np.int64))


def wraps_one_way(call: Call, evaluate: Evaluate) -> bool:
    """Whether it overflows a byte, and its result's low bits hang on its operands' low bits alone, as a sum's do.

    It then does not matter at which of its steps a kernel wraps.
    """
    if not call.data_positions or not next(offsets(call, evaluate), None):
        return False
    large = call.with_values(call.data_positions, partial(_near, 255))
    moved = large.with_values(call.data_positions, lambda values: values - 256 * (_near(4, values) - 2))
    one, other = (_integer_outputs(each, evaluate) for each in (large, moved))
    if not one or not other or not _have_one_shape([one, other]) or not (np.abs(one[0]) > 255).any():
        return False
    return all(((first - second) % 256 == 0).all() for first, second in zip(one, other))


def wrapping(call: Call, numbers: NumberRange) -> Call:
    return replace(call.with_values(call.data_positions, partial(_near, int(numbers.highest))), wraps=True)
