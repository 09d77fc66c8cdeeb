"""Trying a record's calls on a runner, and putting their outputs before the judge."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from dtypematrix.errors import BadInput
from dtypematrix.names.modes import Mode
from dtypematrix_worker.execution import case_source
from dtypematrix_worker.execution.attempts import Attempt, CaseTrier
from dtypematrix_worker.records import describing
from dtypematrix_worker.records.autocast_cases import under_autocast
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.records.number_formats import FORMATS, Format
from dtypematrix_worker.records.op import Op
from dtypematrix_worker.records.shared_shapes import in_shared_shapes
from dtypematrix_worker.records.trial import Trial
from dtypematrix_worker.references import of_records, precise
from dtypematrix_worker.results.error_messages import tidy
from dtypematrix_worker.results.replies import Assess
from dtypematrix_worker.results.verdict import FLUSHED, KEPT
from dtypematrix_worker.runner.frameworks import ADAPTERS
from dtypematrix_worker.runner.judge.expected import Expected, Output
from dtypematrix_worker.runner.judge.findings import Finding
from dtypematrix_worker.runner.judge.judging import is_right, judge
from dtypematrix_worker.runner.judge.ranges import NumberRange
from dtypematrix_worker.runner.protocol import Lost, Outputs, OutputTensor, Ran, RunnerJob
from dtypematrix_worker.runner.variations import autocast, contexts

# A large variation takes milliseconds, unless its kernel is quadratic. Then it is not worth the whole wait.
_SHARE_OF_THE_TIME_LIMIT = 1 / 3


def planned_trials(op: Op, dtype: str, framework: str, mode: Mode) -> list[Trial]:
    fmt = FORMATS[dtype]
    try:
        cases = [case for case in op.cases(fmt) if mode in case.modes and framework in (case.calls or op.calls)]
        if MODE_RULES[mode].autocasts:
            cases = [*under_autocast(cases, fmt)]
        if ADAPTERS[framework].compiles_each_shape:
            cases = in_shared_shapes(cases)
        trials = [Trial(op, case, fmt, framework, mode) for case in cases]
        return [of_records.with_upstream_gradient(each) if each.checks_gradients else each for each in trials]
    except Exception as error:
        raise BadInput(f"The cases of {op.name} in {dtype} could not be made: {error!r}") from error


def decoded(tensor: OutputTensor) -> Output:
    if tensor.dtype not in FORMATS:
        return Output(np.zeros(tensor.shape), NumberRange(tensor.dtype, "int", 0, 0, 0))
    fmt = FORMATS[tensor.dtype]
    return Output(fmt.decode(tensor.data).reshape(tensor.shape), fmt.numbers)


def formats_of(trial: Trial, outputs: Sequence[Output]) -> list[Format]:
    """Each output's own, if it may have that, and otherwise the likeliest."""
    names = [each.numbers.name for each in outputs]
    allowed = enumerate(trial.output_dtypes)
    return [
        FORMATS[next((name for name in names[at : at + 1] if name in each), next(iter(each)))] for at, each in allowed
    ]


def _overflow_trait(expected: Expected, output: Output) -> dict[str, str]:
    overflowed = output.values[np.isfinite(expected.value) & np.isinf(output.numbers.round(expected.value))]
    tests = {"inf": np.isinf, "nan": np.isnan, "saturate": np.isfinite}
    kinds = [kind for kind, test in tests.items() if test(overflowed).any()]
    return {"overflow": " or ".join(kinds)} if kinds else {}


def as_in_the_plain_call(trial: Trial, outputs: list[Output]) -> tuple[list[Output], dict[str, str]]:
    """A result that its setting has left wider, in the plain call's dtype. And the traits that this shows."""
    if not trial.may_come_wider or len(outputs) != 1:
        return outputs, {}
    (output,) = outputs
    wide = "int32" if trial.result_format.is_integral else "float32"
    is_wider = output.numbers.name == wide and wide not in trial.result_dtypes
    narrowed = output.narrowed_to(trial.result_format.numbers) if is_wider else output
    if MODE_RULES[trial.mode].autocasts:
        all_in_float32 = trial.format.name not in trial.case.dtypes
        return [narrowed], {autocast.RESULT_TRAIT: output.numbers.name} if all_in_float32 else {}
    was_rounded = np.array_equal(narrowed.values, output.values, equal_nan=True)
    return [narrowed], {} if was_rounded else contexts.UNROUNDED


def judged(trial: Trial, tensors: Sequence[OutputTensor]) -> Finding:
    outputs, traits = as_in_the_plain_call(trial, [*map(decoded, tensors)])
    finding = _finding_for(trial, outputs)
    return replace(finding, traits=traits | finding.traits) if traits else finding


