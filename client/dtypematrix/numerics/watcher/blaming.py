"""Which call is to blame for what is wrong with a tensor.

Each result is held to the original's. If it is wrong and its call made no great error of its own, it inherits the
blame of its inputs. So an overflow that does no harm, as in a mask, is forgotten, and one that does is followed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Callable, NamedTuple

import torch

from .own_error import Repetition
from .sites import CallSite
from .summaries import Summary

CAST = "_to_copy"
_ADDING = ("add", "sub", "addcdiv", "addcmul", "lerp")
_SUMMING = ("sum", "mean", "index_add", "scatter_add", "index_put", "embedding_dense_backward", "cumsum", "nll_loss")
# They round nothing.
_MOVING = (
    *("cat", "stack", "clone", "copy", "index", "index_select", "gather", "repeat", "masked_fill", "where", "neg"),
    *("relu", "threshold_backward", "max_pool2d_with_indices"),
)
# A call that makes an error so many times greater has magnified it.
_MAGNIFIES = 4
# A sum of fewer terms cannot stall.
_LONG_SUM = 32
# A kernel whose own error is so many times the dtype's epsilon does worse than round.
_WORSE_THAN_ROUNDING = 4


class Blame(NamedTuple):
    cause: str
    site: CallSite
    # The fields of a fault that give its values.
    values: dict[str, Any]
    magnifier: CallSite | None = None

    @property
    def is_only_rounding(self) -> bool:
        return self.cause in ("lost digits", "rounding adds up")


class TensorStanding(NamedTuple):
    """What is known of a tensor in the converted run."""

    error: float
    distance: float
    largest: float
    # The last call that rounded it.
    rounded_at: CallSite
    # Only if it is wrong.
    blame: Blame | None = None
    # Where its infinities or NaN came from, harmless or not, and how grave they are.
    nonfinite: Blame | None = None
    gravity: int = 0
    # Where it got zeros that the original lacks.
    zeros: Blame | None = None
    is_a_weight: bool = False
    # How many times running this one line has added to it.
    terms: int = 0


def _gravity(summary: Summary) -> int:
    return 3 if summary.nans else 2 if summary.positive_infinities else int(summary.negative_infinities > 0)


class Judgement:
    """Of one result of one call. There is no original where this dtype takes another path, and for a cast."""

    def __init__(
        self,
        site: CallSite,
        result: Any,
        summaries: tuple[Summary, Summary | None],
        inputs: Sequence[TensorStanding],
        repetition: Repetition,
        exact: Callable[[], Summary | None],
    ) -> None:
        self._site = site
        self._result = result
        self._got, self._original = summaries
        self._inputs = inputs
        self._repetition = repetition
        self._find_the_exact = exact
        self._limits = torch.finfo(result.dtype)
        self._worst_input = max(inputs, key=self._weight, default=None)
        self._inherited = max((each.error for each in inputs), default=0.0)
        earlier = [each.terms for each in inputs if each.rounded_at == site]
        self._terms = 1 + max(earlier, default=0) if site.op in _ADDING else 0

    @cached_property
    def exact(self) -> Summary:
        return self._find_the_exact() or self._got

    @cached_property
    def _own_error(self) -> float:
        return self._got.error_from(self.exact)

    @cached_property
    def _error(self) -> float:
        if self._original:
            return self._got.error_from(self._original)
        return max(self._own_error, self._inherited)

    def _weight(self, standing: TensorStanding) -> float:
        """A small term of a sum matters little, however wrong it is."""
        return standing.distance if self._site.op in _ADDING else standing.error

    def _blame(self, cause: str, **values: Any) -> Blame:
        return Blame(cause, self._site, {"size": self._got.size, **values})

    def _of_the_kernel(self) -> Blame:
        is_a_sum = self._site.op.startswith(_SUMMING) and not self._got.nonfinite
        values = {"exact": self.exact.largest, "got": self._got.largest, "count": self._got.nonfinite}
        return self._blame("stalled sum" if is_a_sum else "kernel", error=self._own_error, **values)

    def _of_an_underflow(self) -> Blame:
        constant = self._repetition.constant
        lost = max(0, self._got.zeros - self.exact.zeros)
        if self._site.op in ("add", "clamp", "clamp_min") and constant and abs(constant) < self._limits.tiny:
            return self._blame("constant rounds away", constant=constant, count=lost)
        return self._blame("underflow", exact=self.exact.typical, count=lost, error=self._own_error)

    def _of_its_own_error(self) -> Blame:
        # A dtype with no infinity stops at its largest number.
        if self.exact.largest > self._limits.max:
            return self._source_of_nonfinite_values() or self._blame("overflow", exact=self.exact.largest)
        if self.exact.typical < self._limits.tiny:
            return self._of_an_underflow()
        if self._own_error > _WORSE_THAN_ROUNDING * self._limits.eps:
            return self._of_the_kernel()
        return self._blame("lost digits", exact=self._got.largest, error=self._own_error)

    def _of_a_magnified_error(self) -> Blame:
        source = self._worst_input
        if source is None:
            return self._blame("lost digits", exact=self._got.largest, error=self._error)
        values = {"exact": source.largest, "error": source.error, "magnified_to": self._error}
        values["is_of_a_weight"] = source.is_a_weight
        return Blame("lost digits", source.rounded_at, values, self._site)

    def _of_rounding(self) -> Blame:
        if self._terms >= _LONG_SUM:
            terms = [each.largest for each in self._repetition.operands_like(self._result)]
            term = self._repetition.constant or min(terms, default=None)
            return self._blame("stalled sum", got=self._got.largest, term=term, error=self._error)
        # Keeping a ReLU in float32 would change nothing.
        site = self._worst_input.rounded_at if self._site.op in _MOVING and self._worst_input else self._site
        return self._blame("rounding adds up", error=self._error)._replace(site=site)

    def _source_of_zeros(self) -> Blame | None:
        # A divisor comes last.
        inherited = next((each.zeros for each in reversed(self._inputs) if each.zeros), None)
        excess = self._got.zeros - (self._original or self.exact).zeros
        if excess <= 0:
            return None if self._original or not self._got.zeros else inherited
        if 2 * (self._got.zeros - self.exact.zeros) >= excess:
            return self._of_an_underflow()
        return inherited or self._inherited_blame() or self._of_a_magnified_error()

    def _source_of_nonfinite_values(self) -> Blame | None:
        if not self._got.nonfinite:
            return None
        carried = max((each for each in self._inputs if each.nonfinite), key=lambda each: each.gravity, default=None)
        if carried and carried.gravity > 1:
            return carried.nonfinite
        if (made := self._got.nonfinite - self.exact.nonfinite) > 0:
            earlier = self._inherited_blame()
            if earlier and earlier.cause == "overflow":
                return earlier  # It was clamped on the way, as in T5, and has made these inputs wrong.
            if self.exact.peak > self._limits.max:
                return self._blame("overflow", exact=self.exact.peak, count=made)
            return self._of_the_kernel()
        if carried:
            return carried.nonfinite
        # float32 makes the same of these inputs, as in 0 / 0.
        if self._original and not self._got.nonfinite_beyond(self._original):
            return None
        zeros = next((each.zeros for each in reversed(self._inputs) if each.zeros), None)
        return zeros or self._inherited_blame() or (self._of_a_magnified_error() if self._original else None)

    def _inherited_blame(self) -> Blame | None:
        blamed = [each for each in self._inputs if each.blame]
        return max(blamed, key=self._weight).blame if blamed else None

    def _source_of_the_error(self) -> Blame:
        if 2 * self._own_error >= self._error:
            return self._of_its_own_error()
        inherited = self._inherited_blame()
        if inherited and not inherited.is_only_rounding:
            return inherited
        if self._error > _MAGNIFIES * self._inherited:
            return self._of_a_magnified_error()
        if inherited and (inherited.magnifier or self._of_rounding().is_only_rounding):
            return inherited
        return self._of_rounding()

    def standing(self, noticeable: float) -> TensorStanding:
        """An error below `noticeable` is nobody's fault."""
        nonfinite = self._source_of_nonfinite_values()
        is_nonfinite = self._got.nonfinite_beyond(self._original) if self._original else _gravity(self._got) > 1
        blame = None
        if is_nonfinite and nonfinite:
            blame = nonfinite
        elif self._error > noticeable:
            blame = self._source_of_the_error()
        widens = self._site.op == CAST and self._limits.bits >= 32
        only_moves = self._site.op in _MOVING or widens or self._got.masks
        rounded_at = self._worst_input.rounded_at if only_moves and self._worst_input else self._site
        distance = self._error * (self._original or self._got).norm
        largest = (self._original or self._got).largest
        gravity = _gravity(self._got)
        return TensorStanding(
            self._error,
            distance,
            largest,
            rounded_at,
            blame,
            nonfinite,
            gravity,
            self._source_of_zeros(),
            terms=self._terms,
        )
