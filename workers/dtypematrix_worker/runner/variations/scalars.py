"""A call's Python floats, each in turn at a boundary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..judge.calls import Call, Evaluate
from ..judge.ranges import NumberRange
from . import edges

_NEGATIVE = -1.5
# No int64 holds it, and every float with float32's range does.
_PAST_INT64 = 3 * 2**62
# Each float rounds one of these up, and the other down.
_INEXACT = (0.1, 0.35)
_MOST = 4


@dataclass(frozen=True)
class Scalar:
    """One of a call's fractions. An elementwise call is on vectors."""

    call: Call
    index: int

    def set_to(self, value: float) -> Call:
        return self.call.with_fraction(self.index, value)


def _leaves_the_shape(scalar: Scalar, evaluate: Evaluate) -> bool:
    """The step of an `arange` does not, and at a boundary it would ask for all memory."""
    first, second = (evaluate(scalar.set_to(each)) for each in (0.25, 0.75))
    return bool(first and second and [each.shape for each in first] == [each.shape for each in second])


def scalars_of(calls: Sequence[Call], evaluate: Evaluate) -> list[Scalar]:
    """One for each argument that is a float in some call."""
    by_name: dict[str, Scalar] = {}
    for call in calls:
        for index, name in enumerate(call.fraction_names):
            if name not in by_name and len(by_name) < _MOST and _leaves_the_shape(Scalar(call, index), evaluate):
                vectors = edges.as_elementwise(call, evaluate)
                by_name[name] = Scalar(replace(vectors, is_elementwise=True) if vectors else call, index)
    return list(by_name.values())


def _on_values(call: Call, values: Sequence[float]) -> Call:
    data = tuple(np.roll(values, shift) for shift in range(len(call.data_positions)))
    return edges.in_body_and_tail(edges.on_vectors(call, data))


def at_boundaries(scalar: Scalar, numbers: NumberRange) -> Iterator[Call]:
    if scalar.call.is_elementwise:
        scalar = replace(scalar, call=_on_values(scalar.call, edges.everyday_values(numbers)))
    yield scalar.set_to(0.0)
    yield scalar.set_to(_NEGATIVE)
    if numbers.highest > _PAST_INT64 and (scalar.call.is_elementwise or not scalar.call.data_positions):
        # Every dtype may lose the integer in the same way, so the reference is given the float.
        yield replace(scalar.set_to(_PAST_INT64), readings=(scalar.set_to(float(_PAST_INT64)).fractions,))


def rounding_to_an_element(scalar: Scalar, numbers: NumberRange) -> Iterator[Call]:
    """As in `x == 0.1`. A kernel may round the scalar to the dtype or not, but must do the same for each element."""
    for value in _INEXACT if scalar.call.is_elementwise and numbers.bits < 64 else ():
        nearest = float(numbers.round(value))
        readings = (nearest, float(np.float32(value)), value)
        call = _on_values(scalar.set_to(value), [nearest, -nearest, 1.0])
        yield replace(call, readings=tuple(scalar.set_to(each).fractions for each in dict.fromkeys(readings)))