def _finding_for(trial: Trial, outputs: list[Output]) -> Finding:
    formats = formats_of(trial, outputs)
    if trial.values and is_right(trial.call, outputs, of_records.with_the_cases_rules(trial, trial.values, formats)):
        return Finding("supported", reference=of_records.NUMPY)
    expected = of_records.expected_of(trial, formats)
    finding = judge(trial.call, outputs, expected, of_records.rerun_of(trial, formats[0]))
    traits = {"subnormals": KEPT} if trial.case.trait == "subnormals" else {}
    # A variation's tolerance allows for flushing where that is legitimate.
    has_a_wrong_value = finding.difference is not None and finding.difference.kind == "value" and not trial.planned
    if has_a_wrong_value and (flushing := of_records.allowing_for_flushing(trial, expected, formats)):
        finding = judge(trial.call, outputs, flushing)
        # A complex step that overflows on a subnormal can look like one that flushed it.
        traits = traits if formats[0].kind == "complex" else {"subnormals": FLUSHED}
    if finding.difference:
        row = finding.difference.index[0] if trial.case.rowwise and finding.difference.index else None
        return replace(finding, row=row, input=describing.inputs(trial.case, row))
    if finding.reference is None:
        return Finding(
            "unknown", f"it ran, but in {trial.format} the right result is too loosely defined to check", dropped=True
        )
    if trial.case.trait == "overflow":
        traits |= _overflow_trait(expected[0], outputs[0])
    return finding if trial.checks_gradients else replace(finding, traits=traits)


def _assess(trial: Trial, reply: Ran) -> Finding:
    assert isinstance(reply, Outputs)
    try:
        finding = replace(
            judged(trial, reply.tensors), accuracy=precise.accuracy_in(trial, map(decoded, reply.tensors))
        )
    except Exception as error:
        # Most likely a reference of the user's own. Whoever's it is, it is not the op's fault.
        return Finding("unknown", tidy(f"the reference failed: {type(error).__name__}: {error}"))
    if trial.checks_gradients and trial.format.is_integral:
        return Finding("unknown", "it ran, but an integer has no gradient to check against")
    if finding.status == "incorrect" and trial.format.packed:
        return Finding("unknown", "it ran, but what it should do with packed pairs is not defined")
    return replace(finding, traits={**finding.traits, **reply.traits}) if reply.traits else finding


def _assessor(trial: Trial) -> Assess:
    """A second try usually returns the same bytes, which need not be judged again."""
    seen: list[tuple[Ran, Finding]] = []

    def assess(reply: Ran) -> Finding:
        if not seen or seen[-1][0] != reply:
            seen.append((reply, _assess(trial, reply)))
        return seen[-1][1]

    return assess


def _controls(trial: Trial, dtypes: Collection[str]) -> Iterator[RunnerJob]:
    itself = (trial.op, trial.format.name, trial.case.name)
    op = trial.op.controlled_by or trial.op
    mode = "forward" if MODE_RULES[trial.mode].autocasts else trial.mode
    for dtype in filter(dtypes.__contains__, op.controls):
        with suppress(BadInput):
            for each in planned_trials(op, dtype, trial.framework, mode):
                if each.case.name in (trial.case.control, trial.case.name) and (op, dtype, each.case.name) != itself:
                    yield case_source.job(each)


def _crashing_rows(trier: CaseTrier, trial: Trial) -> range:
    """Halve the rows for as long as one half crashes alone."""

    def crashes(rows: range) -> bool:
        return isinstance(trier.once(case_source.job(trial.rows(slice(rows.start, rows.stop)))), Lost)

    rows = range(trial.case.row_count)
    while len(rows) > 1:
        half = next(filter(crashes, (rows[: len(rows) // 2], rows[len(rows) // 2 :])), None)
        if half is None:
            break
        rows = half
    return rows


def _narrowed(trier: CaseTrier, trial: Trial, crash: Finding) -> Finding:
    """Add the crash's input: the one row that causes it, if there is one."""
    # Each step of narrowing would take the whole time limit, or a new interpreter.
    is_too_costly = crash.hung or trier.runner.is_costly_to_replace
    rows = range(trial.case.row_count) if is_too_costly else _crashing_rows(trier, trial)
    row = rows[0] if len(rows) == 1 and trial.case.rowwise else None
    return replace(crash, input=describing.inputs(trial.case, row), row=row)


def findings_for(trier: CaseTrier, trials: Sequence[Trial], *, are_variations: bool = False) -> list[Finding]:
    """A variation may be invalid, so it has no control, and an error that we do not know says nothing."""
    found: dict[Trial, Finding] = {}
    for is_large in (False, True):
        chosen = [each for each in trials if (each.planned is not None and each.planned.terms > 0) == is_large]
        attempts = [
            Attempt(
                case_source.job(each),
                _assessor(each),
                None if are_variations else partial(_controls, each, trier.runner.opened.dtypes),
                each.case.edge,
                may_be_slow=is_large,
            )
            for each in chosen
        ]
        patient = replace(trier, timeout=trier.timeout * _SHARE_OF_THE_TIME_LIMIT) if is_large else trier
        found.update(zip(chosen, patient.findings(attempts), strict=True))
    return [_narrowed(trier, each, found[each]) if found[each].status == "crash" else found[each] for each in trials]
