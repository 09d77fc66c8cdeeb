"""From a runner's replies to findings: running jobs, and believing bad news only when it repeats."""

import signal
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from dtypematrix_worker.execution.supervisor import Runner
from dtypematrix_worker.judging.error_messages import Cause, cause_of, is_host_fault, tidy
from dtypematrix_worker.judging.judge import Finding
from dtypematrix_worker.runner.channel import Message

# After this many hangs a cell's status is settled, and more would only hold up the run.
_HANGS_PER_CELL = 2
# These come from outside: from the kernel's out-of-memory killer, a scheduler or a person.
_OUTSIDE_SIGNALS = {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXCPU}


@dataclass(frozen=True)
class Attempt:
    job: Message
    # Judges a reply that has outputs.
    assess: Callable[[Message], Finding]
    # The same job in dtypes known to work.
    controls: Callable[[], Iterable[Message]]
    edge: bool = False


def is_lost(reply: Message) -> bool:
    return "died" in reply or "hung" in reply or bool(reply.get("dead"))


def _loss(reply: Message) -> Finding:
    if "hung" in reply:
        reason = "hung: no result within the time limit"
    elif "error" in reply:
        reason = f"left the device unusable: {tidy(reply['error'])}"
    elif reply["died"] < 0:
        reason = f"killed the process with {signal.Signals(-reply['died']).name}"
    else:
        reason = f"ended the process with status {reply['died']}"
    if -reply.get("died", 0) in _OUTSIDE_SIGNALS or is_host_fault(reply.get("log") or reply.get("error") or ""):
        return Finding("unknown", f"the host stopped it, perhaps for want of memory ({reason})")
    if reply["stage"] not in ("call", None):
        return Finding("unknown", f"building or reading a tensor {reason}", dropped=True)
    return Finding("crash", reason)


def _finding(attempt: Attempt, reply: Message) -> Finding | None:
    """None stands for an error in the call that only a control can explain."""
    if is_lost(reply):
        return _loss(reply)
    if "error" not in reply:
        finding = attempt.assess(reply)
        if finding.status == "supported" and reply.get("fallback"):
            return replace(finding, status="fallback", reason=tidy(reply["fallback"]))
        return finding
    message, cause = tidy(reply["error"]), cause_of(reply)
    if cause is Cause.REFUSAL:
        return Finding("unsupported", message)
    if cause in (Cause.HOST, Cause.INPUT):
        return Finding("unknown", message, dropped=cause is Cause.INPUT)
    if reply["stage"] == "setup":
        return Finding("unknown", f"the input could not be built: {message}", dropped=True)
    return None if reply["stage"] == "call" else Finding("unknown", f"the result could not be read: {message}")


@dataclass
class CaseTrier:
    runner: Runner
    timeout: float
    # The messages that a control has shown to be refusals, in the cell at hand.
    _refusals: set[str] = field(default_factory=set)

    def once(self, job: Message) -> Message:
        return self.runner.run([job], self.timeout, trace=True)[0]

    def findings(self, attempts: Sequence[Attempt], in_hand: Sequence[Message] = ()) -> list[Finding]:
        """One for each of a cell's cases. `in_hand` holds the replies of any that have been run already."""
        self._refusals.clear()
        findings = [self._settled(each, reply) for each, reply in zip(attempts, in_hand, strict=False)]
        hangs = 0
        while len(findings) < len(attempts) and hangs < _HANGS_PER_CELL:
            waiting = attempts[len(findings) :]
            replies = self.runner.run([each.job for each in waiting], self.timeout)
            findings += [self._settled(each, reply) for each, reply in zip(waiting, replies, strict=False)]
            hangs += "hung" in replies[-1] and findings[-1].status == "crash"
        untried = Finding("unknown", "not tried, because earlier cases hung")
        return findings + [untried] * (len(attempts) - len(findings))

    def _settled(self, attempt: Attempt, reply: Message) -> Finding:
        first = _finding(attempt, reply)
        if first is None and (message := tidy(reply["error"])) in self._refusals:
            return Finding("unsupported", message)
        if first is not None and first.status not in ("crash", "incorrect") and not is_lost(reply):
            return first
        if first is not None and first.status == "incorrect" and not attempt.edge and self.runner.host.forks:
            self.runner.stop()  # An earlier case may have corrupted this process, and a new one costs little.
        again = self.once(attempt.job)
        second = _finding(attempt, again)
        if second is None and (first is None or is_lost(reply)):
            return self._after_a_control(attempt, tidy(again["error"]))
        if second is not None and second.status not in ("crash", "incorrect"):
            # A lost process may have been an earlier case's doing. A wrong value that comes and goes is not.
            if first is None or is_lost(reply) or second.status == "unknown":
                return second
        elif first is not None and second is not None and first.status == second.status:
            return second
        return Finding("unknown", f"two tries disagreed: {(first or second or Finding('unknown')).reason}")

    def _after_a_control(self, attempt: Attempt, message: str) -> Finding:
        for job in attempt.controls():
            reply = self.once(job)
            if not is_lost(reply) and "error" not in reply:
                self._refusals.add(message)
                return Finding("unsupported", message)
        return Finding("unknown", f"it fails in dtypes that should work too: {message}", dropped=True)
