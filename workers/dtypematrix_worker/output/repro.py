"""dtypematrix repro: find a case, try it here to cut it down to what fails, and write its script."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field

from dtypematrix.errors import BadInput, BadName
from dtypematrix.names.spelling import clean, fold, mistyped
from dtypematrix_worker.execution import case_source
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.execution.supervisor import ImportFailed
from dtypematrix_worker.execution.targets import Target, environment_in, find_targets, opened
from dtypematrix_worker.judging.expectations import Trial
from dtypematrix_worker.judging.judge import Finding
from dtypematrix_worker.judging.verdict import Cell
from dtypematrix_worker.output.standalone import case_script, catalogue_script
from dtypematrix_worker.records.number_formats import FORMATS
from dtypematrix_worker.runner.frameworks import ADAPTERS
from dtypematrix_worker.suites import catalogue
from dtypematrix_worker.suites.core import findings_for, planned_trials
from dtypematrix_worker.suites.selection import Selection, chosen_ops
from dtypematrix_worker.suites.sweep import Limits

# A case with more rows than this is thinned, unless a failure here shows which row matters.
_MOST_ROWS = 140
# Enough rows to fill a kernel's vector body, for faults that a single row does not show.
_BLOCK = 128


def _named(cases: Collection[str], asked: str | None) -> str:
    spellings = {fold(clean(name)): name for name in cases}
    if asked is None:
        raise BadName(f"Choose a --case: {'; '.join(cases)}.", cases)
    if fold(clean(asked)) not in spellings:
        raise mistyped("case", asked, clean(asked), spellings)
    return spellings[fold(clean(asked))]


def _heading(cell: Cell, case: str, trier: CaseTrier | None, finding: Finding) -> list[str]:
    title = f'{cell.op} in {cell.dtype}, {cell.mode}, case "{case}".'
    if trier is None:
        return [title]
    environment = environment_in(trier.runner)
    where = f"{environment.framework} {environment.version} on {environment.device.model}"
    return [title, f"With {where}: {finding.status}. {finding.reason or ''}"]


def _cut_down(trier: CaseTrier, trial: Trial, finding: Finding) -> tuple[Trial, Finding]:
    if finding.status == "unsupported":
        cuts: Iterable[slice] = [slice(0, 2)]
    elif finding.where and finding.where[1]:
        row = finding.where[1][0]
        cuts = [slice(row, row + 1), slice(row - row % _BLOCK, row - row % _BLOCK + _BLOCK)]
    else:
        cuts = []
    for rows in cuts if trial.case.rowwise else []:
        (again,) = findings_for(trier, [trial.rows(rows)])
        if again.status == finding.status:
            return trial.rows(rows), again
    return trial, finding


def _script_of_a_record(cell: Cell, trial: Trial, trier: CaseTrier | None, backend: str) -> str:
    finding, result_dtype = Finding("unknown"), next(iter(trial.output_dtypes[0]))
    if trier is not None and not trial.case.dtypes <= set(trier.runner.opened["dtypes"]):
        finding = Finding("unsupported", "This version lacks the dtype.")
    elif trier is not None:
        trial, finding = _cut_down(trier, trial, *findings_for(trier, [trial]))
        outputs = trier.once(case_source.job(trial)).get("outputs") if finding.status != "crash" else None
        if outputs and outputs[0]["dtype"] in trial.output_dtypes[0]:
            result_dtype = outputs[0]["dtype"]
    heading = _heading(cell, trial.case.name, trier, finding)
    if (count := trial.case.row_count) > _MOST_ROWS and finding.status not in ("incorrect", "crash"):
        trial = trial.rows(slice(None, None, count // _MOST_ROWS + 1))
        heading.append(f"These are some of its {count} inputs. Run dtypematrix repro where it fails to get that one.")
    return case_script(heading, trial, finding, FORMATS[result_dtype], backend)


def _script_of_an_entry(cell: Cell, entry: catalogue.Entry, asked: str | None, trier: CaseTrier, backend: str) -> str:
    runner = trier.runner
    if cell.dtype not in runner.opened["dtypes"]:
        raise BadInput(f"This version of torch has no {cell.dtype} dtype, so there is no case to repeat.")
    cases = dict(runner.ask(entry.job("cases", cell), "make its samples")["cases"])
    case = _named(cases, asked)
    (finding,) = trier.findings([entry.attempt(cell, case, cases[case])])
    wrong = trier.once(entry.job("case", cell, case)).get("wrong") if finding.status == "incorrect" else None
    parts = runner.ask(entry.job("script", cell, case), "write the sample out")
    return catalogue_script(_heading(cell, case, trier, finding), parts, wrong, backend)


@dataclass(frozen=True)
class Place:
    framework: str
    python: str | None = None
    device: str = "auto"
    limits: Limits = field(default_factory=Limits)


def script_for(selection: Selection, case: str | None, place: Place) -> str:
    """`selection` holds one op, dtype and mode."""
    framework, dtype, mode = place.framework, selection.dtypes[0], selection.modes[0]
    try:
        record = selection.records[chosen_ops(selection, [])[0]]
    except BadName:
        if framework != "torch":
            raise
        record = None
    with ExitStack() as stack:
        trier, target = (
            None,
            Target("", framework, clean(place.device).partition(":")[0].replace("auto", "cpu")),
        )
        try:
            target = find_targets(place.python, framework, place.device)[0]
            runner = stack.enter_context(opened(target, selection.paths, {} if record else catalogue.preload()))
            trier = CaseTrier(runner, place.limits.seconds_for(mode))
        except ImportFailed:
            # One of our own cases can be written out without the framework, though not cut down.
            if record is None or place.python:
                raise
        if record is None:
            assert trier is not None
            entries = catalogue.entries(trier.runner)
            name = chosen_ops(selection, list(entries))[0]
            if not entries[name].has(mode):
                raise BadInput(f"There is no {mode} probe of {name}.")
            return _script_of_an_entry(Cell(name, dtype, mode, ""), entries[name], case, trier, target.backend)
        if not record.has(framework, mode) or mode not in ADAPTERS[framework].programs:
            raise BadInput(f"There is no {mode} probe of {record.name} for {framework}.")
        trials = {each.case.name: each for each in planned_trials(record, dtype, framework, mode)}
        cell = Cell(record.name, dtype, mode, "")
        return _script_of_a_record(cell, trials[_named(trials, case)], trier, target.backend)
