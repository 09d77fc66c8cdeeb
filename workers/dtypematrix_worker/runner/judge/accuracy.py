"""How far an elementwise op's results are from the exact ones, in ulps. It decides no status."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

from .expected import Output
from .judging import number
from .ranges import Array, NumberRange

# The fields of a report's `Accuracy`, in built-in types.
Fields = dict[str, Any]
BY_THE_CATALOGUE = "NumPy or SciPy in float64, as torch's catalogue names it"

# The profile's bands are narrowest around 1, where most values are.
_OUTWARDS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512)
_EXPONENTS = sorted({0, *_OUTWARDS, *(-each for each in _OUTWARDS)})
# The reference's last bit differs from one processor to another. That must not turn 0.5 into 0.501.
_NOISE = 1e-6
_THREE_DIGITS = Context(prec=3, rounding=ROUND_CEILING)
# An error in float64 may be more ulps than a float holds.
_MOST_ULPS = 1e300


def _rounded_up(ulps: float) -> float:
    if ulps < _NOISE:
        return 0.0
    return float(_THREE_DIGITS.create_decimal_from_float(float(ulps) * (1 - _NOISE)))


def _ulps(observed: Array, exact: Array, numbers: NumberRange) -> Array:
    """An ulp is the gap between the dtype's values at the exact result."""
    _, exponent = np.frexp(np.maximum(np.abs(exact), numbers.smallest_normal))
    error = np.ldexp(np.abs(observed - exact) / numbers.eps, 1 - exponent)
    return np.asarray(np.minimum(error, _MOST_ULPS), np.float64)


@dataclass(frozen=True)
class _Errors:
    operands: Sequence[Array]
    # The exact result, rounded to the dtype.
    nearest: Array
    observed: Array
    # NaN where either result is not finite.
    ulps: Array
    is_wrong_about_finiteness: Array

    def _input(self, index: np.intp) -> list[str]:
        return [number(each[index]) for each in self.operands]

    def summary(self, where: Array) -> Fields:
        fields: Fields = {"inputs": int(where.sum())}
        if (wrong := where & self.is_wrong_about_finiteness).any():
            fields |= {"non_finite": int(wrong.sum()), "non_finite_input": self._input(wrong.argmax())}
        ulps = np.where(where & ~np.isnan(self.ulps), self.ulps, -1)
        if ulps.max() < 0:
            return fields
        if not (largest := _rounded_up(ulps.max())):
            return fields | {"ulps": 0.0}
        # Of errors that differ only by noise, as those of x and -x may, the first stands for all.
        index = (ulps >= ulps.max() * (1 - _NOISE)).argmax()
        values = {"expected": number(self.nearest[index]), "observed": number(self.observed[index])}
        return fields | {"ulps": largest, "input": self._input(index), **values}

    def profile(self, where: Array, numbers: NumberRange) -> Fields:
        lowest = int(np.frexp(numbers.smallest_normal)[1]) - 1
        highest = int(np.frexp(numbers.highest)[1])
        exponents = [lowest, *(each for each in _EXPONENTS if lowest < each < highest), highest]
        is_shown = where & ~np.isnan(self.ulps) & (self.operands[0] != 0)
        inputs = self.operands[0][is_shown]
        bands = np.searchsorted(exponents, np.frexp(inputs)[1]) - 1
        count = len(exponents) - 1
        largest = np.full(2 * count, -1.0)
        np.maximum.at(largest, bands + count * (inputs > 0), self.ulps[is_shown])
        figures = [None if each < 0 else _rounded_up(each) for each in largest]
        return {"exponents": exponents, "negative": figures[:count], "positive": figures[count:]}


@np.errstate(all="ignore")
def accuracy_of(
    operands: Sequence[Array], output: Output, exact: Array, reference: str, is_free: Array | bool = False
) -> Fields | None:
    """The operands are vectors in the output's dtype, and `exact` is of a higher precision than that."""
    numbers = output.numbers
    observed = output.values
    if not observed.shape == exact.shape == operands[0].shape:
        return None
    nearest = numbers.round(exact)
    is_finite = numbers.holds(nearest)
    # float8_e4m3fn has no infinity, so no result is the right one for an overflow.
    has_a_right_result = is_finite | (np.isnan(nearest) & numbers.has_nan) | (np.isinf(nearest) & numbers.has_inf)
    counts = has_a_right_result & ~np.asarray(is_free)
    has_a_distance = is_finite & np.isfinite(observed)
    is_the_same = (observed == nearest) | (np.isnan(observed) & np.isnan(nearest))
    ulps = np.where(has_a_distance, _ulps(observed, exact, numbers), np.nan)
    errors = _Errors(operands, nearest, observed, ulps, ~has_a_distance & ~is_the_same)

    # A flushed subnormal is out by up to 2^23 ulps in float32, which would hide every other error.
    is_tiny = (np.abs(exact) < numbers.smallest_normal) & (observed != exact)
    for each in operands:
        is_tiny |= (np.abs(each) < numbers.smallest_normal) & (each != 0)
    main = errors.summary(counts & ~is_tiny)
    if "ulps" not in main:
        return None
    return main | {
        "subnormal": errors.summary(counts & is_tiny) if (counts & is_tiny).any() else None,
        "is_exhaustive": numbers.bits * len(operands) <= 16,
        "reference": reference,
        "profile": errors.profile(counts & ~is_tiny, numbers) if main["ulps"] else None,
    }
