"""Tolerances, derived by running a reference on numbers that carry a bound on their own error.

The bound is the textbook one: what this formula could lose if it were evaluated in the format. Nothing in it is
specific to an op, a dtype or a device.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.runner.judge.tolerance import accumulation_error

# In units of the working format's epsilon. GPU maths libraries document up to 4 ulp for exp, log, pow and their
# kin, and 2 ulp for a fast division or square root.
_LIBRARY_ERROR = 4
_DIVISION_ERROR = 2
# A complex product or quotient is several real operations.
_COMPLEX_STEPS = 3

# A step of a reference takes as long as this many elements do, however small its arrays are.
_WORK_OF_A_STEP = 5000
_ZERO = bytes(8)

_EXACT_UFUNCS = (np.negative, np.positive, np.conjugate, np.absolute, np.maximum, np.minimum)

Axis = int | tuple[int, ...] | None


@dataclass(frozen=True)
class Arithmetic:
    """What a right implementation may do."""

    format: Format
    # Each step may round to the format, not only to the working one.
    stepwise: bool
    # Sums may be accumulated in the format too.
    narrow_sums: bool
    # A step may leave the format's range, and then any result is right.
    may_overflow: bool = False
    # Even an input that the format holds may be cut to fewer bits, as TF32 does.
    cuts_inputs: bool = False

    # Whether errors are worked out at all.
    has_bounds: ClassVar[bool] = True

    @cached_property
    def _steps_in(self) -> Format:
        return self.format if self.stepwise else self.format.working

    @cached_property
    def working_eps(self) -> float:
        return self.format.working.eps

    @cached_property
    def unit(self) -> float:
        """One rounding. The second term is for rounding twice, and for the reference's own in float64."""
        return (self._steps_in.eps + self.working_eps) / 2

    def accumulation(self, terms: int) -> float:
        """A sum's error, relative to the sum of its terms' magnitudes."""
        error = accumulation_error(terms, self.working_eps)
        if self.narrow_sums:
            # The worst case, n roundings all one way, would accept anything. Real errors add up like noise.
            error += math.sqrt(terms) * self._steps_in.eps / 2
        return error

    def given(self, values: Any) -> "Bounded":
        """An input or constant, which is exact unless it has to be rounded to the format first."""
        value = _as_floats(values)
        nearest = self._steps_in.part.round(value.real)
        is_exact = ((nearest == value.real) & (not self.cuts_inputs)) | ~np.isfinite(value)
        return Bounded(value, np.where(is_exact, 0, np.abs(value) * self.unit), self)

    def rounded(self, value: Array, error: Array) -> "Bounded":
        fmt = self._steps_in
        size = np.abs(value)
        steps = _COMPLEX_STEPS if value.dtype.kind == "c" else 1
        error = error + steps * ((size + error) * self.unit + max(fmt.smallest / 2, math.ulp(0)))
        if fmt.bits <= 8:
            # In so narrow a format a right formula can leave the range on everyday input, and then anything goes.
            error = np.where((size > fmt.max) | (value < fmt.min), np.inf, error)
        if self.may_overflow:
            error = np.where(size > fmt.max, np.inf, error)
        return Bounded(value, error, self)


class TooMuchWork(Exception):
    """The reference would take too long on this input, as a Python loop over a very long axis does."""


@dataclass(frozen=True)
class ValuesOnly(Arithmetic):
    """Every error is left at zero, which is many times faster."""

    # Work is counted and not timed, so that every run gives up at the same place.
    most_work: float = math.inf
    _work: list[int] = field(default_factory=lambda: [0])

    has_bounds: ClassVar[bool] = False

    def given(self, values: Any) -> "Bounded":
        value = _as_floats(values)
        self._work[0] += value.size + _WORK_OF_A_STEP
        if self._work[0] > self.most_work:
            raise TooMuchWork
        return Bounded(value, np.ndarray(value.shape, float, _ZERO, strides=(0,) * value.ndim), self)

    def rounded(self, value: Array, error: Array) -> "Bounded":
        return self.given(value)


