"""The runs of one check: as written, converted by some recipe, and traced."""

import signal
from dataclasses import dataclass, field, replace

from dtypematrix.numerics.findings import Deviation, NumericFault, SourceLine
from dtypematrix.numerics.recipes import ConversionRecipe
from dtypematrix.numerics.runs import CheckedProgram, ProgramRun
from dtypematrix.numerics.watcher.plan import RunPlan

# Each costs a run.
_MOST_MISSING_KERNELS = 30


@dataclass(frozen=True)
class TraceScope:
    steps: int
    # In the last of them, only this is updated. Tracing every weight's update may cost more than a whole run.
    weight: str | None = None

    @property
    def whole_steps(self) -> int:
        return self.steps if self.weight is None else self.steps - 1


@dataclass
class Trials:
    program: CheckedProgram
    # For a run as written that is held to the original.
    plan: RunPlan
    original: ProgramRun
    _traced_as_written: TraceScope = field(default=TraceScope(0), init=False)

    def failure_of(self, run: ProgramRun) -> NumericFault | None:
        """What ended it sooner than the original, or less well."""
        is_short = len(run.deviations) < len(self.original.deviations) and not run.was_stopped
        if not is_short and run.exit_code in (0, self.original.exit_code):
            return None
        if found := run.raised if is_short and not run.failure else run.failure:
            return found
        if run.exit_code == 0:
            return None
        how = f"was ended by {signal.Signals(-run.exit_code).name}" if run.exit_code < 0 else None
        message = f"The program {how or f'ended with exit code {run.exit_code}'}."
        return NumericFault(cause="error", site=SourceLine(where="", phase="program"), message=message)

    def doubt_about(self, run: ProgramRun) -> str | None:
        """Why a run that nothing is seen to be wrong with proves nothing."""
        if run.gaps:
            return run.gaps[0]
        compared = {each.what for each in run.deviations if each.error is not None}
        if missing := [each.what for each in self.original.deviations if each.what not in compared]:
            return f"{run.parting or 'The program ended early'}, so the {missing[0]} could not be compared."
        return None

    def passes(self, run: ProgramRun) -> bool:
        return not (run.broken or self.failure_of(run) or self.doubt_about(run))

    def converted(self, recipe: ConversionRecipe, purpose: str, *, stops_at_once: bool = False) -> ProgramRun:
        return self.program.run(replace(recipe.applied_to(self.plan), stops_at_once=stops_at_once), purpose)

    def past_missing_kernels(self, recipe: ConversionRecipe, run: ProgramRun, *, all_at_once: bool) -> ProgramRun:
        """Only a refusal that ends the program is passed over, since it may have a fallback for the next."""
        messages: list[str] = []
        while (failure := self.failure_of(run)) and failure.site.where and not run.broken:
            if failure.message is None or failure.message in messages or len(messages) == _MOST_MISSING_KERNELS:
                break
            messages.append(failure.message)
            self.plan = replace(self.plan, passes_over=[] if all_at_once else list(messages))
            watched = self.converted(recipe, f"going on past the error at {failure.site.where}")
            # If no kernel was missing it fails alike, and has the name of the op.
            if len(watched.refused) <= len(run.refused):
                return watched if watched.failure and watched.failure.message == failure.message else run
            run = watched
        return run

    def scope_around(self, broken: Deviation) -> TraceScope:
        # A second optimiser's work would depend on the updates that were left out.
        is_one_enough = broken.what == "weights" and broken.nonfinite and len(self.original.optimisers) == 1
        return TraceScope(broken.step, broken.name if is_one_enough else None)

    def _plan_to_trace(self, scope: TraceScope) -> RunPlan:
        trace = str(self.program.folder / "trace")
        return replace(self.plan, steps=scope.steps, trace=trace, traced_weight=scope.weight)

    def as_written_again(self, scope: TraceScope | None) -> ProgramRun:
        if scope is None:
            return self.program.run(replace(self.plan, passes_over=None), "as written again, to see that it repeats")
        self._traced_as_written = scope
        plan = replace(self._plan_to_trace(scope), passes_over=None)
        return self.program.run(plan, "as written again, keeping what each call gives")

    def traced(self, recipe: ConversionRecipe, scope: TraceScope, *, stops_at_once: bool = True) -> ProgramRun:
        # The two runs must make the same calls.
        if scope.steps <= self._traced_as_written.whole_steps:
            scope = TraceScope(scope.steps)
        elif scope != self._traced_as_written:
            self.as_written_again(scope)
        plan = replace(self._plan_to_trace(scope), stops_at_once=stops_at_once)
        return self.program.run(recipe.applied_to(plan), f"in {recipe.dtype}, comparing each call")
