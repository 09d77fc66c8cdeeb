"""What every source of a cell's calls can do, and probing a cell with all of its sources."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from dtypematrix.reports.format import Result
from dtypematrix.reports.refusals import absent_dtype_reason
from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.results.verdict import Cell, Outcome, accuracy_among, verdict
from dtypematrix_worker.runner.judge.findings import Finding, worst
from dtypematrix_worker.runner.protocol import Pick
from dtypematrix_worker.runner.scripts import ScriptedCall


class Source(Protocol):
    """The calls that a record or an entry has for one cell."""

    def outcomes(self, others_were_refused: bool) -> list[Outcome]:
        """Try its cases. If the cell's other source had nothing but refusals, it need only look for a surprise."""

    def case_names(self) -> list[str]: ...

    def finding(self, case: str, pick: Pick | None = None) -> Finding:
        """Try one case, or one call of it."""

    def inputs(self, case: str, row: int | None) -> Iterable[tuple[int, int | None, str]]:
        """Each call's position, with each row or only the given one, and the input that a report would give."""

    def scripted(self, case: str, pick: Pick, *, wants_checks: bool, row: int | None, near: str | None) -> ScriptedCall:
        """`row` and `near` are as for `checks_for`."""


def absent_dtype(runner: Runner, cell: Cell) -> Result | None:
    runner.start()
    if cell.dtype in runner.opened.dtypes:
        return None
    return cell.result("unsupported", absent_dtype_reason(runner.host.framework, cell.dtype))


def probe(sources: Sequence[Source], cell: Cell) -> Result:
    """Where two sources have a case of one name, such as `real sizes`, the worse stands."""
    by_name: dict[str, Outcome] = {}
    findings = []
    for source in sources:
        statuses = {each.finding.status for each in by_name.values() if not each.edge and not each.finding.dropped}
        for outcome in source.outcomes(others_were_refused=statuses == {"unsupported"}):
            findings.append(outcome.finding)
            earlier = by_name.setdefault(outcome.name, outcome)
            have_a_say = [each.finding for each in (earlier, outcome) if not each.finding.dropped]
            if earlier is not outcome and worst(have_a_say, refusals_are_news=True) is outcome.finding:
                by_name[outcome.name] = outcome
    return verdict(cell, list(by_name.values()), accuracy_among(findings))
