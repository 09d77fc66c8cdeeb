"""Looking for the smallest fix, by really running each that the fault suggests."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from dtypematrix.numerics.findings import NumericFault
from dtypematrix.numerics.recipes import ConversionRecipe
from dtypematrix.numerics.remedies import Remedies
from dtypematrix.numerics.runs import ProgramRun, TracedProfile
from dtypematrix.numerics.trials import Trials

# A program may have several faults, of which a run shows only the first.
_MOST_FAULTS = 3


@dataclass(frozen=True)
class FixAttempt:
    recipe: ConversionRecipe
    run: ProgramRun

    @property
    def reach(self) -> tuple[int, float]:
        """How many measures it passed, and how nearly it passed the next."""
        broken = self.run.broken
        if broken is None:
            return len(self.run.deviations), -math.inf
        return self.run.deviations.index(broken), -1e9 if broken.nonfinite else -(broken.error or 0)

    def gets_further_than(self, other: "FixAttempt") -> bool:
        passed, nearness = other.reach
        if self.run.failure and other.run.failure and self.reach == other.reach:
            return self.run.failure.site.where != other.run.failure.site.where
        return self.reach > (passed, nearness / 2)


@dataclass
class FixSearch:
    trials: Trials
    remedies: Remedies
    asked: FixAttempt
    failed: list[FixAttempt] = field(default_factory=list)

    def _is_in_vain(self, recipe: ConversionRecipe) -> bool:
        """It has been run, or it scales a loss that is wrong already."""
        runs = {each.recipe: each.run for each in (self.asked, *self.failed)}
        unscaled = runs.get(replace(recipe, loss_scale=None))
        has_no_gradients = unscaled and not any(each.what == "gradients" for each in unscaled.deviations)
        return recipe in runs or bool(has_no_gradients)

    def _first_to_pass(self, recipes: Iterable[ConversionRecipe]) -> FixAttempt | None:
        for recipe in recipes:
            if self._is_in_vain(recipe):
                continue
            run = self.trials.converted(
                recipe, f"trying to {recipe.summary_beyond(self.asked.recipe)}", stops_at_once=True
            )
            if self.trials.passes(run):
                return FixAttempt(recipe, run)
            self.failed.append(FixAttempt(recipe, run))
        return None

    def find(self, fault: NumericFault | None, profile: TracedProfile) -> FixAttempt | None:
        best = self.asked
        for number in range(1, _MOST_FAULTS + 1):
            if fault is None:
                break
            tried_before = len(self.failed)
            if found := self._first_to_pass(self.remedies.for_a_fault(best.recipe, fault, profile)):
                return found
            further = [each for each in self.failed[tried_before:] if each.gets_further_than(best)]
            if not further:
                break
            # Of those that pass as many measures, the first is the smallest.
            best = max(further, key=lambda each: (each.reach[0], each.run.broken is not None))
            # A scaled backward pass cannot be held to the original's.
            if number == _MOST_FAULTS or best.recipe.loss_scale:
                break
            if broken := best.run.broken:
                traced = self.trials.traced(best.recipe, self.trials.scope_around(broken))
                fault, profile = traced.fault, traced.profile
            else:
                fault = self.trials.failure_of(best.run)
        return self._first_to_pass(self.remedies.last_resorts(best.recipe, profile))
