"""One wrong case of one cell, and what its data say of the input and the error."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dtypematrix.answering.measurements import Measurement, Origin
from dtypematrix.names.modes import Mode
from dtypematrix.reports.format import CaseResult, Reproducer, Result
from dtypematrix.reports.inputs import magnitudes_in, number_in, shapes_in, size_of
from dtypematrix.reports.samples import ADDED_CASE

# Op, dtype and mode.
Cell = tuple[str, str, Mode]
Effect = Literal["crash", "dtype", "shape", "draws", "NaN", "infinity", "zero", "value"]
WRONG_STATUSES = ("incorrect", "crash")

# The kinds that several cases can show. Any other case is a kind of its own, such as `out-argument`.
ORDINARY = "ordinary-calls"
CRASH = "crash"
LOST_TERMS = "lost-terms"
OVERFLOW = "overflow"
UNDERFLOW = "underflow"
LOST_DIGITS = "lost-digits"

_LONG_CASES = ("real sizes", "terms that cancel", "other threads")
_TINY_CASES = ("signed zeros", "small values", "zero gradients", "tiny gradients")
_CASES_OF_VALUES = (
    *("extremes", "kinks", "every input", "every pair", "many values", "other ranks"),
    *("large values", "large mean", "constant rows", "large gradients"),
)
_EFFECTS: dict[str, Effect] = {
    "dtype": "dtype",
    "shape": "shape",
    "number of outputs": "shape",
    "distribution": "draws",
    "draws": "draws",
}


@dataclass(frozen=True, eq=False)
class Sighting:
    origin: Origin
    result: Result
    # For a wrong cell whose report lists no cases, one that stands for the cell.
    case: CaseResult

    @property
    def cell(self) -> Cell:
        return self.result.op, self.result.dtype, self.result.mode

    @property
    def smallest(self) -> CaseResult | Reproducer:
        """The smallest call that is known to show it."""
        reproducer = self.case.reproducer
        return reproducer if reproducer and reproducer.input else self.case

    @cached_property
    def effect(self) -> Effect:
        case = self.case
        if case.status == "crash":
            return "crash"
        if case.difference and case.difference.kind in _EFFECTS:
            return _EFFECTS[case.difference.kind]
        expected, observed = number_in(case.expected), number_in(case.observed)
        if observed is None or expected is None:
            return "value"
        if math.isnan(size_of(observed)):
            return "NaN"
        if math.isinf(size_of(observed)):
            return "infinity"
        return "zero" if not observed and expected else "value"

    @property
    def is_long(self) -> bool:
        return self.case.name.startswith(_LONG_CASES)

    @property
    def is_about_values(self) -> bool:
        return self.case.name.endswith(_CASES_OF_VALUES)

    @property
    def longest_axis(self) -> int:
        return max((length for shape in shapes_in(self.smallest.input) for length in shape), default=0)

    @cached_property
    def largest_input(self) -> float:
        return max(magnitudes_in(self.case.input, self.result.dtype), default=0)

    @property
    def _is_tiny(self) -> bool:
        begins_with_zero = magnitudes_in(self.case.input, self.result.dtype)[:1] == [0]
        return self.case.name in _TINY_CASES or (self.case.name == "constant rows" and begins_with_zero)

    @cached_property
    def kind(self) -> str:
        """The kind of input, together with the kind of error."""
        if self.effect == "crash":
            return CRASH
        if self.case.kind == "ordinary":
            return ORDINARY
        has_left_the_range = self.effect in ("NaN", "infinity", "zero")
        if self.effect == "value" or has_left_the_range:
            if self._is_tiny:
                return UNDERFLOW
            if self.is_long:
                return OVERFLOW if has_left_the_range else LOST_TERMS
            if self.is_about_values:
                # An optimiser whose squares overflow takes no step, and a zero from small inputs is a cancellation.
                is_cancelled = self.effect == "zero" and self.largest_input < 1
                has_overflowed = (has_left_the_range and not is_cancelled) or self.case.name == "large gradients"
                return OVERFLOW if has_overflowed else LOST_DIGITS
        name, _, _ = self.case.name.removeprefix(ADDED_CASE).partition(",")
        return re.sub(r"\W+", "-", name.lower()).strip("-")


def wrong_case(result: Result) -> CaseResult | None:
    """The ordinary case that makes the cell `incorrect` or `crash`, if it is either."""
    if result.status not in WRONG_STATUSES:
        return None
    wrong = [each for each in result.cases if each.kind == "ordinary" and each.status == result.status]
    with_a_script_first = sorted(wrong, key=lambda each: each.reproducer is None)
    return next(iter(with_a_script_first), CaseResult(name="any call", status=result.status, reason=result.reason))


def sightings_in(measurement: Measurement) -> Iterator[Sighting]:
    """The caveats of a cell that is wrong in ordinary calls add nothing to that."""
    ordinary = wrong_case(measurement.result)
    for case in [ordinary] if ordinary else measurement.result.serious_caveats:
        yield Sighting(measurement.origin, measurement.result, case)
