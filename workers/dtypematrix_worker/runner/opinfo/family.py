"""An entry's calls for one family of dtypes: which are ordinary, which get a name, and which are varied."""

from __future__ import annotations

import random
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any

from ..judge.calls import Call
from ..judge.ranges import Array
from ..variations import sizes
from ..variations.plan import Plan
from .evaluation import Subject
from .evidence import Memory
from .modules import ModuleEntry
from .options import (
    optional_keywords,
    plainer_calls,
    unset_options,
    with_a_scalar,
    with_each_argument,
    with_option,
    without_option,
)
from .quirks import Quirk
from .samples import Sample
from .survey import Facts, Work, survey
from .tensors import as_array

_COMBINATIONS = 16
_MOST_FORMS = 8
_MOST_OPTIONS = 4
# An option may suit only some forms of call.
_TRIES_FOR_AN_OPTION = 4
# A sample of this many values is as telling as any larger one.
_ENOUGH_VALUES = 16


def _size(sample: Sample) -> int:
    return min(max((each.numel() for each in sample.data), default=0), _ENOUGH_VALUES)


def _features(sample: Sample) -> set[tuple[int, str]]:
    return {(0 if "=" in part else position, part) for position, part in enumerate(sample.parts, 1)}


def _with_new_features(samples: list[Sample]) -> Iterator[Sample]:
    """Each shows some argument in a form that none before it has."""
    seen: set[tuple[int, str]] = set()
    for sample in samples:
        if not _features(sample) <= seen:
            seen |= _features(sample)
            yield sample


def _choices(sample: Sample) -> set[Hashable]:
    """Its form as a whole, and each of its options and shapes alone."""
    shapes = {(position, each.shape) for position, each in enumerate(sample.tensors)}
    return {sample.parts, *shapes, *enumerate(map(repr, sample.others))}


def _thinned(samples: list[Sample]) -> list[Sample]:
    """Some generators cross all their options. We keep each choice that they make, and a few of the combinations."""
    # A regular stride could fall in step with one of the options.
    lucky = set(random.Random(0).sample(samples, min(len(samples), _COMBINATIONS)))
    seen: set[Hashable] = set()
    kept = []
    for sample in samples:
        choices = _choices(sample)
        if sample in lucky or not choices <= seen:
            kept.append(sample)
            seen |= choices
    return kept


