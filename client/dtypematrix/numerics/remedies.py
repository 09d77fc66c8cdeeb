"""What to try for a fault, smallest first. These are only guesses: a run decides."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from dtypematrix.names.dtype_layouts import FLOAT_LAYOUTS
from dtypematrix.numerics.edits import narrowing_edits, widening_edits
from dtypematrix.numerics.findings import NumericFault
from dtypematrix.numerics.question import AUTOCAST_DTYPES
from dtypematrix.numerics.recipes import ANY_NUMBER, ConversionRecipe, regex_of
from dtypematrix.numerics.runs import SeenModel, TracedProfile

# The smallest power of ten that is a normal float16.
_EPS = 1e-4
# Gradients may grow so many times before a scaled one overflows.
_HEADROOM = 64
_LARGEST_SCALE = 2**24
_USUAL_SCALE = 1024


def _is_within(path: str, outer: str) -> bool:
    return not outer or f"{path}.".startswith(f"{outer}.")


def _common_ancestor(first: str, second: str) -> str:
    while not _is_within(second, first):
        first = first.rpartition(".")[0]
    return first


@dataclass(frozen=True)
class Remedies:
    models: Sequence[SeenModel]
    has_an_optimiser: bool

    def _pattern_of(self, path: str) -> str:
        """What goes wrong in one block may do so in the next, on other data."""
        pattern = re.sub(r"(?<![^.])\d+(?=\.)", ANY_NUMBER, path)
        matches = {each for model in self.models for each in model.modules if re.fullmatch(regex_of((pattern,)), each)}
        return pattern if len(matches) > 1 else path

    def _keeps_most_weights(self, patterns: tuple[str, ...]) -> bool:
        """Then nothing is left of the conversion."""
        within = re.compile(rf"(?:{regex_of(patterns)})\..*" if all(patterns) else ".*")
        sizes = [(size, bool(within.fullmatch(name))) for each in self.models for name, size in each.weights.items()]
        return sum(size for size, is_kept in sizes if is_kept) > 0.9 * sum(size for size, _ in sizes) > 0

    def _keeping(
        self, recipe: ConversionRecipe, path: str, fault: NumericFault, profile: TracedProfile
    ) -> Iterator[ConversionRecipe]:
        """A value that is too large stays in float32 until a module has made it small again."""
        paths = [path] if recipe.uses_autocast else [path, *profile.modules_taking_too_much]
        patterns = list(dict.fromkeys([*recipe.kept, *map(self._pattern_of, paths)]))
        kept = tuple(each for each in patterns if not any(_is_within(each, other) for other in set(patterns) - {each}))
        too_large = {self._pattern_of(each) for each in profile.modules_giving_too_much}
        if fault.cause == "lost digits" and fault.magnifier is None:
            too_large.add(self._pattern_of(path))  # Rounding its result is itself the fault.
        giving_float32 = tuple(each for each in kept if each in too_large or each in recipe.giving_float32)
        is_all = kept == ("",) if recipe.uses_autocast else self._keeps_most_weights(kept)
        if not is_all:
            yield replace(recipe, kept=kept, giving_float32=giving_float32)

    def _in_float32(
        self, recipe: ConversionRecipe, fault: NumericFault, profile: TracedProfile
    ) -> Iterator[ConversionRecipe]:
        if recipe.edit is None:
            autocast = recipe.device if recipe.uses_autocast else None
            edits = widening_edits(fault, recipe.dtype, profile.lines_giving_too_much, autocast)
            yield from (replace(recipe, edit=each) for each in islice(edits, 2))
        if not fault.site.model:
            yield replace(recipe, returns_float32=True)
            return
        path = _common_ancestor(fault.site.module, (fault.magnifier or fault.site).module)
        yield from self._keeping(recipe, path, fault, profile)
        yield from self._keeping(recipe, path.rpartition(".")[0], fault, profile)

    def _scaling(self, recipe: ConversionRecipe, profile: TracedProfile) -> Iterator[ConversionRecipe]:
        layout = FLOAT_LAYOUTS[recipe.dtype]
        if not self.has_an_optimiser or layout.max > 1e38:
            return
        room = layout.max / _HEADROOM / profile.largest_gradient if profile.largest_gradient else _USUAL_SCALE
        if room >= 2:
            yield replace(recipe, loss_scale=min(2 ** math.floor(math.log2(room)), _LARGEST_SCALE))

    def for_a_fault(
        self, recipe: ConversionRecipe, fault: NumericFault, profile: TracedProfile
    ) -> Iterator[ConversionRecipe]:
        if fault.site.phase == "optimiser":
            if not self.has_an_optimiser:
                return
            if fault.cause == "constant rounds away":
                yield replace(recipe, eps=_EPS)
            if not recipe.uses_autocast:
                yield replace(recipe, eps=None, has_float32_copies=True)
            return
        if fault.site.phase == "backward" and fault.cause == "underflow":
            if not recipe.has_float32_copies:
                yield from self._scaling(recipe, profile)
            return
        if fault.cause == "error":
            if recipe.edit is None:
                yield from (replace(recipe, edit=each) for each in narrowing_edits(fault, recipe.dtype))
            if fault.site.module:
                yield replace(recipe, casting=(*recipe.casting, self._pattern_of(fault.site.module)))
        yield from self._in_float32(recipe, fault, profile)

    def last_resorts(self, recipe: ConversionRecipe, profile: TracedProfile) -> Iterator[ConversionRecipe]:
        """With autocast, the weights, their updates and the sums between layers stay in float32."""
        if recipe.dtype not in AUTOCAST_DTYPES:
            return
        with_autocast = ConversionRecipe(recipe.dtype, recipe.device, uses_autocast=True)
        yield with_autocast
        yield from self._scaling(with_autocast, profile)
        if recipe.kept or recipe.edit:
            yield replace(with_autocast, kept=recipe.kept, edit=recipe.edit)
