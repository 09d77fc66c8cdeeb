"""Probing the cells of torch's OpInfo catalogue. The runner does the calling and the comparing."""

from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec

from dtypematrix.names.frameworks import Mode
from dtypematrix.names.ops import canonical_op
from dtypematrix.report import Result
from dtypematrix_worker.execution.attempts import Attempt, CaseTrier, is_lost
from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.judging.error_messages import tidy
from dtypematrix_worker.judging.judge import Finding
from dtypematrix_worker.judging.verdict import Cell, Outcome, verdict
from dtypematrix_worker.runner.channel import Message
from dtypematrix_worker.suites.core import absent_dtype

# Raise it when a change to choosing samples or to checking them could alter verdicts.
REVISION = "opinfo.1"


def preload(*, now: bool = True) -> Message:
    """The catalogue imports expecttest, a single file that we lend to interpreters without it."""
    spec = find_spec("expecttest")
    return {"catalogue": now, "lend": {spec.name: spec.origin} if spec else {}}


@dataclass(frozen=True)
class Entry:
    # As the catalogue spells it.
    name: str
    differentiable: bool

    def has(self, mode: Mode) -> bool:
        return mode == "forward" or (mode == "backward" and self.differentiable)

    def job(self, want: str, cell: Cell, case: str | None = None) -> Message:
        return {
            "do": "catalogue",
            "want": want,
            "entry": self.name,
            "dtype": cell.dtype,
            "mode": cell.mode,
            "case": case,
        }

    def attempt(self, cell: Cell, case: str, edge: bool) -> Attempt:
        return Attempt(self.job("case", cell, case), _assess, lambda: [self.job("control", cell, case)], edge)


def entries(runner: Runner) -> dict[str, Entry]:
    """By canonical name."""
    listed = runner.ask({"do": "catalogue", "want": "entries"}, "load its OpInfo catalogue")["entries"]
    return {canonical_op(name): Entry(name, differentiable) for name, differentiable in listed.items()}


def _assess(reply: Message) -> Finding:
    notes = {"reference": reply["reference"], "shortcut": reply["shortcut"]}
    if not (wrong := reply.get("wrong")):
        return Finding("supported", **notes)
    place = f" at {wrong['index']}" if wrong.get("index") else ""
    place += f" of output {wrong['output']}" if wrong.get("output") else ""
    reason = f"wrong {wrong['what']}{place}: expected {wrong['expected']}, got {wrong['observed']}"
    reason += " ({} of {} wrong)".format(*wrong["count"]) if "count" in wrong else ""
    return Finding("incorrect", reason, tidy(reply["input"]), wrong["expected"], wrong["observed"], **notes)


def probe_entry(entry: Entry, trier: CaseTrier, cell: Cell) -> Result:
    if absent := absent_dtype(trier.runner, cell):
        return absent
    # One job for the whole cell is much quicker. If it is lost, each case gets a job of its own.
    reply = trier.runner.run([entry.job("cell", cell)], trier.timeout)[0]
    if "cases" not in reply:
        reply = trier.once(entry.job("cases", cell))
    if "cases" not in reply:
        cause = "it crashed or hung" if is_lost(reply) else tidy(reply["error"])
        return cell.result("unknown", f"the catalogue's samples could not be made: {cause}")
    if not reply["cases"]:
        return cell.result("unknown", "the catalogue has no sample of this op that takes this dtype")
    attempts = [entry.attempt(cell, *case) for case in reply["cases"]]
    findings = trier.findings(attempts, reply.get("replies", ()))
    outcomes = [Outcome(name, each, edge) for (name, edge), each in zip(reply["cases"], findings, strict=True)]
    if any(each.finding.status == "unsupported" and not each.edge for each in outcomes):
        # A call that may have reached no kernel must not lift the cell from unsupported to partial.
        outcomes = [Outcome(each.name, each.finding, each.edge or each.finding.shortcut) for each in outcomes]
    references = Counter(each.finding.reference for each in outcomes if each.finding.reference and not each.edge)
    # If any ordinary case had a real reference, name that. "none" sorts before "torch".
    return verdict(cell, outcomes, max(references, default=None))
