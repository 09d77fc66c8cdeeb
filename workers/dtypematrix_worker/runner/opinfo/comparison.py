"""Comparing one output with what is expected of it, element by element."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..checks.ranges import Array, NumberRange
from ..checks.severity import is_negligible, is_serious, scale_of
from ..checks.tolerance import Tolerance, differs, holds, is_uneven
from ..protocol import Difference

_TWO_INTEGER_ROUNDINGS = 2


def text_of(value: Array) -> str:
    return repr(value.item()).strip("()")


def _wrapped(values: Array, numbers: NumberRange) -> Array:
    if numbers.kind == "bool":
        return np.asarray(values != 0)
    if numbers.bits == 64:
        return values
    return np.asarray((values - int(numbers.lowest)) % 2**numbers.bits + int(numbers.lowest))


def in_whole_numbers(expected: Array, observed: Array) -> Array:
    """For floats that stand in for integers. Where any is a fraction, the op has to round, and may do so twice."""
    is_whole = expected == np.round(expected)
    if is_whole.all():
        return expected
    is_near = np.abs(observed - expected) <= _TWO_INTEGER_ROUNDINGS
    return np.where(is_near | ~np.isfinite(expected), observed, np.round(expected))


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(int(each) for each in np.unravel_index(mask.argmax(), mask.shape))


@dataclass
class EntryComparison:
    observed: Array
    expected: Array
    tolerance: Tolerance
    # No rounding is to be expected.
    is_exact: bool = False
    # Whether a NaN or an infinity is expected in earnest, as it is of an edge value.
    checks_non_finite: bool = False
    # How far each expected value moves when the input is disturbed.
    spread: Array | float = 0.0

    @property
    def _numbers(self) -> NumberRange:
        return self.tolerance.output

    def allowed(self) -> Array:
        if self._numbers.is_integral or self.is_exact:
            return np.zeros(self.expected.shape)
        return self.tolerance.allowed(self.expected, self.spread)

    def _wrong_integers(self) -> Array:
        is_equal = self.observed == _wrapped(self.expected, self._numbers)
        return np.asarray(~is_equal & holds(self._numbers, self.expected) & (self.spread == 0))

    def _may_be_expected(self) -> Array:
        """The infinities and NaNs that the output can hold and has to give."""
        if not self.checks_non_finite:
            return np.zeros(self.expected.shape, bool)
        if self._numbers.kind == "complex":
            # Complex numbers have many ways to be infinite or NaN, and libraries do not agree on them.
            return np.asarray(~np.isfinite(self.expected) & np.isfinite(self.observed))
        is_nan = np.isnan(self.expected) & self._numbers.has_nan
        return np.asarray(is_nan | (np.isinf(self.expected) & self._numbers.has_inf))

    def wrong(self) -> Array:
        if self._numbers.is_integral:
            return self._wrong_integers()
        allowed = self.allowed()
        wrong = differs(self.observed, self.expected, allowed)
        if not wrong.any():
            return wrong
        is_in_range = holds(self._numbers, self.expected, allowed)
        return np.asarray(wrong & np.isfinite(self.spread) & (is_in_range | self._may_be_expected()))

    def difference(self, input_is_ordinary: Array | bool) -> Difference | None:
        """The first serious error, or else the first of any kind."""
        wrong = self.wrong()
        if not wrong.any():
            return None
        scale = 1.0 if self.tolerance.is_elementwise else scale_of(self.expected)
        precision = self._numbers if self._numbers.is_integral else self.tolerance.precision
        serious = wrong & is_serious(self.expected, self.observed, precision, scale, input_is_ordinary)
        index = _first(serious if serious.any() else wrong)
        return Difference(
            "value",
            text_of(self.expected[index]),
            text_of(self.observed[index]),
            index=list(index),
            allowed=float(self.allowed()[index]),
            count=(int(wrong.sum()), int(wrong.size)),
            severity="serious" if serious.any() else "minor",
            negligible=bool(is_negligible(self.expected, self.observed, precision)[wrong].all()),
        )


def unevenness(rows: Array, numbers: NumberRange, input_is_ordinary: Array | bool) -> Difference | None:
    """Each row repeats one input, through a kernel's vector body and its tail."""
    uneven = is_uneven(rows, numbers)
    if not uneven.any():
        return None
    firsts = np.broadcast_to(rows[:, :1], rows.shape)
    serious = uneven & is_serious(firsts, rows, numbers, 1.0, input_is_ordinary)
    index = _first(serious if serious.any() else uneven)
    return Difference(
        "uneven value",
        text_of(firsts[index]),
        text_of(rows[index]),
        index=list(index),
        severity="serious" if serious.any() else "minor",
    )
