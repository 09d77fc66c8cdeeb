"""The order of a check's runs, and the verdict that follows from them.

The verdict rests on two runs that are looked at only between calls of the model, so it is that of a plain run.
"""

import math
import re
import signal
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from dtypematrix.errors import BadInput
from dtypematrix.numerics.confinement import rights_to_withhold
from dtypematrix.numerics.findings import Deviation, Numbers, NumericFault, ProvenFix, RunCheck
from dtypematrix.numerics.items import check_with
from dtypematrix.numerics.pastes import pastes_for
from dtypematrix.numerics.question import NumbersQuestion
from dtypematrix.numerics.recipes import ConversionRecipe
from dtypematrix.numerics.remedies import Remedies
from dtypematrix.numerics.runs import CheckedProgram, ProgramRun, TracedProfile
from dtypematrix.numerics.search import FixAttempt, FixSearch
from dtypematrix.numerics.tolerances import Tolerances
from dtypematrix.numerics.trials import TraceScope, Trials
from dtypematrix.numerics.watcher.plan import RunPlan
from dtypematrix.numerics.wording import percent
from dtypematrix.reports.wording import counted, listed

_NO_MODEL = (
    "The command called no torch.nn.Module, so there is no model to convert. It must run a Python that reads "
    "PYTHONPATH, so without -E, -I or -S. To check only its kernels, add --replay."
)
# Two runs as written may differ by this share of a limit, and still tell whether a third is beyond it.
_BEARABLE_NOISE = 0.25
# As the system, SQLite and HDF5 say it.
_REFUSED_WRITE = re.compile("permission|read-?only|unable to (open|create)", re.IGNORECASE)


def _notice(question: NumbersQuestion) -> str:
    steps = counted(question.steps, "step")
    notice = f"The program will be run several times, for {steps} each, or more if it has not begun to train by then."
    notice += " What it writes to files is thrown away"
    if not rights_to_withhold():
        notice += ", but this system cannot stop native code or other programs from writing"
    return f"{notice}. Whatever it sends over the network, it sends each time."


def _run_as_written(program: CheckedProgram, question: NumbersQuestion) -> tuple[RunPlan, ProgramRun]:
    plan = RunPlan(question.dtype, question.steps, question.steps, str(program.folder / "values"), is_the_first=True)
    original = program.run(plan, "as written")
    if not original.device and original.calls_a_weightless_module:
        plan = replace(plan, has_no_weights=True)
        original = program.run(plan, "as written, taking a module without weights for the model")
    if not original.device and not original.exit_code:
        raise BadInput(_NO_MODEL)
    plan = replace(plan, is_the_first=False, has_a_backward_pass=original.has_a_backward_pass)
    return replace(plan, steps=max(plan.steps, original.last_step)), original.up_to_its_last_step()


def _dtypes_as_written(original: ProgramRun) -> list[str]:
    """That of most weights, and that of its own autocast."""
    sizes = sum((Counter(each.dtypes) for each in original.models), Counter[str]())
    return [*(dtype for dtype, _ in sizes.most_common(1)), *filter(None, [original.autocast])]


def _why_it_failed(original: ProgramRun) -> str | None:
    if not original.exit_code:
        return None
    failure = original.failure
    if failure is None:
        return f"As written, the program ends with exit code {original.exit_code}."
    reason = f"As written, the program fails at {failure.site.where}. {failure.message}"
    return f"{reason} To let it write to a folder, give --writable." if _REFUSED_WRITE.search(reason) else reason


def _why_nothing_can_be_compared(original: ProgramRun, question: NumbersQuestion) -> str | None:
    if not original.deviations:
        return _why_it_failed(original) or next(iter(original.gaps), "The model gave no floating-point tensor.")
    if question.dtype in _dtypes_as_written(original):
        return f"The program is in {question.dtype} as written. Take that conversion out, to have an original."
    if original.has_nan:
        return "The program gives NaN as written."
    return None


def _is_noise(broken: Deviation, again: ProgramRun) -> bool:
    alike = [each for each in again.deviations if (each.what, each.step) == (broken.what, broken.step)]
    bearable = _BEARABLE_NOISE * (broken.limit or 0)
    return not broken.nonfinite and not (
        alike and all(each.error is not None and each.error <= bearable for each in alike)
    )


def _how_it_differs_from_itself(again: ProgramRun) -> str | None:
    worst = max(again.deviations, key=lambda each: each.error or 0, default=None)
    if again.parting:
        return "The program does not repeat: two runs as written had other inputs or random draws."
    # Tracing, and the order of a parallel sum, change the last bits.
    if worst and worst.error and worst.error > 1e-3:
        return f"The program does not repeat: the {worst.what} of two runs as written differ by {percent(worst.error)}."
    return None


def _what_was_not_reached(original: ProgramRun) -> str | None:
    if not original.was_stopped:
        return None
    if original.optimisers and not original.has_updates:
        return "It was stopped before its optimiser made a step. To go further, raise --steps."
    if original.never_called:
        return f"It was stopped before it called {listed(original.never_called)}. To go further, raise --steps."
    return None


def _notes(original: ProgramRun, converted: ProgramRun) -> Iterator[str]:
    yield from dict.fromkeys(original.notes)
    if converted.parting and not converted.broken:
        yield f"{converted.parting}. From there on, only NaN and infinities were looked for."
    if converted.broken and converted.failure and not original.failure:
        yield f"Once the numbers have broken, it fails at {converted.failure.site.where}. {converted.failure.message}"
    if unreached := _what_was_not_reached(original):
        yield unreached
    elif original.was_stopped and not original.has_updates:
        yield "It was stopped before it changed any weight. If it trains later on, raise --steps."
    elif not original.has_updates:
        yield "It changes no weight."


