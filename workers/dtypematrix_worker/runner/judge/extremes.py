"""What is still asked of a result at the two ends of its dtype's range: near zero, and where it overflows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .calls import Call
from .expected import Expected
from .ranges import NumberRange
from .tolerance import typical_size

_ANY_ERROR = 1e300


def guards_zeros(call: Call, given: NumberRange, output: NumberRange) -> bool:
    """A function of one 16-bit float is computed in float32, which has digits to spare near its zeros."""
    is_a_function_of_one = call.is_elementwise and len(call.operands) == 1 and not call.fractions
    return is_a_function_of_one and given == output and output.kind == "float" and output.bits == 16


def can_check_overflow(numbers: NumberRange) -> bool:
    """float16 overflows long before the float32 that kernels compute in. Nothing wider has such a margin."""
    return numbers.name == "float16"


def as_an_overflow(expected: Expected, numbers: NumberRange) -> Expected:
    """Among results that overflow, the others lose all their digits. None may be NaN, and the largest are infinite."""
    if not can_check_overflow(numbers):
        return replace(expected, is_free=True)
    sizes = np.abs(expected.value)
    is_far_beyond = sizes > 2 * numbers.highest + typical_size(sizes) / 4
    return replace(
        expected,
        error=np.where(is_far_beyond, sizes / 2, _ANY_ERROR),
        tolerance=None,
        is_free=expected.is_free | ~np.isfinite(sizes),
        checks_overflow=True,
    )
