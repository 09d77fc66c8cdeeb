"""A fault in plain words, from its worst sighting."""

import math

from dtypematrix.faults.sightings import CRASH, LOST_DIGITS, LOST_TERMS, ORDINARY, OVERFLOW, UNDERFLOW, Sighting
from dtypematrix.names.modes import MODES
from dtypematrix.reports.inputs import number_in, size_of

_GIVES = {
    "dtype": "gives the wrong dtype",
    "shape": "gives the wrong shape",
    "draws": "draws from the wrong distribution",
    "NaN": "gives NaN",
    "infinity": "gives infinity",
    "zero": "gives zero",
    "value": "gives wrong values",
    "crash": "crashes",
}
# A sum of ones in float8_e5m2 stalls there. A smaller power of two is a mean, or chance.
_LOWEST_STALL = 8
_SHORT = 100
_WITH_A_STRIDED_OUT = "with a strided out="
_WHEN = {"out-argument": "with out=", "other-layouts": "on strided input", "in-place": "in place"}
# By the words that describe an input, the layouts that nobody would call strided.
_LAYOUTS = {"channels last": "on channels-last input", "unaligned": "on unaligned input"}


def _roughly(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e7 else f"{number:.2g}"


def _stalls_at(sighting: Sighting) -> float | None:
    """Adding does nothing to a sum whose ulp is more than twice a term, and that first happens at a power of two."""
    expected, observed = number_in(sighting.smallest.expected), number_in(sighting.smallest.observed)
    if expected is None or observed is None or not _LOWEST_STALL <= size_of(observed) < size_of(expected):
        return None
    return size_of(observed) if math.log2(size_of(observed)).is_integer() else None


def _drift(sighting: Sighting) -> str:
    expected, observed = number_in(sighting.smallest.expected), number_in(sighting.smallest.observed)
    share = size_of(observed - expected) / size_of(expected) if expected and observed is not None else math.inf
    return f"is out by {share:.0%}" if 0.01 <= share < 10 else "drifts"


def _length(sighting: Sighting) -> str:
    """A long axis need not be summed, as in `grid_sample`."""
    length = sighting.longest_axis
    if sighting.case.name == "terms that cancel":
        return f"over {length:,} terms that cancel" if length > _SHORT else "over many terms that cancel"
    return f"on an axis of {length:,}" if length > _SHORT else "at real sizes"


def _what_happens(sighting: Sighting) -> str:
    gives = _GIVES[sighting.effect]
    if sighting.kind == LOST_TERMS:
        stall = _stalls_at(sighting)
        return f"has sums that stall at {_roughly(stall)}" if stall else f"{_drift(sighting)} {_length(sighting)}"
    if sighting.kind == UNDERFLOW:
        return f"{gives} for zeros or tiny values"
    if sighting.kind == OVERFLOW and sighting.is_long:
        return f"{gives} {_length(sighting)}"
    at_inputs = f" for inputs near {_roughly(sighting.largest_input)}" if sighting.largest_input else ""
    if sighting.kind == OVERFLOW:
        return f"{gives}{at_inputs}"
    if sighting.kind == LOST_DIGITS:
        return f"loses its digits{at_inputs}"
    if sighting.kind == ORDINARY or (sighting.kind == CRASH and sighting.case.kind == "ordinary"):
        return f"{gives} in ordinary calls"
    described = sighting.case.input or ""
    if described.startswith(_WITH_A_STRIDED_OUT):
        return f"{gives} {_WITH_A_STRIDED_OUT}"
    layouts = [phrase for words, phrase in _LAYOUTS.items() if words in described]
    if sighting.kind == "other-layouts" and layouts:
        return f"{gives} {layouts[0]}"
    return f"{gives} {_WHEN.get(sighting.kind, f'({sighting.case.name})')}"


def title_of(sighting: Sighting) -> str:
    """Such as "The gradient of layer_norm has sums that stall at 512 in bfloat16"."""
    op, dtype, mode = sighting.cell
    phrase = MODES[mode].phrase
    # An op's name keeps its small letter.
    subject = (phrase[0].upper() + phrase[1:]).format(op=op)
    return f"{subject} {_what_happens(sighting)} in {dtype}"
