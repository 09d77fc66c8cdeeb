"""Running the program once by a plan, and reading what that run found."""

import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel

from dtypematrix.errors import BadInput
from dtypematrix.numerics.confinement import shared_folders, start_confined
from dtypematrix.numerics.findings import Deviation, NumericFault, ProfilePoint, SourceLine, StepCost, first_broken
from dtypematrix.numerics.watcher.plan import RunPlan
from dtypematrix.workload.format import Call
from dtypematrix.workload.recording import variables_to_follow, whole_lines_of, workload_in
from dtypematrix.workload.signals import wait_passing_signals


class SeenModel(BaseModel):
    name: str
    # The numbers of weights, by their dtypes as written and by their names.
    dtypes: dict[str, int]
    weights: dict[str, int]
    modules: list[str]


class TracedProfile(BaseModel):
    """Too much is a value that the dtype cannot hold."""

    points: list[ProfilePoint] = []
    lines_giving_too_much: list[tuple[str, int]] = []
    modules_giving_too_much: list[str] = []
    modules_taking_too_much: list[str] = []
    largest_gradient: float = 0


class TimedStep(BaseModel):
    seconds: float
    peak_bytes: int | None
    weight_bytes: int
    has_a_backward_pass: bool


class ProgramRun(BaseModel):
    exit_code: int
    version: str = ""
    device: str = ""
    # The dtype of the program's own autocast.
    autocast: str | None = None
    has_a_backward_pass: bool = False
    calls_a_weightless_module: bool = False
    models: list[SeenModel] = []
    takes_floats: bool = False
    never_called: list[str] = []
    # Where each was made.
    optimisers: list[SourceLine] = []
    steps: list[TimedStep] = []
    # The last that the other runs need to make.
    last_step: int = 0
    was_stopped: bool = False
    deviations: list[Deviation] = []
    parting: str | None = None
    has_nan: bool = False
    # What ended it, and the last error that left a model or a backward pass, which the program may have caught.
    failure: NumericFault | None = None
    raised: NumericFault | None = None
    # From a traced run.
    fault: NumericFault | None = None
    profile: TracedProfile = TracedProfile()
    # The calls that were made wide.
    refused: list[Call] = []
    notes: list[str] = []
    gaps: list[str] = []

    @property
    def broken(self) -> Deviation | None:
        return first_broken(self.deviations)

    @property
    def has_updates(self) -> bool:
        return any(each.what == "updates" for each in self.deviations)

    def up_to_its_last_step(self) -> "ProgramRun":
        """Without what it did in looking ahead, where it found nothing more."""
        if len(self.steps) <= self.last_step:
            return self
        kept = {
            "steps": self.steps[: self.last_step],
            "deviations": [each for each in self.deviations if each.step <= self.last_step],
            "was_stopped": self.was_stopped or self.exit_code != 0,
        }
        return self.model_copy(update={**kept, "exit_code": 0, "failure": None})

    def cost(self, name: str) -> StepCost | None:
        if not self.steps or self.refused:
            return None
        steps = [each for each in self.steps if each.has_a_backward_pass] or self.steps
        seconds = statistics.median(each.seconds for each in steps[1:] or steps)
        last = self.steps[-1]
        return StepCost(run=name, seconds=seconds, peak_bytes=last.peak_bytes, weight_bytes=last.weight_bytes)


_LISTS = {
    "model": "models",
    "optimiser": "optimisers",
    "step": "steps",
    "measure": "deviations",
    "note": "notes",
    "gap": "gaps",
}


def _read(folder: Path, exit_code: int) -> ProgramRun:
    fields: dict[str, Any] = {name: [] for name in _LISTS.values()}
    for path in sorted(folder.glob("*.jsonl"), key=lambda path: int(path.stem)):
        for entry in map(json.loads, filter(str.strip, whole_lines_of(path))):
            for kind, value in entry.items():
                if kind in _LISTS:
                    fields[_LISTS[kind]].append(value)
                else:
                    fields[kind] = value
    fields["gaps"] += [f"The check could not start in a process ({path.stem})." for path in folder.glob("*.failed")]
    workload = workload_in(folder / "calls")
    refused = [each for each in workload.calls if each.refused] if workload else []
    return ProgramRun.model_validate({**fields, "exit_code": exit_code, "refused": refused})


def launch(command: Sequence[str], variables: dict[str, str], writable: Sequence[str], output: IO[Any]) -> int:
    """Its exit code, which is negative for a signal."""

    def start() -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    try:
        process = start_confined(start, writable)
    except OSError as error:
        raise BadInput(f"Cannot run {command[0]}: {error.strerror}.") from None
    exit_code, received = wait_passing_signals(process)
    if {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}.intersection(received):
        raise KeyboardInterrupt
    return exit_code


@dataclass
class CheckedProgram:
    command: Sequence[str]
    # Ours, and gone after the check.
    folder: Path
    tell: Callable[[str], None]
    writable: Sequence[Path] = ()
    runs: int = field(default=0, init=False)

    def run(self, plan: RunPlan, purpose: str) -> ProgramRun:
        """Each run begins with the files as they really are. Only the first one's output is shown."""
        self.runs += 1
        self.tell(f"Run {self.runs}: {purpose}")
        folder = self.folder / str(self.runs)
        for name in ("calls", "tmp"):
            (folder / name).mkdir(parents=True)
        writable = [str(each.resolve()) for each in (self.folder, *self.writable, *shared_folders())]
        replace(plan, folder=str(folder), writable=writable).write(str(folder / "plan.json"))
        variables = {
            **variables_to_follow(str(folder)),
            "DTYPEMATRIX_RUNNING_BY_PLAN": str(folder / "plan.json"),
            "TMPDIR": str(folder / "tmp"),
            # Or a set of strings would be in another order in each run.
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        }
        with open(os.devnull, "w") as nowhere:
            exit_code = launch(self.command, variables, writable, sys.stderr if self.runs == 1 else nowhere)
        run = _read(folder, exit_code)
        shutil.rmtree(folder, ignore_errors=True)
        return run
