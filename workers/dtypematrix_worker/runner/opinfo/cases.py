"""A cell's cases. Each is one call or a group of calls, and has one name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch

from ..judge import distributions
from ..judge.calls import Call
from ..variations import contexts, forms
from ..variations.autocast import mixtures
from ..variations.kinds import (
    ANOTHER_DTYPE,
    BY_MODE,
    FLOAT32_OPERANDS,
    KINDS,
    KINDS_THAT_SHOULD_RUN,
    MIXED_KINDS,
    OTHER_THREADS,
)
from .evaluation import Subject
from .family import Family
from .options import without_option
from .quirks import Quirk, labels_of
from .randomness import choice_among_many, filled_for_one_draw, with_many_draws
from .tensors import range_of

_MOST_UNDER_AUTOCAST = 8
_MOST_GROWN = 6
_MOST_MIXED = 8
_DRAWS_FOR_THE_BODY = 2**11
_ONE_CATEGORY = "impossible draws, of one category"
# In float16, one draw in thirty million rounds to 0. Among so many rows of categories, a few do.
_ROWS_OF_CATEGORIES = 128
_FAR_BELOW_ZERO = -100
# Neither leaves a matrix that can be factorised.
_NOT_FOR_MATRICES = ("constant rows", "one NaN", "large mean", "one tensor twice", contexts.CONSTANTS)
# Only a wider dtype or an outside reference could judge these.
_NEED_A_WIDER_DTYPE = ("large values", "large mean", "constant rows", "one NaN")


class Purpose(Enum):
    # One sample, whose refusal speaks for itself.
    FORM = auto()
    # Many samples. The first is the plainest call, and we look for one that fares differently.
    FORMS = auto()
    # Calls that we made up, of which only a wrong result is news.
    VARIATION = auto()
    # The same, but a refusal is news too.
    VARIATION_THAT_SHOULD_RUN = auto()
    # Pairs of calls: in one thread, and in several.
    THREADS = auto()
    DISTRIBUTION = auto()


@dataclass(frozen=True)
class EntryCase:
    purpose: Purpose
    calls: list[Call]
    is_edge: bool = False
    # For a distribution.
    quantiles: Sequence[float] = ()
    only_draw: float | None = None
    # If one of these is wrong too, the fault is another case's.
    baseline: Sequence[Call] = ()


def _has_many_values(call: Call) -> bool:
    return all(call.operands[position].size > 1 for position in call.data_positions)


def _not_far_below_zero(call: Call) -> Call:
    return call.with_values(call.data_positions, lambda values: np.where(values.real < _FAR_BELOW_ZERO, 1, values))


class FamilyCases:
    """The cases are the same for each dtype of a family, apart from the values in variations."""

    def __init__(self, subject: Subject, family: Family) -> None:
        self.subject = subject
        self.family = family

    @cached_property
    def of_samples(self) -> dict[str, EntryCase]:
        family = self.family
        named = {name: EntryCase(Purpose.FORM, [each.call]) for name, each in family.named.items()}
        if self.subject.compiles:
            return named
        if self.subject.autocasts:
            return dict(self._under_autocast())
        return {**named, **self._groups(), **self._distributions()}

    def _under_autocast(self) -> Iterator[tuple[str, EntryCase]]:
        for name, sample in islice(self.family.named.items(), _MOST_UNDER_AUTOCAST):
            floats = sample.call.positions_in_the_dtype
            if not floats:
                # A factory makes float32 under autocast too, unless it is told otherwise.
                yield f"in the default dtype: {name}", EntryCase(Purpose.FORM, [without_option(sample, "dtype").call])
                continue
            for mixture in mixtures(floats):
                call = sample.call.changed(mixture.in_float32, lambda each: replace(each, in_float32=True))
                yield f"{mixture.name}: {name}", EntryCase(Purpose.FORM, [call], mixture.is_edge)

    def _groups(self) -> dict[str, EntryCase]:
        family = self.family
        plainest = next(iter(family.named.values())).call
        other_ranks = [each for each in family.plan.calls_of_other_ranks if _has_many_values(each)]
        others = [*(each.call for each in family.unnamed), *family.plan.modest_calls[:_MOST_GROWN], *other_ranks]
        unusual = [each.call for each in family.unusual]
        groups = {}
        if others:
            groups["other forms"] = EntryCase(Purpose.FORMS, [plainest, *others])
        if unusual:
            groups["small or mixed forms"] = EntryCase(Purpose.FORMS, [plainest, *unusual], is_edge=True)
        return groups

    def _distributions(self) -> dict[str, EntryCase]:
        # A gradient is checked with the draws held fixed.
        if not self.family.random or self.subject.backward:
            return {}
        call = self.family.random[0].call
        body = with_many_draws(self.family, call, _DRAWS_FOR_THE_BODY)
        cases = {"distribution": EntryCase(Purpose.DISTRIBUTION, [body], quantiles=distributions.BODY)}
        if body is not call:
            tails = with_many_draws(self.family, call, distributions.DRAWS_PER_CALL)
            quantiles = (*distributions.TAILS, *distributions.BODY)
            cases["distribution tails"] = EntryCase(Purpose.DISTRIBUTION, [tails], True, quantiles)
        certain = {
            "impossible draws, from zeros": filled_for_one_draw(self.family, 0),
            "impossible draws, from ones": filled_for_one_draw(self.family, 1),
            _ONE_CATEGORY: choice_among_many(self.family),
        }
        for name, found in certain.items():
            if found:
                call, only_draw = found
                cases[name] = EntryCase(Purpose.DISTRIBUTION, [call], True, distributions.BODY[:1], only_draw)
        return cases

    def kinds(self, dtype: Any, is_a_cpu: bool) -> list[str]:
        # Nothing but a view or a copy runs in a dtype of 4 bits.
        if range_of(dtype).bits == 4:
            return []
        # A loss that takes labels means nothing for complex numbers, even where it runs.
        if dtype.is_complex and labels_of(self.subject.info.name):
            return []
        left_out: tuple[str, ...] = () if is_a_cpu else (OTHER_THREADS,)
        if self.subject.mode == "forward":
            left_out += (ANOTHER_DTYPE,)
        if Quirk.OF_A_MATRIX in self.subject.quirks:
            left_out += _NOT_FOR_MATRICES
        if range_of(dtype).bits == 64 and (self.subject.info.ref is None or self.subject.backward):
            left_out += _NEED_A_WIDER_DTYPE
        return [each for each in BY_MODE[self.subject.mode] if each not in left_out]

    def _mixed(self, name: str, calls: list[Call], dtype: Any) -> EntryCase:
        """Those that the plain call takes."""
        if self.subject.compiles and name == FLOAT32_OPERANDS:
            drawn = (call for each in self.family.random for call in forms.with_float32(each.call, range_of(dtype)))
            calls += [replace(each, is_varied=True) for each in islice(drawn, 1)]
        taken = [each for each in calls if self.family.evaluate(each, dtype)]
        return EntryCase(Purpose.VARIATION_THAT_SHOULD_RUN, taken[:_MOST_MIXED], True)

    def case(self, name: str, dtype: Any) -> EntryCase:
        if name == _ONE_CATEGORY and dtype == torch.float16:
            case = self.of_samples[name]
            many = case.calls[0].changed([0], lambda each: replace(each, repeats=(_ROWS_OF_CATEGORIES, 1)))
            return replace(case, calls=[many])
        if name not in KINDS:
            return self.of_samples[name]
        plan = self.family.plan
        calls = plan.calls(name, range_of(dtype))
        if name == OTHER_THREADS:
            pairs = [each for call in calls for each in (replace(call, threads=1), call)]
            baseline = [replace(each, is_varied=True) for each in plan.longest_sums]
            return EntryCase(Purpose.THREADS, pairs, True, baseline=baseline)
        if name in MIXED_KINDS and self.subject.mode != "forward":
            return self._mixed(name, calls, dtype)
        if name == "real sizes":
            calls += [replace(each, is_varied=True) for each in plan.modest_calls[:_MOST_GROWN]]
        if Quirk.NOT_FAR_BELOW_ZERO in self.subject.quirks:
            calls = [_not_far_below_zero(each) for each in calls]
        purpose = Purpose.VARIATION_THAT_SHOULD_RUN if name in KINDS_THAT_SHOULD_RUN else Purpose.VARIATION
        baseline = plan.calls("large values", range_of(dtype)) if name == "other ranks" else []
        return EntryCase(purpose, [each for each in calls if self.subject.has(each.form)], True, baseline=baseline)