def without_bounds(arithmetic: Arithmetic | None, most_work: float = math.inf) -> Arithmetic | None:
    if arithmetic is None:
        return None
    return ValuesOnly(arithmetic.format, arithmetic.stepwise, arithmetic.narrow_sums, most_work=most_work)


def _as_floats(values: Any) -> Array:
    array = np.asarray(values)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class Bounded(NDArrayOperatorsMixin):
    """Stands in for an array in NumPy code: operators, ufuncs, indexing and the methods below."""

    value: Array
    error: Array
    arithmetic: Arithmetic

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    @property
    def ndim(self) -> int:
        return int(self.value.ndim)

    def moved(self, move: Callable[[Array], Any]) -> "Bounded":
        """Rearranged without arithmetic."""
        if not self.arithmetic.has_bounds:
            return self.arithmetic.given(move(self.value))
        return Bounded(np.asarray(move(self.value)), np.asarray(move(self.error)), self.arithmetic)

    def __getitem__(self, index: Any) -> "Bounded":
        return self.moved(lambda array: array[index])

    def reshape(self, *shape: Any) -> "Bounded":
        return self.moved(lambda array: array.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> "Bounded":
        return self.moved(lambda array: array.swapaxes(first, second))

    def max(self, axis: Axis = None, keepdims: bool = False) -> "Bounded":
        return self.moved(lambda array: array.max(axis, keepdims=keepdims))

    def _accumulated(self, add_up: Callable[[Array], Any], terms: int) -> "Bounded":
        if not self.arithmetic.has_bounds:
            return self.arithmetic.given(add_up(self.value))
        error = add_up(self.error + self.arithmetic.accumulation(terms) * np.abs(self.value))
        return self.arithmetic.rounded(np.asarray(add_up(self.value)), error)

    def _terms(self, axis: Axis) -> int:
        return int(self.value.size if axis is None else np.prod(np.take(self.shape, axis)))

    def sum(self, axis: Axis = None, keepdims: bool = False) -> "Bounded":
        return self._accumulated(lambda array: array.sum(axis, keepdims=keepdims), self._terms(axis))

    def mean(self, axis: Axis = None, keepdims: bool = False) -> "Bounded":
        mean: Bounded = self.sum(axis, keepdims) * (1 / np.float64(self._terms(axis)))
        return mean

    def cumsum(self, axis: int) -> "Bounded":
        return self._accumulated(lambda array: array.cumsum(axis), self._terms(axis))

    def added_at(self, places: Array, length: int) -> "Bounded":
        """An array of this length, in which each row has been added to the row that its place names."""

        def add_up(array: Array) -> Array:
            totals = np.zeros((length, *array.shape[1:]), array.dtype)
            np.add.at(totals, places, array)
            return totals

        return self._accumulated(add_up, int(np.bincount(places).max()))

    def erf(self) -> "Bounded":
        value = np.vectorize(math.erf, otypes=[float])(self.value.real)
        if self.value.dtype.kind == "c":
            value = value * complex(np.nan)  # We have no complex erf, and NaN leaves a complex result unchecked.
        # Its approximations promise an absolute error, and its slope is at most 2 / sqrt(pi).
        own = _LIBRARY_ERROR * self.arithmetic.working_eps
        return self.arithmetic.rounded(value, self.error * 2 / math.sqrt(math.pi) + own)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        arithmetic = self.arithmetic
        operands = [each if isinstance(each, Bounded) else arithmetic.given(each) for each in inputs]
        value = np.asarray(ufunc(*(each.value for each in operands)))
        if value.dtype == bool:
            return value
        if not arithmetic.has_bounds:
            return arithmetic.given(value)
        is_a_modulus = ufunc is np.absolute and operands[0].value.dtype.kind == "c"
        if ufunc in _EXACT_UFUNCS and not is_a_modulus:
            return Bounded(value, sum(each.error for each in operands) + np.zeros(value.shape), arithmetic)
        if len(operands) == 1:
            return _function_of_one(ufunc, value, *operands)
        return _function_of_two(ufunc, value, *operands)


def _exact_where(is_exact: Array, result: Bounded) -> Bounded:
    return Bounded(result.value, np.where(is_exact, 0, result.error), result.arithmetic)


def _function_of_one(ufunc: np.ufunc, value: Array, x: Bounded) -> Bounded:
    arithmetic = x.arithmetic
    shifts = [np.abs(ufunc(x.value + shift) - value) for shift in (x.error, -x.error)]
    carried = np.where(x.error == 0, 0, np.fmax(*shifts))
    size = np.abs(value)
    if ufunc is np.log and value.dtype.kind == "c":
        size = size + 1  # It takes the logarithm of a modulus that has been rounded.
    own = _DIVISION_ERROR if ufunc is np.sqrt else _LIBRARY_ERROR
    result = arithmetic.rounded(value, carried + own * arithmetic.working_eps * size)
    if ufunc is not np.sqrt or value.dtype.kind == "c":
        return result
    # A root of at most 12 bits is squared without rounding, so the comparison can be trusted.
    is_short = np.frexp(value)[0] * 2**12 % 1 == 0
    is_perfect_square = is_short & (value * value == x.value)
    return _exact_where(is_perfect_square & (x.error == 0), result)


def _function_of_two(ufunc: np.ufunc, value: Array, x: Bounded, y: Bounded) -> Bounded:
    arithmetic = x.arithmetic
    size = np.abs(value)
    x_size = np.abs(x.value)
    y_size = np.abs(y.value)
    if ufunc in (np.add, np.subtract):
        return arithmetic.rounded(value, x.error + y.error)
    if ufunc is np.multiply:
        return arithmetic.rounded(value, x_size * y.error + x.error * (y_size + y.error))
    if ufunc is np.matmul:
        own = arithmetic.accumulation(x.shape[-1] + 1) * (_COMPLEX_STEPS if value.dtype.kind == "c" else 1)
        return arithmetic.rounded(value, x_size @ y.error + (x.error + own * x_size) @ (y_size + y.error))
    if ufunc is np.divide:
        carried = (x.error + size * y.error) / np.maximum(y_size - y.error, 0)
        result = arithmetic.rounded(value, carried + _DIVISION_ERROR * arithmetic.working_eps * size)
        if value.dtype.kind == "c":
            return result
        is_by_a_power_of_two = np.frexp(y_size)[0] == 0.5
        underflows = (size < arithmetic.format.smallest_normal) & (x.value != 0)
        return _exact_where(is_by_a_power_of_two & (carried == 0) & ~underflows, result)
    if ufunc is np.power:
        return _power(value, x, y)
    raise TypeError(f"No error bound is known for numpy.{ufunc.__name__}")


def _power(value: Array, x: Bounded, y: Bounded) -> Bounded:
    """Computed as exp(y * log(x)), it magnifies the rounding of that product."""
    arithmetic = x.arithmetic
    is_complex = value.dtype.kind == "c"
    x_size = np.abs(x.value)
    y_size = np.abs(y.value)
    log_size = np.nan_to_num(np.abs(np.log(x.value if is_complex else x_size)), posinf=0)
    carried = np.nan_to_num(y_size * x.error / x_size) + log_size * y.error
    own = arithmetic.working_eps * _LIBRARY_ERROR * (1 + y_size * log_size)
    if is_complex:
        own = own + arithmetic.unit * y_size * (1 + log_size)
        is_a_power_of_zero = (x.value == 0) & (y.value.imag != 0)
        direction_is_lost = ~(own < 1) | is_a_power_of_zero
    else:
        # The sign depends on whether the exponent is odd.
        direction_is_lost = (x.value < 0) & (y.error >= 0.5)
    error = np.where(value == 0, 0, np.abs(value) * (carried + own))
    return arithmetic.rounded(value, np.where(direction_is_lost, np.inf, error))


def plain(array: Any) -> Array:
    """The values alone, for the parts of a reference that choose rather than compute."""
    return array.value if isinstance(array, Bounded) else np.asarray(array)


def moved(array: Any, move: Callable[[Array], Any]) -> Any:
    return array.moved(move) if isinstance(array, Bounded) else move(array)


def masked(array: Bounded, keep: Array, otherwise: float = 0.0) -> Bounded:
    """`array` where `keep` holds, and an exact constant elsewhere."""
    return Bounded(np.where(keep, array.value, otherwise), np.where(keep, array.error, 0), array.arithmetic)
