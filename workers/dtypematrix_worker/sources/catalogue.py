"""An entry of torch's OpInfo catalogue as a source of calls. They are made and judged in the runner."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import count
from typing import Any

from dtypematrix.errors import BadInput
from dtypematrix.names.modes import Mode
from dtypematrix.names.ops import canonical_op
from dtypematrix_worker.execution.attempts import Attempt, CaseTrier
from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.results.error_messages import tidy
from dtypematrix_worker.results.verdict import Cell, Outcome
from dtypematrix_worker.runner.judge.findings import Finding
from dtypematrix_worker.runner.protocol import (
    CallInputs,
    CaseList,
    Entries,
    EntryJob,
    EntryWant,
    Judged,
    ListEntries,
    Lost,
    Pick,
    Preload,
    Raised,
    Ran,
    Reply,
    Scripted,
)
from dtypematrix_worker.runner.scripts import ScriptedCall
from dtypematrix_worker.runner.variations import edges
from dtypematrix_worker.runner.variations.kinds import KINDS

# Raise it when a change to choosing samples or to checking them could alter verdicts.
REVISION = "opinfo.7"
_NO_SAY = Finding("unknown", "none of its calls could be judged", dropped=True)


def preload(*, now: bool = True) -> Preload:
    """The catalogue imports expecttest, a single file that we lend to interpreters without it."""
    spec = find_spec("expecttest")
    return Preload(catalogue=now, lend={spec.name: spec.origin} if spec and spec.origin else {})


@dataclass(frozen=True)
class Entry:
    # As the catalogue spells it.
    name: str
    differentiable: bool

    def has(self, mode: Mode, *, is_asked_for: bool = False) -> bool:
        rules = MODE_RULES[mode]
        if rules.checks_gradients and not self.differentiable:
            return False
        return rules.in_full_suite or is_asked_for


def entries(runner: Runner) -> dict[str, Entry]:
    """By canonical name."""
    listed = runner.ask(ListEntries(), Entries, "load its OpInfo catalogue").differentiable
    return {canonical_op(name): Entry(name, differentiable) for name, differentiable in listed.items()}


def assess(reply: Ran) -> Finding:
    if not isinstance(reply, Judged):
        return _NO_SAY
    return replace(reply.finding, input=tidy(reply.finding.input)) if reply.finding.input else reply.finding


@dataclass
class EntrySource:
    entry: Entry
    cell: Cell
    trier: CaseTrier
    # If there is one, all its cases are edge cases, and it tells its samples from a record's cases.
    prefix: str = ""
    # A call that we made up has cost a runner, so only the catalogue's own are made.
    _is_cautious: bool = False

    def _job(self, want: EntryWant, case: str | None = None, **rest: Any) -> EntryJob:
        case = case and case.removeprefix(self.prefix)
        about = (self.entry.name, self.cell.dtype, self.cell.mode)
        without = edges.KINDS if self.prefix and MODE_RULES[self.cell.mode].compiles else ()
        return EntryJob(want, *about, case, without=without, is_cautious=self._is_cautious, **rest)

    def _named(self, listed: CaseList) -> dict[str, bool]:
        """Whether each is an edge case."""
        return {name if name in KINDS else self.prefix + name: edge or bool(self.prefix) for name, edge in listed.cases}

    def _attempt(self, case: str, edge: bool, pick: Pick | None = None) -> Attempt:
        return Attempt(self._job("replies", case, pick=pick), assess, lambda: [self._job("control", case)], edge)

    def _tried(self, *, of_variations: bool) -> Reply:
        """One job for all cases is much quicker. If it is lost, we get their names alone, and each gets its own job."""
        if not self.trier.is_wary:
            (reply,) = self.trier.runner.run([self._job("replies", of_variations=of_variations)], self.trier.timeout)
            if isinstance(reply, CaseList):
                return reply
        return self.trier.once(self._job("names", of_variations=of_variations))

    def _outcomes(self, listed: CaseList) -> list[Outcome]:
        cases = self._named(listed).items()
        findings = self.trier.findings([self._attempt(*each) for each in cases], listed.replies)
        pairs = zip(cases, findings, strict=True)
        return [Outcome(name, finding, edge) for (name, edge), finding in pairs if finding is not _NO_SAY]

    def outcomes(self, others_were_refused: bool) -> list[Outcome]:
        if others_were_refused:
            return []
        if self.prefix and MODE_RULES[self.cell.mode].compiles:
            return self._of_variations()  # The record's calls have been compiled alone already.
        samples = self._tried(of_variations=False)
        if not isinstance(samples, CaseList):
            self._is_cautious = True
            samples = self._tried(of_variations=False)
        if not isinstance(samples, CaseList) or not samples.cases:
            cause = tidy(samples.error) if isinstance(samples, Raised) else "it crashed or hung"
            reason = f"the catalogue's samples could not be made: {cause}"
            if isinstance(samples, CaseList):
                reason = "the catalogue has no sample of this op that takes this dtype"
            return [] if self.prefix else [Outcome("samples", Finding("unknown", reason, dropped=True))]
        outcomes = self._outcomes(samples)
        if any(each.finding.status == "supported" and (self.prefix or not each.edge) for each in outcomes):
            outcomes += self._of_variations()
        return outcomes

    def _of_variations(self) -> list[Outcome]:
        variations = self._tried(of_variations=True)
        return self._outcomes(variations) if isinstance(variations, CaseList) else []

    @cached_property
    def _cases(self) -> dict[str, bool]:
        if not isinstance(self.trier.once(self._job("names")), CaseList):
            self._is_cautious = True
        replies = [self.trier.once(self._job("names", of_variations=each)) for each in (False, True)]
        return {
            name: edge for each in replies if isinstance(each, CaseList) for name, edge in self._named(each).items()
        }

    def case_names(self) -> list[str]:
        return list(self._cases)

    def finding(self, case: str, pick: Pick | None = None) -> Finding:
        (finding,) = self.trier.findings([self._attempt(case, self._cases[case], pick)])
        if finding.status != "crash" or pick:
            return finding
        for position in count():
            reply = self.trier.once(self._job("replies", case, pick=Pick(position)))
            if isinstance(reply, Lost | CaseList):
                break
        # If no call crashes when it is tried alone, the first stands for them.
        return replace(finding, position=position) if isinstance(reply, Lost) else finding

    def inputs(self, case: str, row: int | None) -> Iterator[tuple[int, int | None, str]]:
        reply = self.trier.runner.ask(self._job("inputs", case, row=row), CallInputs, "describe its samples")
        return ((position, each, tidy(described)) for position, each, described in reply.described)

    def shrunk(self, case: str, pick: Pick) -> tuple[ScriptedCall, Finding] | None:
        reply = self.trier.once(self._job("shrunk", case, pick=pick))
        if not isinstance(reply, Scripted) or reply.finding is None:
            return None
        finding = replace(reply.finding, input=tidy(reply.finding.input or ""))
        return ScriptedCall(reply.lines, reply.has_several_outputs), finding

    def scripted(self, case: str, pick: Pick, *, wants_checks: bool, row: int | None, near: str | None) -> ScriptedCall:
        job = self._job("script", case, pick=pick, wants_checks=wants_checks, row=row, near=near)
        reply = self.trier.once(job)
        if isinstance(reply, CaseList):
            raise BadInput(f'{self.cell.op} has no "{case}" case in {self.cell.dtype}.')
        if not isinstance(reply, Scripted):
            reply = self.trier.runner.ask(replace(job, wants_checks=False), Scripted, "write the sample out")
        return ScriptedCall(reply.lines, True, reply.checks)
