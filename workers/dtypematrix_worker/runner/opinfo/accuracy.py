"""An elementwise entry's error in ulps, for the ops that have no record."""

from __future__ import annotations

import numpy as np

from ..judge.accuracy import BY_THE_CATALOGUE, Fields, accuracy_of
from ..judge.calls import Role
from .arguments import as_held
from .checking import EntryCheck
from .outside import numpy_function_of
from .tensors import range_of

# One rounding of the reference's input may move its result by this share of the dtype's epsilon.
_MOST_DOUBT = 0.01


def accuracy_in(check: EntryCheck) -> Fields | None:
    """For the call on every input, or on many, if it has no options and the catalogue names a reference for it."""
    call = check.call
    is_a_sweep = call.is_elementwise and not call.has_repeating_rows and not check.subject.backward
    if not is_a_sweep or call.seed.others or any(each.role is not Role.DATA for each in call.operands):
        return None
    numbers = range_of(check.dtype)
    if numbers.kind != "float" or numbers.bits == 64 or [each.numbers for each in check.outputs] != [numbers]:
        return None
    expected = check.expected()
    if [each.reference.kind for each in expected] != ["catalogue"]:
        return None
    exact = expected[0].value
    operands = [each.values for each in as_held(call, check.dtype).operands]
    # SciPy's Bessel functions round their phase, which leaves nothing of a result far from zero.
    moved = numpy_function_of(check.subject.info)(*(each * (1 + np.finfo(float).eps) for each in operands))
    is_in_doubt = np.isfinite(exact) & ~(np.abs(moved - exact) <= _MOST_DOUBT * numbers.eps * np.abs(exact))
    return accuracy_of(operands, check.outputs[0], exact, BY_THE_CATALOGUE, is_in_doubt)