class Family:
    def __init__(self, subject: Subject, samples: list[Sample]) -> None:
        self.subject = subject.eager
        self.memory = Memory()
        self._samples = _thinned(samples)
        self._facts: dict[Sample, Facts] = {}

    def facts(self, sample: Sample) -> Facts:
        if sample not in self._facts:
            self._facts[sample] = survey(self.subject, sample)
        return self._facts[sample]

    def _is_valid(self, sample: Sample) -> bool:
        return self.facts(sample).runs_in is not None

    @cached_property
    def _valid(self) -> list[Sample]:
        """An op that runs nowhere on the CPU may still run on another device."""
        return [each for each in self._samples if self._is_valid(each)] or self._samples

    @cached_property
    def ordinary(self) -> list[Sample]:
        """If all samples are unusual, then for this op they are the everyday forms."""
        usual = [each for each in self._valid if not each.is_unusual]
        with_values = [each for each in self._valid if all(tensor.numel() for tensor in each.data)]
        return usual or with_values or self._valid

    @cached_property
    def unusual(self) -> list[Sample]:
        ordinary = set(self.ordinary)
        return [each for each in self._valid if each not in ordinary]

    @cached_property
    def _most_work(self) -> Work:
        """A view, or an op such as `zeros`, never has more to do than another op's shortcut has."""
        return max(self.facts(each).work for each in self.ordinary)

    def is_shortcut(self, sample: Sample) -> bool:
        return self.facts(sample).work < self._most_work

    @cached_property
    def _telling(self) -> list[Sample]:
        """The ordinary samples that reach a kernel, the most telling first."""
        reaching = [each for each in self.ordinary if not self.is_shortcut(each)]
        finite = [each for each in reaching if self.facts(each).is_finite]
        return sorted(finite or reaching, key=lambda each: -_size(each))

    def _is_telling(self, sample: Sample) -> bool:
        is_finite = self.facts(sample).is_finite or not self.facts(self._telling[0]).is_finite
        return self._suits_the_family(sample) and is_finite and not self.is_shortcut(sample)

    def _suits_the_family(self, sample: Sample) -> bool:
        """A call that we made may be valid for complex input alone, as `stft` without `return_complex` is."""
        runs_in = self.facts(sample).runs_in
        others_run_in = self.facts(self._telling[0]).runs_in
        return runs_in is not None and (not runs_in.is_complex or others_run_in is None or others_run_in.is_complex)

    @property
    def _is_a_variant(self) -> bool:
        """Its samples' options are what makes it that variant."""
        return bool(self.subject.info.variant_test_name)

    def _plainest(self) -> Sample:
        simplest = min(self._telling, key=lambda each: len(each.parts))
        if self._is_a_variant or self.subject.is_cautious:
            return simplest
        plainer = (each for each in plainer_calls(simplest) if each.data or not simplest.data)
        return next(filter(self._is_telling, plainer), None) or self._with_required_keywords(simplest)

    def _with_required_keywords(self, sample: Sample) -> Sample:
        """For a sample that passes by keyword what the op cannot do without, such as a pool's kernel size."""
        for name in optional_keywords(sample):
            plainer = without_option(sample, name)
            sample = plainer if self._is_telling(plainer) else sample
        return sample

    def _with_unset_options(self, forms: list[Sample]) -> Iterator[Sample]:
        for name, value in unset_options(self.subject.info.name, self._samples):
            tries = (with_option(each, name, value) for each in forms[:_TRIES_FOR_AN_OPTION])
            yield from islice(filter(self._is_telling, tries), 1)

    def _with_a_scalar(self, forms: list[Sample]) -> Iterator[Sample]:
        tries = (each for form in forms for each in with_a_scalar(self.subject.info.name, form))
        return islice(filter(self._is_telling, tries), 1)

    @cached_property
    def named(self) -> dict[str, Sample]:
        """The samples that are cases of their own, by name. The plainest call is first."""
        if isinstance(self.subject.info, ModuleEntry):
            return {each.name: each for each in self._telling}  # Each option may take another path in eval mode.
        forms = list(islice(_with_new_features([self._plainest(), *self._telling]), _MOST_FORMS))
        ours = chain(islice(self._with_unset_options(forms), _MOST_OPTIONS), self._with_a_scalar(forms))
        named: dict[str, Sample] = {}
        for sample in forms if self.subject.is_cautious else (*forms, *ours):
            named.setdefault(sample.name, sample)
        return named

    @cached_property
    def unnamed(self) -> list[Sample]:
        named = set(self.named.values())
        return [each for each in self.ordinary if each not in named]

    @cached_property
    def random(self) -> list[Sample]:
        return [each for each in (*self.named.values(), *self._telling) if self.facts(each).is_random]

    def evaluate(self, call: Call, dtype: Any = None) -> list[Array] | None:
        """Enough to tell whether a call is valid, and what it does."""
        try:
            outputs = self.subject.forward.run(call, dtype or self.facts(call.seed).runs_in)
        except Exception:
            return None
        return [as_array(each) for each in outputs]

    def _with_options(self) -> list[Call]:
        """One attribute at a time, from a call that is valid."""
        forms = [each.seed for each in self.plan.seeds]
        found: list[Sample] = []
        for tries in with_each_argument(self.subject.info.name, forms, only_unset=self._is_a_variant):
            found += islice(filter(self._suits_the_family, islice(tries, _TRIES_FOR_AN_OPTION)), 1)
        return [each.call for each in found if not self.facts(each).is_random]

    @cached_property
    def plan(self) -> Plan:
        quirks = self.subject.quirks
        seeds = [each for each in self.named.values() if each.is_dense and self._is_valid(each)]
        calls = [each.call for each in seeds if not self.facts(each).is_random]
        if Quirk.NOT_VARIED in quirks or self.subject.is_cautious:
            calls = []
        longest_axis = sizes.MEDIUM if Quirk.NOT_GROWN_FAR in quirks else sizes.LONG
        may_grow = Quirk.NOT_GROWN not in quirks
        may_change_values = Quirk.NO_OTHER_VALUES not in quirks
        return Plan(
            calls, self.evaluate, may_grow, may_change_values, longest_axis, self._with_options, not self._is_a_variant
        )
