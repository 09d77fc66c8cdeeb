"""Probing the cells of torch's OpInfo catalogue. The runner does the calling and the comparing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

from dtypematrix import references
from dtypematrix.names.modes import Mode
from dtypematrix.names.ops import canonical_op
from dtypematrix.report import Result
from dtypematrix_worker.execution.attempts import Attempt, CaseTrier
from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.judging.error_messages import tidy
from dtypematrix_worker.judging.finding import Finding
from dtypematrix_worker.judging.verdict import Cell, Outcome, verdict
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.runner.protocol import (
    Checked,
    Difference,
    Entries,
    EntryJob,
    EntryWant,
    ListEntries,
    Preload,
    Raised,
    Ran,
    Samples,
)
from dtypematrix_worker.suites.core import absent_dtype

# Raise it when a change to choosing samples or to checking them could alter verdicts.
REVISION = "opinfo.1"


def preload(*, now: bool = True) -> Preload:
    """The catalogue imports expecttest, a single file that we lend to interpreters without it."""
    spec = find_spec("expecttest")
    return Preload(catalogue=now, lend={spec.name: spec.origin} if spec and spec.origin else {})


@dataclass(frozen=True)
class Entry:
    # As the catalogue spells it.
    name: str
    differentiable: bool

    def has(self, mode: Mode) -> bool:
        rules = MODE_RULES[mode]
        if rules.checks_gradients and not self.differentiable:
            return False
        return rules.in_full_suite

    def job(self, want: EntryWant, cell: Cell, case: str | None = None) -> EntryJob:
        return EntryJob(want, self.name, cell.dtype, MODE_RULES[cell.mode].checks_gradients, case)

    def attempt(self, cell: Cell, case: str, edge: bool) -> Attempt:
        return Attempt(self.job("case", cell, case), _assess, lambda: [self.job("control", cell, case)], edge)


def entries(runner: Runner) -> dict[str, Entry]:
    """By canonical name."""
    listed = runner.ask(ListEntries(), Entries, "load its OpInfo catalogue").differentiable
    return {canonical_op(name): Entry(name, differentiable) for name, differentiable in listed.items()}


def _reason(wrong: Difference) -> str:
    reason = f"wrong {wrong.what}"
    if wrong.index:
        reason += f" at {wrong.index}"
    if wrong.output:
        reason += f" of output {wrong.output}"
    reason += f": expected {wrong.expected}, got {wrong.observed}"
    if wrong.count:
        reason += " ({} of {} wrong)".format(*wrong.count)
    return reason


def _assess(reply: Ran) -> Finding:
    assert isinstance(reply, Checked)
    finding = Finding("supported", reference=reply.reference, shortcut=reply.shortcut)
    if (wrong := reply.wrong) is None:
        return finding
    return replace(
        finding,
        status="incorrect",
        reason=_reason(wrong),
        input=tidy(reply.input),
        expected=wrong.expected,
        observed=wrong.observed,
    )


def _reference(outcomes: Sequence[Outcome]) -> str:
    """What checked the values of the first ordinary case whose values were checked."""
    for each in outcomes:
        if each.finding.reference and not each.edge:
            return each.finding.reference
    return references.ONLY_RAN


def probe_entry(entry: Entry, trier: CaseTrier, cell: Cell) -> Result:
    if absent := absent_dtype(trier.runner, cell):
        return absent
    # One job for the whole cell is much quicker. If it is lost, each case gets a job of its own.
    (reply,) = trier.runner.run([entry.job("cell", cell)], trier.timeout)
    if not isinstance(reply, Samples):
        reply = trier.once(entry.job("cases", cell))
    if not isinstance(reply, Samples):
        cause = tidy(reply.error) if isinstance(reply, Raised) else "it crashed or hung"
        return cell.result("unknown", f"the catalogue's samples could not be made: {cause}")
    if not reply.cases:
        return cell.result("unknown", "the catalogue has no sample of this op that takes this dtype")
    attempts = [entry.attempt(cell, name, edge) for name, edge in reply.cases]
    findings = trier.findings(attempts, reply.replies)
    outcomes = [Outcome(name, each, edge) for (name, edge), each in zip(reply.cases, findings, strict=True)]
    if any(each.finding.status == "unsupported" and not each.edge for each in outcomes):
        # A call that may have reached no kernel must not lift the cell from unsupported to partial.
        outcomes = [replace(each, edge=each.edge or each.finding.shortcut) for each in outcomes]
    return verdict(cell, outcomes, _reference(outcomes))
