"""Which variations an op gets. What does not depend on the dtype is worked out once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice, zip_longest
from typing import Callable

from ..judge.calls import Call, Context, Evaluate, Form, Layout
from ..judge.ranges import NumberRange
from . import contexts, edges, forms, integers, magnitudes, scalars, sizes
from .kinds import ANOTHER_DTYPE, FLOAT32_OPERANDS, OTHER_THREADS, SCALARS_THAT_ROUND

# How many of an op's ordinary calls are varied, and how many grown calls it gets.
_SEEDS_TO_GROW = 6
_SEEDS_TO_VARY = 3
_ELEMENTWISE_SEEDS = 2
_RANKS_WITH_LARGE_VALUES = 2
_MOST_LONG_CALLS = 5
_MOST_LONG_CALLS_IF_WIDE = 1
_MOST_SHORTER_CALLS = 2
_MOST_SCALARS = 2
_SEEDS_WITH_CONSTANTS = 3
_CUBE = 3.0
# An odd number leaves uneven parts.
_THREADS = 3
# torch gives a thread 32,768 elements at least.
_SPLIT_IN_THREE = 70_001


@dataclass(frozen=True)
class _Growth:
    call: Call
    direction: sizes.Direction
    # The other directions of the same call.
    others: list[sizes.Direction]


@dataclass
class Plan:
    """`seeds` are an op's ordinary calls, the most telling first."""

    seeds: Sequence[Call]
    evaluate: Evaluate
    # False for an op whose input must keep its structure, such as a factorised matrix.
    may_grow: bool = True
    may_change_values: bool = True
    # Less for an op that takes far longer than the sizes of its tensors suggest, and 0 if no axis may grow.
    longest_axis: int = sizes.LONG
    # Gives ordinary calls that each set one optional argument.
    with_options: Callable[[], Sequence[Call]] = list
    # False where a Python number is a part of the op's name, as in `norm.inf`.
    may_change_scalars: bool = True

    @cached_property
    def _elementwise(self) -> list[Call]:
        """Each on short vectors."""
        if not self.may_change_values:
            return []
        found = (edges.as_elementwise(each, self.evaluate) for each in self.seeds[:_SEEDS_TO_GROW])
        return [each for each in found if each is not None]

    @cached_property
    def _compound(self) -> list[Call]:
        """The seeds that have data and are not elementwise."""
        elementwise = [each.seed for each in self._elementwise]
        seeds = [each for each in self.seeds[:_SEEDS_TO_GROW] if all(each.seed is not other for other in elementwise)]
        return [each for each in seeds if each.data_positions][:_SEEDS_TO_VARY]

    @cached_property
    def _growths(self) -> list[_Growth]:
        """Each seed takes its turn, so that a cap on their number still leaves a variety."""
        by_seed = []
        for seed in self.seeds[:_SEEDS_TO_GROW] if self.may_grow and self.longest_axis else []:
            call = sizes.refilled(seed)
            found = sizes.directions(call, self.evaluate)
            by_seed.append([_Growth(call, each, [other for other in found if other is not each]) for each in found])
        return [each for each in chain.from_iterable(zip_longest(*by_seed)) if each is not None]

    @cached_property
    def modest_calls(self) -> list[Call]:
        """Calls that are large enough for a vector body and another choice of kernel, and still quick."""
        return [each.direction.grown(each.call, sizes.MODEST) for each in self._growths]

    def _grown(self, growth: _Growth, at_most: int) -> Iterator[Call]:
        call = sizes.trimmed(growth.call, growth.others, self.evaluate)
        length = sizes.longest(call, growth.direction, self.evaluate, at_most)
        if length is not None:
            yield replace(growth.direction.grown(call, length), terms=length)

    def _windows(self, sliding: Iterable[_Growth]) -> Iterator[_Growth]:
        # Where a second tensor sets the window, as in a convolution, a large number is a padding or a stride.
        for growth in (each for each in sliding if len(each.call.data_positions) == 1):
            window = sizes.as_a_window(growth.call, growth.direction, self.evaluate)
            if window is not None:
                yield replace(growth, direction=window)

    def _larger_outputs(self) -> Iterator[_Growth]:
        for seed in self.seeds[:_SEEDS_TO_VARY] if self.may_grow else []:
            for direction in sizes.output_directions(seed, self.evaluate):
                yield _Growth(sizes.refilled(seed), direction, [])

    @cached_property
    def _combining(self) -> list[_Growth]:
        return [each for each in self._growths if sizes.combines(each.call, each.direction, self.evaluate)]

    @cached_property
    def _batches(self) -> list[_Growth]:
        return [each for each in self._growths if all(each is not other for other in self._combining)]

    @cached_property
    def _shorter_sums(self) -> dict[int, list[Call]]:
        """By length. In a short format the longest sums overflow, which hides most of what they lose."""
        growths = self._combining[:_MOST_SHORTER_CALLS]
        return {
            length: [made for each in growths for made in self._grown(each, length)]
            for length in (sizes.MEDIUM, sizes.SHORT)
        }

    @cached_property
    def _real_sizes(self) -> list[Call]:
        long = [*_of_each_rank_first(self._combining)[:_MOST_LONG_CALLS], *islice(self._windows(self._batches), 1)]
        medium = [*self._batches[:1], *islice(self._larger_outputs(), 1)]
        long_calls = [made for each in long for made in self._grown(each, self.longest_axis)]
        return long_calls + [made for each in medium for made in self._grown(each, sizes.MEDIUM)]

    @cached_property
    def _cancelling(self) -> list[Call]:
        growths = _of_each_rank_first(self._combining)[:_MOST_LONG_CALLS] if self.may_change_values else []
        trimmed = ((sizes.trimmed(each.call, each.others, self.evaluate), each.direction) for each in growths)
        return [made for call, direction in trimmed for made in sizes.cancelling(call, direction, self.evaluate)]

    @cached_property
    def calls_of_other_ranks(self) -> list[Call]:
        seeds = self._compound if self.may_grow else []
        return [each for seed in seeds for each in forms.other_ranks(seed, self.evaluate)]

    @cached_property
    def _scalars(self) -> list[integers.CallWith]:
        seeds = _with_distinct_options(list(self.seeds)) if self.may_change_values else []
        found = (each for seed in seeds for each in integers.scalars(seed, self.evaluate))
        return list(islice(found, _MOST_SCALARS))

    @cached_property
    def _beyond_float64(self) -> list[Call]:
        seeds = self.seeds[:_SEEDS_TO_VARY] if self.may_change_values else []
        offsets = [each for seed in seeds for each in integers.offsets(seed, self.evaluate)]
        calls = [*self._scalars, *offsets]
        return [made for each in calls for made in integers.beyond_float64(each, self.evaluate)]

    @cached_property
    def _wrapping(self) -> list[Call]:
        seeds = [*self.seeds[:2], *self.modest_calls[:2]] if self.may_change_values else []
        return [each for each in seeds if integers.wraps_one_way(each, self.evaluate)]

    @cached_property
    def calls_with_options(self) -> Sequence[Call]:
        return self.with_options() if self.seeds else []

    @cached_property
    def _floats(self) -> list[scalars.Scalar]:
        calls = [*self.seeds, *self.calls_with_options] if self.may_change_values and self.may_change_scalars else []
        return scalars.scalars_of(calls, self.evaluate)

    @cached_property
    def _compound_with_floats(self) -> list[Call]:
        return [
            each.set_to(_CUBE) for each in self._floats if not each.call.is_elementwise and each.call.data_positions
        ]

    @cached_property
    def longest_sums(self) -> list[Call]:
        return [each for each in self._real_sizes if each.terms > sizes.MEDIUM][:1]

    @cached_property
    def _split(self) -> list[Call]:
        """Calls that threads share: a long sum, and a large batch."""
        batches = []
        for growth in self._batches[:1] if self.longest_axis == sizes.LONG else []:
            call = sizes.trimmed(growth.call, growth.others, self.evaluate)
            at_most = sizes.longest(call, growth.direction, self.evaluate) or 0
            length = min(_SPLIT_IN_THREE * growth.direction.length // max(call.operands[0].size, 1) + 1, at_most)
            batches += [replace(growth.direction.grown(call, length), terms=length)] if length else []
        return [replace(each, threads=_THREADS) for each in (*self.longest_sums, *batches)]

    @cached_property
    def _everyday(self) -> list[Call]:
        """The calls that are tried in other layouts and forms."""
        seeds = list(self.seeds[:_SEEDS_TO_VARY])
        # One of the highest rank, for channels last, and the axis of channels among those that grow.
        images = [each for each in self._growths if (0, 1) in each.direction.axes and _rank(each.call) > 3]
        grown = [each.direction.grown(each.call, sizes.MODEST) for each in images[:1]]
        return seeds[:2] + (grown or self.modest_calls[:1] or seeds[2:])

    def calls(self, kind: str, numbers: NumberRange) -> list[Call]:
        """Those of one kind, with values that suit the range. Some may be invalid, which the reference will tell."""
        return [replace(each, is_varied=True) for each in self._of_a_kind(kind, numbers)]

    def _of_a_kind(self, kind: str, numbers: NumberRange) -> list[Call]:
        if kind in (*edges.SPECIAL_KINDS, *edges.SWEEP_KINDS):
            return list(self._edge_values(kind, numbers))
        if kind in contexts.BY_KIND:
            return [replace(each, context=contexts.BY_KIND[kind]) for each in self._to_surround(kind, numbers)]
        if kind in magnitudes.BY_KIND:
            is_wanted = self.may_change_values and not numbers.is_integral
            # What underflows hangs on options too, such as the order of a norm.
            seeds = [*self._compound, *self._compound_with_floats] if kind == "small values" else self._compound
            return [each for seed in seeds if is_wanted for each in magnitudes.BY_KIND[kind](seed, numbers)]
        makers: dict[str, Callable[[NumberRange], Iterable[Call]]] = {
            "real sizes": self._at_real_sizes,
            "real sizes, channels last": self._at_real_sizes_channels_last,
            "terms that cancel": self._with_terms_that_cancel,
            "other layouts": self._in_other_layouts,
            "other ranks": self._in_other_ranks,
            "in place": partial(self._in_forms, [Form.IN_PLACE]),
            "out argument": partial(self._in_forms, [Form.OUT, Form.STRIDED_OUT]),
            "one tensor twice": self._with_one_tensor_twice,
            FLOAT32_OPERANDS: self._with_float32,
            ANOTHER_DTYPE: self._with_another_dtype,
            "large integers": self._with_large_integers,
            "scalars out of range": self._with_scalars_out_of_range,
            "integers that wrap": self._with_integers_that_wrap,
            "optional arguments": lambda _: self.calls_with_options,
            "boundary scalars": partial(self._with_scalars, scalars.at_boundaries),
            SCALARS_THAT_ROUND: partial(self._with_scalars, scalars.rounding_to_an_element),
            OTHER_THREADS: lambda _: self._split,
            contexts.CONSTANTS: self._with_constants,
        }
        return list(makers[kind](numbers))

    def _to_surround(self, kind: str, numbers: NumberRange) -> list[Call]:
        """Few, since each adds to the time that a compiler takes."""
        largest = self._everyday[-1:]
        if contexts.BY_KIND[kind] is Context.CALLED_AGAIN:
            with_floats = [each for each in (*self.seeds, *self.calls_with_options) if each.fractions]
            return with_floats[:1] or largest
        if contexts.BY_KIND[kind] is Context.CAST_AFTER:
            return [*largest, *self._with_integers_that_wrap(numbers)[:1]]
        return largest

    def _with_constants(self, numbers: NumberRange) -> Iterable[Call]:
        calls = [*self.seeds[:_SEEDS_WITH_CONSTANTS], *self.calls_with_options[:_SEEDS_WITH_CONSTANTS]]
        return contexts.with_constants(calls if self.may_change_values else [])

    def _edge_values(self, kind: str, numbers: NumberRange) -> Iterator[Call]:
        is_special = kind in edges.SPECIAL_KINDS
        for example in _with_distinct_options(self._elementwise)[:_ELEMENTWISE_SEEDS]:
            arity = len(example.data_positions)
            by_kind = edges.crossed_specials(numbers, arity) if is_special else edges.swept_values(numbers, arity)
            if kind not in by_kind:
                continue
            call = edges.on_vectors(example, by_kind[kind])
            if numbers.is_integral:
                call = edges.without_invalid_integers(call, example, self.evaluate)
            yield replace(edges.in_body_and_tail(call) if is_special else call, is_elementwise=True)

    def _at_real_sizes(self, numbers: NumberRange) -> list[Call]:
        if numbers.bits >= 32:
            # These count far beyond our sizes, so a few calls are enough to reach the code for large tensors.
            longest = [each for each in self._real_sizes if each.terms > sizes.MEDIUM]
            return [each for each in self._real_sizes if each not in longest[_MOST_LONG_CALLS_IF_WIDE:]]
        if numbers.is_integral or not numbers.is_short:
            return self._real_sizes
        length = sizes.MEDIUM if numbers.highest > sizes.MEDIUM else sizes.SHORT
        return [*self._shorter_sums[length][:1], *self._real_sizes, *self._shorter_sums[length][1:]]

    def _at_real_sizes_channels_last(self, numbers: NumberRange) -> Iterator[Call]:
        images = [each for each in self._real_sizes if _rank(each) > 3]
        for image in images[:2]:
            for call in islice(forms.laid_out(image, Layout.CHANNELS_LAST), 1):
                yield call
                yield from islice(forms.with_float32(call, numbers), 1)

    def _with_terms_that_cancel(self, numbers: NumberRange) -> list[Call]:
        is_float16 = numbers.kind == "float" and numbers.bits == 16 and numbers.is_short
        return self._cancelling if is_float16 and self.longest_axis == sizes.LONG else []

    def _in_other_layouts(self, numbers: NumberRange) -> Iterator[Call]:
        for call in self._everyday:
            # The last call is the largest, and the likeliest to reach a kernel that is written for one layout.
            most = None if call is self._everyday[-1] else 1
            for layout in (Layout.TRANSPOSED, Layout.CHANNELS_LAST, Layout.EVERY_OTHER):
                yield from islice(forms.laid_out(call, layout), most)
        for call in self._everyday[-1:]:
            yield from islice(forms.laid_out(call, Layout.UNALIGNED), 1)

    def _in_other_ranks(self, numbers: NumberRange) -> Iterator[Call]:
        yield from self.calls_of_other_ranks
        for call in self.calls_of_other_ranks[:_RANKS_WITH_LARGE_VALUES]:
            # Another rank may take another kernel, which may not guard against overflow as the first does.
            if self.may_change_values and numbers.is_short and not numbers.is_integral:
                yield from magnitudes.large_values(call, numbers)

    def _in_forms(self, wanted: list[Form], numbers: NumberRange) -> Iterator[Call]:
        for call in self._everyday[:1] + self._everyday[1:][-1:]:
            yield from (replace(call, form=form) for form in wanted)
        for call in self._everyday[:1]:
            for strided in islice(forms.laid_out(call, Layout.EVERY_OTHER), 1):
                yield replace(strided, form=wanted[0])

    def _with_one_tensor_twice(self, numbers: NumberRange) -> Iterator[Call]:
        if not self.may_change_values:
            return
        twice = (each for seed in [*self._elementwise, *self.seeds] for each in forms.with_one_tensor_twice(seed))
        for call in islice(twice, 2):
            yield call
            # Any other op may read an element after it has overwritten it, and none promises not to.
            if any(call.seed is each.seed for each in self._elementwise):
                yield replace(call, form=Form.IN_PLACE)
            if numbers.has_nan:
                yield call.with_values(call.data_positions, magnitudes.with_a_nan)

    def _with_float32(self, numbers: NumberRange) -> Iterator[Call]:
        for call in [*self.seeds[:_SEEDS_TO_GROW], *self.modest_calls[:1]]:
            yield from forms.with_float32(call, numbers)

    def _with_another_dtype(self, numbers: NumberRange) -> list[Call]:
        return [call for seed in self.seeds[:_SEEDS_TO_VARY] for call in forms.with_another_dtype(seed, numbers)]

    def _with_large_integers(self, numbers: NumberRange) -> list[Call]:
        return self._beyond_float64 if numbers.kind == "int" and numbers.bits == 64 else []

    def _with_scalars_out_of_range(self, numbers: NumberRange) -> Iterator[Call]:
        # Programs seldom pass a number beyond a wider dtype, and as an exponent it may take minutes.
        if numbers.kind == "int" and numbers.bits <= 16:
            for call_with in self._scalars:
                yield from integers.out_of_range(call_with, numbers)

    def _with_integers_that_wrap(self, numbers: NumberRange) -> list[Call]:
        has_a_wider_dtype = numbers.kind == "int" and 8 <= numbers.bits <= 32
        return [integers.wrapping(each, numbers) for each in self._wrapping] if has_a_wider_dtype else []

    def _with_scalars(
        self, vary: Callable[[scalars.Scalar, NumberRange], Iterable[Call]], numbers: NumberRange
    ) -> list[Call]:
        return [call for each in self._floats for call in vary(each, numbers)] if numbers.kind == "float" else []


def _rank(call: Call) -> int:
    return len(call.operands[0].shape) if call.operands else 0


def _of_each_rank_first(growths: list[_Growth]) -> list[_Growth]:
    """Ops often have a kernel for each rank."""
    firsts = {_rank(each.call): each for each in reversed(growths)}
    return sorted(growths, key=lambda each: firsts[_rank(each.call)] is not each)


def _with_distinct_options(calls: list[Call]) -> list[Call]:
    """On vectors, calls that differed only in their shapes are the same call."""
    firsts: dict[tuple[int, str], Call] = {}
    for call in calls:
        firsts.setdefault((len(call.operands), call.options), call)
    return list(firsts.values())
