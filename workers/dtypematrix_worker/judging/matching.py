"""Which elements of an output are right."""

from dataclasses import replace

import numpy as np

from dtypematrix_worker.judging.expectations import Expected
from dtypematrix_worker.records.number_formats import FLOAT32, Array, Format, from_parts
from dtypematrix_worker.records.op import Case
from dtypematrix_worker.runner.checks.tolerance import holds


def accepted_range(expected: Expected, fmt: Format) -> tuple[Array, Array]:
    """The lowest and highest right value of each element of a real output."""
    value = expected.value
    error = expected.error
    if not fmt.is_integral and fmt.precision == 1:
        # With no significand bit there is no even neighbour, so a tie may go either way.
        error = np.abs(value) * FLOAT32.eps + (0 if error is None else error)
    if error is None or fmt.is_integral:
        nearest = fmt.round(value)
        return nearest, nearest
    error = np.where(np.isnan(error), np.inf, error)
    error = np.where(np.isfinite(value), error, 0)
    low, high = fmt.round(np.stack([value - error, value + error]))
    return np.asarray(low), np.asarray(high)


def unchecked(expected: Expected, fmt: Format) -> Array:
    """Where any value is right, because the op or the format defines none."""
    free = expected.free
    value = expected.value
    if fmt.is_integral:
        return free
    if fmt.kind == "complex":
        # Libraries do not agree on complex numbers that are not finite, or that become so.
        return free if expected.error is None else free | ~holds(fmt.numbers, value, expected.error)
    if not fmt.has_nan:
        free = free | np.isnan(value)
    return free if fmt.signed else free | (value < fmt.min)


def _overflows_acceptably(value: Array, low: Array, high: Array, observed: Array, fmt: Format, case: Case) -> Array:
    """Where the right value is out of range, and the output is one of the other usual answers to that."""
    is_narrow = fmt.bits <= 8
    # Such a case is there to record what the device does, so it accepts every usual answer.
    records_overflow = case.trait == "overflow"
    if not is_narrow and not records_overflow:
        return np.zeros(observed.shape, bool)
    is_above = high == np.inf
    is_below = low == -np.inf

    saturates = (is_above & (observed == fmt.max)) | (is_below & (observed == -fmt.max))
    infinity_may_saturate = not fmt.has_inf or (is_narrow and records_overflow)
    if not infinity_may_saturate:
        saturates = saturates & np.isfinite(value)
    if fmt.has_inf and not records_overflow:
        return np.asarray(saturates)
    becomes_nan = (is_above | is_below) & np.isnan(observed)
    return np.asarray(saturates | becomes_nan)


def _real_matches(expected: Expected, observed: Array, fmt: Format, case: Case) -> Array:
    low, high = accepted_range(expected, fmt)
    right: Array = (low <= observed) & (observed <= high)
    if fmt.is_integral:
        return right
    value = expected.value
    if case.signed_zeros and fmt.has_negative_zero:
        is_the_wrong_zero = (value == 0) & (np.signbit(value) != np.signbit(observed))
        right = right & ~is_the_wrong_zero
    both_are_nan = np.isnan(value) & np.isnan(observed)
    right = right | both_are_nan | _overflows_acceptably(value, low, high, observed, fmt, case)
    if expected.error is not None:
        has_no_bound = np.isfinite(value) & ~np.isfinite(expected.error)
        right = right | has_no_bound
    return right


def matches(expected: Expected, observed: Array, fmt: Format, case: Case) -> Array:
    with np.errstate(all="ignore"):
        if fmt.kind == "complex":
            real = _real_matches(replace(expected, value=expected.value.real), observed.real, fmt.part, case)
            imag = _real_matches(replace(expected, value=expected.value.imag), observed.imag, fmt.part, case)
            right = real & imag
        else:
            right = _real_matches(expected, observed, fmt, case)
        return np.asarray(right | unchecked(expected, fmt))


def proves_little(expected: Expected, observed: Array, fmt: Format, case: Case) -> bool:
    """Nothing could be checked, or the tolerance would pass nonsense and the output needed that tolerance."""
    if not observed.size:
        return False
    free = unchecked(expected, fmt)
    if free.all():
        # An op without inputs, such as zeros in a format that has no zero, is right if its shape and dtype are.
        return bool(case.tensors)
    if expected.error is None or fmt.is_integral:
        return False
    with np.errstate(all="ignore"):
        checked = ~free & np.isfinite(expected.value)
        largest = np.abs(expected.value[checked]).max(initial=0)
        if not largest:
            return False
        is_tight = expected.error[checked] <= largest / 2
        if is_tight.mean() >= 0.5:
            return False
        within_an_ulp = replace(expected, error=np.full(observed.shape, largest * fmt.eps / 2))
    return not matches(within_an_ulp, observed, fmt, case).all()


def flushed(values: Array, fmt: Format, case: Case) -> Array:
    """The values on hardware that takes subnormals for zero.

    Such hardware flushes what is subnormal in the format that it computes in, which may be float16 but is never
    anything narrower.
    """
    if fmt.is_integral:
        return values
    if fmt.kind == "complex":
        return from_parts(flushed(values.real, fmt.part, case), flushed(values.imag, fmt.part, case))
    computed_in = fmt if fmt.bits == 16 and case.edge else fmt.working
    return np.where(np.abs(values) < computed_in.smallest_normal, np.copysign(0.0, values), values)
