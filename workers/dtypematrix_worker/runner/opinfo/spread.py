"""Whether the input's own conditioning explains an error, found by ever wider searches with disturbed inputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..checks.calls import Call, PlannedCall
from ..checks.ranges import Array
from .arguments import build
from .comparison import EntryComparison
from .disturbance import BetweenKernels, Disturbance
from .evaluation import Subject
from .evidence import ReferenceValues
from .tensors import as_array, mapped, range_of

# How many pairs of disturbed runs, and how many roundings each is out by.
_ROUNDS = [(1, 1), (3, 1), (8, 2)]
_ROUNDS_AT_A_REAL_SIZE = [(1, 2)]
_ROUNDS_FOR_ELEMENTS = [(1, 1), (1, 1), (2, 2)]
# A few wrong elements among many may lie at a jump, such as the edge of a histogram's bin. A wider search finds that.
_ROUND_FOR_JUMPS = (16, 8)
_FEW = 0.05
# Among thousands of elements, the disturbances of a handful cancel by chance.
_ROUND_FOR_STRAGGLERS = (6, 3)
_HANDFUL = 0.001
# For integers, a nudge far too small to matter shows which indices hang on a tie.
_NUDGE = 2.0**-30
# A float64 result below this share of its terms is what is left when they cancel.
_RESIDUE = 2.0**-44


@dataclass
class Spread:
    subject: Subject
    planned: PlannedCall
    # The planned call in its plain form.
    call: Call
    dtype: Any
    is_a_sample: bool
    # One for each output. Their spreads are widened in place.
    comparisons: list[EntryComparison]

    @property
    def _wide(self) -> Any:
        return torch.complex128 if self.dtype.is_complex else torch.float64

    @property
    def _is_integral(self) -> bool:
        return range_of(self.dtype).is_integral

    def explains_the_errors(self, undisturbed: ReferenceValues | None) -> bool | None:
        """None if it cannot be measured, as when one rounding makes the input invalid."""
        if undisturbed is None or undisturbed.dtype != self._wide or len(undisturbed.values) != len(self.comparisons):
            return False if self._is_integral else None
        centres = [self.subject.comparable(each) for each in undisturbed.values]
        if self.subject.backward and not self.planned.is_elementwise:
            self._allow_for_cancellation(centres)
        if self.planned.keeps_ties and not self.subject.backward:
            self._allow_for_equal_terms(centres)
        for number, (pairs, roundings) in enumerate(self._rounds()):
            if not self._measure(centres, range(100 * number, 100 * number + pairs), roundings):
                return None
            if self._share_wrong() == 0:
                return True
        return False

    def _allow_for_cancellation(self, centres: list[Array]) -> None:
        """No disturbance moves a gradient that is zero by cancellation, but float64's residue shows what is lost."""
        for comparison, centre in zip(self.comparisons, centres):
            sizes = np.abs(centre)
            residue = sizes[sizes < _RESIDUE].max(initial=0)
            lost = residue * comparison.tolerance.precision.eps / np.finfo(float).eps
            comparison.spread = np.maximum(comparison.spread, lost)

    def _allow_for_equal_terms(self, centres: list[Array]) -> None:
        """Equal terms that cancel, as in a Fourier transform, still cancel when disturbed. They may leave one ulp."""
        constants = self.call.operands[self.call.data_positions[0]].values
        term = np.abs(constants).max(initial=0)
        for comparison, centre in zip(self.comparisons, centres):
            tolerance = comparison.tolerance
            if tolerance.output.is_integral or centre.shape != comparison.expected.shape:
                continue
            has_cancelled = np.abs(centre) < _RESIDUE * term
            # The tolerance multiplies a spread by its slack.
            one_ulp = term * tolerance.precision.working_eps / tolerance.slack
            comparison.spread = np.maximum(comparison.spread, np.where(has_cancelled, one_ulp, 0.0))

    def _share_wrong(self) -> float:
        return max(float(each.wrong().mean()) for each in self.comparisons if each.observed.size)

    def _rounds(self) -> Iterator[tuple[int, int]]:
        if self.planned.terms:
            yield from _ROUNDS_AT_A_REAL_SIZE
        elif self.planned.is_elementwise:
            yield from _ROUNDS_FOR_ELEMENTS
            if self._share_wrong() <= _HANDFUL and self._errors_are_finite():
                yield _ROUND_FOR_STRAGGLERS
        elif self.is_a_sample or self._errors_are_finite():
            yield from _ROUNDS
            if self._share_wrong() <= _FEW:
                yield _ROUND_FOR_JUMPS
        else:
            yield _ROUNDS[0]

    def _errors_are_finite(self) -> bool:
        """No wider search would explain a NaN or an infinity."""
        return all(np.isfinite(each.observed[each.wrong()]).all() for each in self.comparisons)

    def _disturbed(self, share: float, seed: int) -> list[Array] | None:
        may_underflow = self.planned.terms > 0 or self.subject.backward
        floor = range_of(self.dtype).smallest / 2 if may_underflow else 0.0
        # A gradient at equal values is a difference of large terms, which each round in their own way.
        keeps_ties = self.planned.keeps_ties and not self.subject.backward
        disturbance = Disturbance(share, seed, self.planned.is_elementwise, keeps_ties, floor)
        torch.default_generator.manual_seed(0)
        try:
            arguments = mapped(build(self.call, self._wide, via=self.dtype), disturbance.of_an_argument)
            with BetweenKernels(disturbance, self.subject.backward):
                return [self.subject.comparable(as_array(each)) for each in self.subject.on(self.call, arguments)]
        except Exception:
            return None

    def _measure(self, centres: list[Array], seeds: range, roundings: int) -> bool:
        rounding = max(each.tolerance.precision.rounding for each in self.comparisons)
        share = min(roundings * rounding or _NUDGE, 0.5)
        for seed, sign in ((seed, sign) for seed in seeds for sign in (1, -1)):
            run = self._disturbed(sign * share, seed)
            if run is None and not self._is_integral:
                return False
            for comparison, centre, moved in zip(self.comparisons, centres, run or []):
                if moved.shape == centre.shape == comparison.expected.shape and self._may_move(comparison, moved):
                    distance = _distance(moved, centre)
                    # A large call gets few runs, in which some results happen to stay where they are.
                    typical = np.median(distance) if self.planned.terms and distance.size else 0.0
                    comparison.spread = np.maximum(comparison.spread, np.maximum(distance, typical))
        return True

    def _may_move(self, comparison: EntryComparison, moved: Array) -> bool:
        output = comparison.tolerance.output
        if not output.is_integral:
            return True
        if self._is_integral:
            # An output that stays an integer when the input is a float is an index, and a tie leaves it open.
            return moved.dtype.kind == "i" and output.kind != "bool"
        # Comparing two tensors involves no rounding. Comparing with a Python number or a tolerance does.
        return not self.planned.is_elementwise or self.call.seed.has_a_fraction or "close" in self.subject.info.name


def _distance(moved: Array, centre: Array) -> Array:
    """Zero between equal infinities or two NaNs, and infinite between any other pair that is not finite."""
    is_same = (moved == centre) | (np.isnan(moved) & np.isnan(centre))
    distance = np.nan_to_num(np.abs(moved * 1.0 - centre), nan=np.inf, posinf=np.inf)
    return np.where(is_same, 0.0, distance)
