"""Probing one cell of an op that has a record of its own."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from dtypematrix import references
from dtypematrix.errors import BadInput
from dtypematrix.names.modes import Mode
from dtypematrix.report import Result
from dtypematrix.statuses import WORKING
from dtypematrix_worker.execution import case_source
from dtypematrix_worker.execution.attempts import Attempt, CaseTrier
from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.judging import describing
from dtypematrix_worker.judging.error_messages import tidy
from dtypematrix_worker.judging.expectations import Trial, trials_of
from dtypematrix_worker.judging.finding import Finding, Position
from dtypematrix_worker.judging.judge import judge
from dtypematrix_worker.judging.replies import Assess, read
from dtypematrix_worker.judging.varied import VariedTrial, values_alone
from dtypematrix_worker.judging.verdict import Cell, Outcome, verdict
from dtypematrix_worker.records.number_formats import FORMATS
from dtypematrix_worker.records.op import Op
from dtypematrix_worker.records.variants import in_format
from dtypematrix_worker.runner.checks.variations.plan import KINDS
from dtypematrix_worker.runner.protocol import (
    Job,
    Lost,
    Outputs,
    Ran,
)
from dtypematrix_worker.suites.variations import varied_trials

# Raise it when a change to inputs, tolerances, judging or the adapters could alter the verdicts of any op.
METHOD_REVISION = 2

SHAPE_KINDS = ("real sizes", "other ranks")
_MOST_TELLING_FIRST = ("fallback", "supported", "unsupported")


def cell_of(op: Op, dtype: str, mode: Mode) -> Cell:
    return Cell(op.name, dtype, mode, f"{METHOD_REVISION}.{op.revision}")


def _assess(trial: Trial, reply: Ran) -> Finding:
    assert isinstance(reply, Outputs)
    if isinstance(trial, VariedTrial) and trial.is_plainly_right(reply.tensors):
        return Finding("supported")
    try:
        finding = judge(trial, reply.tensors)
    except Exception as error:
        # Most likely a reference of the user's own. Whoever's it is, it is not the op's fault.
        return Finding("unknown", tidy(f"the reference failed: {type(error).__name__}: {error}"))
    if trial.checks_gradients and trial.format.is_integral:
        return Finding("unknown", "it ran, but an integer has no gradient to check against")
    if finding.status == "incorrect" and trial.format.packed:
        return Finding("unknown", "it ran, but what it should do with packed pairs is not defined")
    return finding


def _assessor(trial: Trial) -> Assess:
    """A second try usually returns the same bytes, which need not be judged again."""
    judged: list[tuple[Ran, Finding]] = []

    def assess(reply: Ran) -> Finding:
        if not judged or judged[-1][0] != reply:
            judged.append((reply, _assess(trial, reply)))
        return judged[-1][1]

    return assess


def _controls(trial: Trial, dtypes: Collection[str]) -> Iterator[Job]:
    wanted = trial.case.control or trial.case.name
    for dtype in trial.op.controls:
        if dtype in dtypes and (dtype, wanted) != (trial.format.name, trial.case.name):
            with suppress(BadInput):
                planned = planned_trials(trial.op, dtype, trial.framework, trial.mode)
                yield from (case_source.job(each) for each in planned if each.case.name == wanted)


def findings_for(trier: CaseTrier, trials: list[Trial]) -> list[Finding]:
    dtypes = trier.runner.opened.dtypes
    attempts = [
        Attempt(case_source.job(each), _assessor(each), partial(_controls, each, dtypes), each.case.edge)
        for each in trials
    ]
    return [
        _narrowed(trier, trial, finding) if finding.status == "crash" else finding
        for trial, finding in zip(trials, trier.findings(attempts), strict=True)
    ]


def _crashing_rows(trier: CaseTrier, trial: Trial) -> range:
    """Halve the rows for as long as one half crashes alone."""

    def crashes(rows: range) -> bool:
        job = case_source.job(trial.rows(slice(rows.start, rows.stop)))
        return isinstance(trier.once(job), Lost)

    rows = range(trial.case.row_count)
    while len(rows) > 1:
        middle = len(rows) // 2
        if crashes(rows[:middle]):
            rows = rows[:middle]
        elif crashes(rows[middle:]):
            rows = rows[middle:]
        else:
            break
    return rows


def _narrowed(trier: CaseTrier, trial: Trial, crash: Finding) -> Finding:
    """Add the crash's input: the one row that causes it, if there is one."""
    # Each step of narrowing a hang would take the whole time limit.
    rows = range(trial.case.row_count) if crash.hung else _crashing_rows(trier, trial)
    row = rows[0] if len(rows) == 1 and trial.case.rowwise else None
    return replace(
        crash,
        input=describing.inputs(trial.case, row),
        expected="a result or an exception",
        observed=crash.reason,
        where=None if row is None else Position(0, (row,)),
    )