def _fault_of_a_missing_kernel(run: ProgramRun) -> NumericFault | None:
    """Where the first run that lacked it ended."""
    return run.failure.model_copy(update={"cause": "missing kernel"}) if run.failure else None


class _Examination:
    def __init__(self, question: NumbersQuestion, program: CheckedProgram) -> None:
        self._question = question
        plan, self._original = _run_as_written(program, question)
        tolerances = Tolerances.default_for(
            [question.dtype, *_dtypes_as_written(self._original)], has_updates=self._original.has_updates
        )
        if question.tolerance is not None:
            tolerances = Tolerances.given(question.tolerance)
        plan = replace(plan, limits=tolerances.before_an_update, later_limits=tolerances.after_an_update)
        self._trials = Trials(program, plan, self._original)
        self._asked = ConversionRecipe(question.dtype, self._original.device, question.uses_autocast)
        self._numbers = Numbers(
            verdict="unknown", steps=len(self._original.steps), runs=0, tolerance=tolerances.outputs
        )

    def _judge_only_nonfinite_values(self, converted: ProgramRun) -> None:
        self._trials.plan = replace(self._trials.plan, limits={"outputs": math.inf}, later_limits={})
        for each in converted.deviations:
            each.limit = None

    def _add_the_cost(self, name: str, *runs: ProgramRun) -> None:
        """The fastest, since the first run may have waited for the disk."""
        if costs := [cost for each in runs if (cost := each.cost(name))]:
            self._numbers.costs.append(min(costs, key=lambda each: each.seconds))

    def _look_for_a_fix(self, run: ProgramRun, fault: NumericFault | None, profile: TracedProfile) -> None:
        # A fix must do without our help.
        self._trials.plan = replace(self._trials.plan, passes_over=None)
        remedies = Remedies(self._original.models, has_an_optimiser=bool(self._original.optimisers))
        search = FixSearch(self._trials, remedies, FixAttempt(self._asked, run))
        if found := search.find(fault, profile):
            summary = found.recipe.summary_beyond(self._asked)
            pastes = list(pastes_for(found.recipe, self._original))
            self._numbers.fix = ProvenFix(summary=summary, pastes=pastes, deviations=found.run.deviations)
            self._add_the_cost("with the fix", found.run)
        self._numbers.failed_fixes = [each.recipe.summary_beyond(self._asked) for each in search.failed]

    def _what_to_trace(self, converted: ProgramRun) -> TraceScope | None:
        if self._question.wants_a_profile:
            return TraceScope(converted.broken.step if converted.broken else 1)
        return self._trials.scope_around(converted.broken) if converted.broken else None

    def _convert(self) -> ProgramRun:
        question, trials, numbers = self._question, self._trials, self._numbers
        plain = trials.converted(self._asked, f"in {question.conversion}")
        if plain.exit_code == -signal.SIGKILL:
            numbers.doubt = "The converted run was killed, perhaps for want of memory."
            return plain
        converted = trials.past_missing_kernels(self._asked, plain, all_at_once=question.keeps_going)
        failure = None if converted.broken else trials.failure_of(converted)
        first_scope = self._what_to_trace(converted)
        again = trials.as_written_again(first_scope)
        difference = _how_it_differs_from_itself(again)
        is_noise = bool(converted.broken and _is_noise(converted.broken, again))
        if is_noise:
            self._judge_only_nonfinite_values(converted)

        traced = None
        if scope := self._what_to_trace(converted):
            traced = trials.traced(self._asked, scope, stops_at_once=not question.wants_a_profile)
            numbers.profile = traced.profile.points
        numbers.fault = traced.fault if traced and converted.broken else failure
        numbers.deviations = converted.deviations
        numbers.notes = [*filter(None, [difference]), *_notes(self._original, converted)]
        self._add_the_cost("as written", self._original, *([] if first_scope else [again]))
        if not trials.failure_of(converted):
            self._add_the_cost(question.conversion, converted)

        if failure or converted.refused:
            numbers.verdict = "does not run"
        elif converted.broken:
            numbers.verdict = "breaks"
        elif is_noise:
            numbers.doubt = "Two runs as written differ too much to tell what the dtype changes. No value became NaN."
        else:
            # A model that training does not call, such as an average of the weights, may never be called.
            unreached = None if self._original.has_updates else _what_was_not_reached(self._original)
            numbers.doubt = _why_it_failed(self._original) or trials.doubt_about(converted) or unreached
            numbers.notes = [each for each in numbers.notes if each != numbers.doubt]
            numbers.verdict = "unknown" if numbers.doubt else "holds"

        if numbers.verdict in ("does not run", "breaks") and question.wants_a_fix and not is_noise:
            first_fault = _fault_of_a_missing_kernel(plain) if converted.refused else numbers.fault
            self._look_for_a_fix(plain, first_fault, traced.profile if traced else TracedProfile())
        return converted

    def check(self) -> RunCheck:
        self._numbers.doubt = _why_nothing_can_be_compared(self._original, self._question)
        converted = None if self._numbers.doubt else self._convert()
        self._numbers.runs = self._trials.program.runs
        return check_with(self._numbers, self._question, self._original, converted.refused if converted else [])


def examine(question: NumbersQuestion, tell: Callable[[str], None]) -> RunCheck:
    tell(_notice(question))
    with tempfile.TemporaryDirectory(prefix="dtm-", ignore_cleanup_errors=True) as folder:
        program = CheckedProgram(question.command, Path(folder).resolve(), tell, question.writable)
        return _Examination(question, program).check()
