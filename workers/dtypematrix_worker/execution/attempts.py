"""Trying a cell's cases on a runner, with the second tries and controls that the retry rule asks for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.results import dry_runs
from dtypematrix_worker.results.replies import Assess, is_the_hosts_doing, read
from dtypematrix_worker.results.retries import Decision, Sign, decide, needs_a_second_try
from dtypematrix_worker.runner.judge.findings import Finding
from dtypematrix_worker.runner.protocol import Hung, Lost, Ran, Replies, Reply, RunCase, RunnerJob, RunTogether

# A hang costs the whole time limit, and a lost runner that cannot be forked costs seconds. After this many such crashes
# more would only hold up the run.
_COSTLY_CRASHES_PER_CELL = 2

TOO_SLOW = Finding("unknown", "at this size it takes too long to try")
_LOST_TO_A_KNOWN_CAUSE = Finding("unknown", "it left the device unusable, as any conversion from this dtype does")


@dataclass(frozen=True)
class Attempt:
    """A case, ready to be tried."""

    job: RunnerJob
    assess: Assess
    # The same job in dtypes known to work. None if the call may be invalid, so that an unexplained error says nothing.
    controls: Callable[[], Iterable[RunnerJob]] | None
    edge: bool = False
    # It is so large that a slow kernel may pass the time limit without having hung.
    may_be_slow: bool = False


@dataclass
class CaseTrier:
    runner: Runner
    timeout: float
    # Gives a finding in place of a try, for a case that is known to cost a runner.
    excuse: Callable[[Attempt], Finding | None] = lambda _: None
    # Calls in this cell may meet a known cause of lost runners, so a loss is neither repeated nor blamed on the op.
    is_wary: bool = False
    # The host got in the way, or two tries disagreed, so the cell may fare better later.
    met_passing_trouble: bool = False
    # The messages that a control has shown to be refusals, in the cell at hand.
    _refusals: set[str | None] = field(default_factory=set)

    def once(self, job: RunnerJob) -> Reply:
        (reply,) = self.runner.run([job], self.timeout, trace=True)
        self.met_passing_trouble |= is_the_hosts_doing(reply)
        return reply

    def findings(self, attempts: Sequence[Attempt], in_hand: Sequence[Reply] = ()) -> list[Finding]:
        """One for each of a cell's cases. `in_hand` holds the replies of any that have been run already."""
        self._refusals.clear()
        in_hand = in_hand or self._compiled_together([each.job for each in attempts])
        findings = [self._settled(each, reply) for each, reply in zip(attempts, in_hand, strict=False)]
        rest = attempts[len(findings) :]
        excuses = [self.excuse(each) for each in rest]
        tried = iter(self._tried([each for each, excuse in zip(rest, excuses, strict=True) if excuse is None]))
        return findings + [excuse or next(tried) for excuse in excuses]

    def _compiled_together(self, jobs: Sequence[RunnerJob]) -> Sequence[Reply]:
        """A second try is always alone, so what is reported does not hang on the other cases."""
        cases = [each for each in jobs if isinstance(each, RunCase) and each.to_compile]
        if len(cases) < max(len(jobs), 2) or len({each.settings for each in cases}) > 1 or self.is_wary:
            return ()
        reply = self.once(RunTogether(cases))
        return reply.replies if isinstance(reply, Replies) else ()

    def _tried(self, attempts: Sequence[Attempt]) -> list[Finding]:
        findings: list[Finding] = []
        costly_crashes = 0
        while len(findings) < len(attempts) and costly_crashes < _COSTLY_CRASHES_PER_CELL:
            waiting = attempts[len(findings) :]
            replies = self.runner.run([each.job for each in waiting], self.timeout)
            findings += [self._settled(each, reply) for each, reply in zip(waiting, replies, strict=False)]
            if findings[-1] is TOO_SLOW:
                return findings + [TOO_SLOW] * (len(attempts) - len(findings))
            if findings[-1] is _LOST_TO_A_KNOWN_CAUSE:
                break
            if findings[-1].status != "crash":
                continue
            if self.runner.is_costly_to_replace and not attempts[len(findings) - 1].edge:
                break  # The cell's status is settled.
            if self.runner.is_costly_to_replace or findings[-1].hung:
                costly_crashes += 1
        untried = Finding("unknown", "not tried, because earlier cases crashed or hung")
        return findings + [untried] * (len(attempts) - len(findings))

    def _settled(self, attempt: Attempt, reply: Reply) -> Finding:
        self.met_passing_trouble |= is_the_hosts_doing(reply)
        if self.runner.host.dry_run and isinstance(reply, Lost):
            return dry_runs.LOST
        if attempt.may_be_slow and isinstance(reply, Hung):
            return TOO_SLOW
        if self.is_wary and isinstance(reply, Lost):
            return _LOST_TO_A_KNOWN_CAUSE
        first = read(reply, attempt.assess)
        if first.sign is Sign.UNEXPLAINED and attempt.controls is None:
            return first.finding
        if first.sign is Sign.UNEXPLAINED and first.finding.reason in self._refusals:
            return replace(first.finding, status="unsupported")
        if not needs_a_second_try(first.sign):
            return first.finding
        if first.sign is Sign.WRONG and not attempt.edge and not self.runner.is_costly_to_replace:
            self.runner.stop()  # An earlier case may have corrupted this process, and a new one costs little.

        again = self.once(attempt.job)
        if self.runner.host.dry_run and isinstance(again, Lost):
            return dry_runs.LOST
        second = read(again, attempt.assess)
        decision = decide(first.sign, second.sign)
        if decision is Decision.BELIEVE_THE_SECOND:
            return second.finding
        if decision is Decision.RUN_A_CONTROL:
            return self._after_a_control(attempt, second.finding)
        self.met_passing_trouble = True
        # A crash or a wrong value says more than an unexplained error.
        shown = second if first.sign is Sign.UNEXPLAINED else first
        return Finding("unknown", f"two tries disagreed: {shown.finding.reason}")

    def _after_a_control(self, attempt: Attempt, raised: Finding) -> Finding:
        for job in attempt.controls() if attempt.controls else ():
            if isinstance(self.once(job), Ran):
                self._refusals.add(raised.reason)
                return replace(raised, status="unsupported")
        return Finding("unknown", f"it fails in dtypes that should work too: {raised.reason}", dropped=True)
