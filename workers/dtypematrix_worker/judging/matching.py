"""Which elements of an output are right."""

from dataclasses import replace

import numpy as np

from dtypematrix_worker.judging.expectations import Expected
from dtypematrix_worker.records.number_formats import FLOAT32, Array, Format
from dtypematrix_worker.records.op import Case


def accepted_range(expected: Expected, fmt: Format) -> tuple[Array, Array]:
    """The lowest and highest right value of each element of a real output."""
    value, error = expected.value, expected.error
    if not fmt.is_integral and fmt.precision == 1:
        # With no significand bit there is no even neighbour, so a tie may go either way.
        error = np.abs(value) * FLOAT32.eps + (0 if error is None else error)
    if error is None or fmt.is_integral:
        nearest = fmt.round(value)
        return nearest, nearest
    error = np.where(np.isfinite(value), np.where(np.isnan(error), np.inf, error), 0)
    low, high = fmt.round(np.stack([value - error, value + error]))
    return np.asarray(low), np.asarray(high)


def unchecked(expected: Expected, fmt: Format) -> Array:
    """Where any value is right, because the op or the format defines none."""
    free, value = expected.free, expected.value
    if fmt.is_integral:
        return free
    if fmt.kind == "complex":
        return free if expected.error is None else free | ~np.isfinite(value)
    if not fmt.has_nan:
        free = free | np.isnan(value)
    return free if fmt.signed else free | (value < fmt.min)


def _real_matches(expected: Expected, observed: Array, fmt: Format, case: Case) -> Array:
    low, high = accepted_range(expected, fmt)
    right: Array = (low <= observed) & (observed <= high)
    if fmt.is_integral:
        return right
    value = expected.value
    if case.signed_zeros and fmt.has_negative_zero:
        right = right & ((value != 0) | (np.signbit(value) == np.signbit(observed)))
    right = right | (np.isnan(value) & np.isnan(observed))
    if fmt.bits <= 8 or case.trait == "overflow":
        may_saturate = np.isfinite(value) | (not fmt.has_inf) | (fmt.bits <= 8 and case.trait == "overflow")
        above, below = high == np.inf, low == -np.inf
        right = right | (may_saturate & ((above & (observed == fmt.max)) | (below & (observed == -fmt.max))))
        if not fmt.has_inf or case.trait == "overflow":
            right = right | ((above | below) & np.isnan(observed))
    if expected.error is not None:
        right = right | (np.isfinite(value) & ~np.isfinite(expected.error))
    return right


def matches(expected: Expected, observed: Array, fmt: Format, case: Case) -> Array:
    with np.errstate(all="ignore"):
        if fmt.kind == "complex":
            real = _real_matches(replace(expected, value=expected.value.real), observed.real, fmt.part, case)
            right = real & _real_matches(replace(expected, value=expected.value.imag), observed.imag, fmt.part, case)
        else:
            right = _real_matches(expected, observed, fmt, case)
        return np.asarray(right | unchecked(expected, fmt))


def proves_little(expected: Expected, observed: Array, fmt: Format, case: Case) -> bool:
    """Nothing could be checked, or the tolerance would pass nonsense and the output needed that tolerance."""
    if not observed.size:
        return False
    free = unchecked(expected, fmt)
    if free.all():
        return bool(case.tensors)  # To make zeros in a format without one is to make the shape and the dtype.
    if expected.error is None or fmt.is_integral:
        return False
    with np.errstate(all="ignore"):
        checked = ~free & np.isfinite(expected.value)
        largest = np.abs(expected.value[checked]).max(initial=0)
        if not largest or np.mean(expected.error[checked] <= largest / 2) >= 0.5:
            return False
        within_an_ulp = replace(expected, error=np.full(observed.shape, largest * fmt.eps / 2))
    return not matches(within_an_ulp, observed, fmt, case).all()


def flushed(values: Array, fmt: Format, case: Case) -> Array:
    """The values on hardware that takes subnormals for zero.

    Such hardware flushes what is subnormal in the format that it computes in, which may be float16 but is never
    anything narrower.
    """
    if fmt.kind != "float":
        return values
    computed_in = fmt if fmt.bits == 16 and case.edge else fmt.working
    return np.where(np.abs(values) < computed_in.smallest_normal, np.copysign(0.0, values), values)