def planned_trials(op: Op, dtype: str, framework: str, mode: Mode) -> list[Trial]:
    try:
        return trials_of(op, FORMATS[dtype], framework, mode)
    except Exception as error:
        raise BadInput(f"The cases of {op.name} in {dtype} could not be made: {error!r}") from error


def absent_dtype(runner: Runner, cell: Cell) -> Result | None:
    runner.start()
    if cell.dtype in runner.opened.dtypes:
        return None
    return cell.result("unsupported", f"this version of {runner.host.framework} has no {cell.dtype} dtype")


def _is_of_a_shared_kind(trial: Trial) -> bool:
    return trial.case.edge and trial.case.name in KINDS


def _outcome(trial: Trial, finding: Finding) -> Outcome:
    # A case that may be refused counts towards the status only if it is wrong or crashes.
    is_excused = trial.case.may_refuse and not finding.is_a_fault
    return Outcome(trial.case.name, finding, edge=trial.case.edge or is_excused)


def _means_something_else(trier: CaseTrier, trial: Trial) -> bool:
    """Whether a wrong variant is wrong in a control dtype too.

    A reference is written for its record's own cases. On another rank or size it may still give an answer, but not
    that of the op.
    """
    if not isinstance(trial, VariedTrial) or (trial.case.name not in SHAPE_KINDS and not trial.checks_gradients):
        return False
    wide, other = ("complex128", "complex64") if trial.format.kind == "complex" else ("float64", "float32")
    fmt = FORMATS[other if trial.format.name == wide else wide]
    control = replace(trial, format=fmt, case=in_format(trial.case, trial.format, fmt))
    try:
        control = replace(control, values=values_alone(control, control.result_format))
    except Exception:
        return False
    return read(trier.once(case_source.job(control)), partial(_assess, control)).finding.status == "incorrect"


def _standing(finding: Finding) -> tuple[int, ...]:
    """A key that sorts first the finding that says most about its kind."""
    if finding.is_a_fault:
        return 0, *finding.harmlessness
    return (1 + _MOST_TELLING_FIRST.index(finding.status),)


def worst_of_each_kind(trier: CaseTrier, by_kind: Mapping[str, Sequence[Trial]]) -> dict[str, tuple[Trial, Finding]]:
    """The variant that stands for each kind. A kind is left out if none of its variants had a say."""
    trials = [each for variants in by_kind.values() for each in variants]
    attempts = [Attempt(case_source.job(each), _assessor(each), None, edge=True) for each in trials]
    findings = dict(zip(trials, trier.findings(attempts), strict=True))
    worst = {}
    for kind, variants in by_kind.items():
        judged = [each for each in variants if findings[each].status != "unknown"]
        for trial in sorted(judged, key=lambda each: _standing(findings[each])):
            finding = findings[trial]
            if finding.status == "incorrect" and _means_something_else(trier, trial):
                continue
            worst[kind] = trial, _narrowed(trier, trial, finding) if finding.status == "crash" else finding
            break
    return worst


def probe_cell(op: Op, trier: CaseTrier, cell: Cell) -> Result:
    runner = trier.runner
    if absent := absent_dtype(runner, cell):
        return absent
    present = set(runner.opened.dtypes)
    try:
        planned = planned_trials(op, cell.dtype, runner.host.framework, cell.mode)
    except BadInput as error:
        return cell.result("unknown", tidy(str(error)))
    trials = [each for each in planned if each.case.dtypes <= present]

    first = [each for each in trials if not _is_of_a_shared_kind(each)]
    findings = dict(zip(first, findings_for(trier, first), strict=True))
    ordinary = {trial: finding for trial, finding in findings.items() if not trial.case.edge}
    # The shared kinds are many, and would only repeat a refusal.
    if any(each.status != "unsupported" for each in ordinary.values()):
        rest = [each for each in trials if _is_of_a_shared_kind(each)]
        findings.update(zip(rest, findings_for(trier, rest), strict=True))

    outcomes = [_outcome(trial, findings[trial]) for trial in trials if trial in findings]
    working = [trial for trial, finding in ordinary.items() if finding.status in WORKING or finding.negligible]
    for kind, (_, finding) in worst_of_each_kind(trier, varied_trials(trials, working)).items():
        outcomes.append(Outcome(kind, finding, edge=True))
    return verdict(cell, outcomes, references.NUMPY)
