"""What an output should be, by any reference, and which values are therefore right."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .findings import Reference
from .ranges import Array, NumberRange, Shape, from_parts
from .tolerance import Tolerance

_FLOAT32_EPS = 2.0**-23
# A result below this size is near a zero of its function. It may be out by this share, or by this much.
_NEAR_ZERO = 1 / 16
_SHARE_NEAR_ZERO = 0.25
_LOST_NEAR_ZERO = 1e-4


def repeated(rows: Array, count: int) -> Array:
    return rows[:, :1].repeat(count, axis=1)


@dataclass(frozen=True)
class Output:
    values: Array
    numbers: NumberRange
    # If the values are only a sample of the elements.
    whole_shape: Shape | None = None

    @property
    def shape(self) -> Shape:
        return self.values.shape if self.whole_shape is None else self.whole_shape

    def narrowed_to(self, numbers: NumberRange) -> Output:
        """For one that may rightly have come wider. An integer is not wrapped, since it should have been already."""
        return replace(self, values=self.values if numbers.is_integral else numbers.round(self.values), numbers=numbers)


@dataclass(frozen=True)
class Expected:
    """With neither an error nor a tolerance, only the nearest value of the output's dtype is right."""

    # Before it is rounded to that dtype.
    value: Array
    reference: Reference
    # Any will do if there are none.
    dtypes: Collection[str] = ()
    # A formula's own bound on how far a right result may be from the value, before that rounding.
    error: Array | None = None
    # What is allowed whatever the formula, and how far each value moves when the inputs are disturbed.
    tolerance: Tolerance | None = None
    spread: Array | float = 0.0
    # Where the op defines no result.
    is_free: Array | bool = False
    # Whether a value beyond the dtype's range must overflow, and whether a NaN or an infinity is expected in earnest.
    checks_overflow: bool = True
    checks_non_finite: bool = True
    # Where a zero must have its sign.
    signed_zeros: Array | bool = False
    # A value beyond the range may become an infinity, a NaN or the maximum, whatever the dtype.
    overflows_freely: bool = False
    # Near a zero, rounding the input would excuse any error. Here the input is exact, so that is no excuse.
    guards_zeros: bool = False
    # What is right too, in the places that each mask has.
    alternatives: Sequence[tuple[Array, Expected]] = ()
    # For a random op, each row of the value is a batch of draws, and the shares beyond these quantiles are compared.
    quantiles: Sequence[float] = ()
    # The lowest and the highest draw that is possible.
    support: tuple[float, float] = (-np.inf, np.inf)
    # Only the magnitudes are unique, as in a decomposition. They stand here in order, and so must the output's.
    is_sorted: bool = False
    gradient_of: str | None = None
    # If the value is only a sample of the elements.
    whole_shape: Shape | None = None

    @property
    def shape(self) -> Shape:
        return self.value.shape if self.whole_shape is None else self.whole_shape

    def with_columns(self, count: int) -> Expected:
        """For rows that each repeat one input. Its own first column stands for all."""
        arrays: dict[str, Any] = {
            name: repeated(each, count) for name, each in vars(self).items() if getattr(each, "ndim", 0) == 2
        }
        others = [(repeated(where, count), each.with_columns(count)) for where, each in self.alternatives]
        return replace(self, alternatives=others, **arrays)

    def radius(self) -> Array | float:
        """What the tolerance allows."""
        if self.tolerance is None or self.tolerance.output.is_integral:
            return 0.0
        return self.tolerance.allowed(self.value, self.spread)

    def accepted_range(self, numbers: NumberRange) -> tuple[Array, Array]:
        """The lowest and highest right value of each element, or of each part of a complex one."""
        if numbers.is_integral:
            nearest = numbers.round(self.value.real)
            return (nearest, nearest) if self.error is None else (nearest - self.error, nearest + self.error)
        radius = self.radius()
        real = self._range_of(self.value.real, radius, numbers.part)
        if numbers.kind != "complex":
            return self._narrowed_near_zero(*real) if self.guards_zeros else real
        imaginary = self._range_of(self.value.imag, radius, numbers.part)
        return from_parts(real[0], imaginary[0]), from_parts(real[1], imaginary[1])

    def _narrowed_near_zero(self, low: Array, high: Array) -> tuple[Array, Array]:
        value = self.value.real
        most = np.maximum(_SHARE_NEAR_ZERO * np.abs(value), _LOST_NEAR_ZERO)
        is_near = np.abs(value) < _NEAR_ZERO
        narrowed = np.maximum(low, value - most), np.minimum(high, value + most)
        return np.where(is_near, narrowed[0], low), np.where(is_near, narrowed[1], high)

    def _range_of(self, value: Array, radius: Array | float, numbers: NumberRange) -> tuple[Array, Array]:
        error = self.error
        if numbers.eps == 1:
            # With no significand bit there is no even neighbour, so a tie may go either way.
            error = np.abs(value) * _FLOAT32_EPS + (0 if error is None else error)
        if error is None:
            low = high = numbers.round(value)
        else:
            error = np.where(np.isfinite(value), np.where(np.isnan(error), np.inf, error), 0)
            low, high = numbers.round(value - error), numbers.round(value + error)
        if self.tolerance is None:
            return low, high
        radius = np.where(np.isfinite(value), radius, 0)
        lowest = np.where(value - radius < -numbers.highest, -np.inf, value - radius)
        highest = np.where(value + radius > numbers.highest, np.inf, value + radius)
        return np.minimum(low, lowest), np.maximum(high, highest)

    def unchecked(self, numbers: NumberRange) -> Array:
        """Where any value is right, because the op or the format defines none."""
        value = self.value
        free = np.broadcast_to(self.is_free, value.shape)
        if numbers.is_integral:
            # An index that moves with the input hangs on a tie.
            free = free | (np.asarray(self.spread) > 0)
            return np.asarray(free if self.checks_overflow else free | ~numbers.holds(value))
        if self.tolerance is not None:
            free = free | np.isinf(self.spread)
        if numbers.kind == "complex":
            # Libraries do not agree on complex numbers that are not finite, or that become so.
            is_exact = self.error is None and self.tolerance is None and self.checks_overflow
            margin = self.radius() if self.error is None else self.error
            return np.asarray(free if is_exact else free | ~numbers.holds(value, margin))
        if not self.checks_overflow:
            can_be_given = np.isnan(value) | (np.isinf(value) & numbers.has_inf)
            free = free | ~(numbers.holds(value, self.radius()) | can_be_given)
        if not self.checks_non_finite:
            free = free | ~np.isfinite(value)
        if not numbers.has_nan:
            free = free | np.isnan(value)
        return np.asarray(free if numbers.is_signed else free | (value.real < numbers.lowest))
