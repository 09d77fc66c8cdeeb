"""Record the shipped reports, by running the probes. Nobody edits them.

    make environments ALL=--all
    .venv/bin/python scripts/record-shipped.py [NAME]...
    .venv/bin/python scripts/index-shipped.py

Only the cells that are new, unknown or of a changed probe are measured, unless the framework's build has changed.
If it is stopped, run it again: it goes on from the last cell. To measure some ops afresh, name each with --again.
For a whole report, delete its file. To add some ops and leave all other cells as they are, name each with --op.

With --dry-runs it records the dry runs, from the CUDA builds that `make environments ALL=--cuda` installs.
One of them is named like torch-2.8.0-sm90-dry-run.

To add an accelerator, run it on that machine with --device, and --python for the interpreter that has the build.
XLA's is recorded with: torch-2.9.0 --device xla --python A_PYTHON_WITH_TORCH_XLA
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import shipping
from packaging.version import Version

from dtypematrix.errors import BadInput, Unavailable
from dtypematrix.names.devices import dry_run_model
from dtypematrix.names.ops import canonical_op
from dtypematrix.names.versions import public_version
from dtypematrix.reports.format import Environment, Report, Result
from dtypematrix.shipped.files import REPORTS, read_shipped
from dtypematrix_worker.agent.disk import Journal
from dtypematrix_worker.execution.discovery import Place, find_targets
from dtypematrix_worker.execution.targets import Target, environment_in, opened
from dtypematrix_worker.results.verdict import Cell
from dtypematrix_worker.suites.recording import Recording
from dtypematrix_worker.suites.selection import Selection, select
from dtypematrix_worker.suites.sweep import Limits, sweep
from dtypematrix_worker.suites.warm_target import short_digest

# It holds the journals too. The versions that are not in it are those that `make test` installs.
ENVIRONMENTS = Path(os.environ.get("DTYPEMATRIX_TEST_ENVS", Path(__file__).parent.parent / ".envs"))

WITH_GRADIENTS = ["torch-2.1.2", "torch-2.4.1", "torch-2.8.0", "torch-2.13.0", "torch-2.14.1"]
WITH_GRADIENTS += ["paddle-3.0.0", "paddle-3.3.1", "jax-0.10.2"]
FORWARD_ONLY = ["torch-2.2.2", "torch-2.3.1", "torch-2.5.1", "torch-2.6.0", "torch-2.7.1", "torch-2.9.1"]
FORWARD_ONLY += ["torch-2.10.0", "torch-2.11.0", "torch-2.12.1"]
_RELEASES = sorted(
    (name for name in WITH_GRADIENTS + FORWARD_ONLY if name.startswith("torch-")),
    key=lambda name: Version(name.partition("-")[2]),
)
DRY_RUNS = [f"{_RELEASES[-1]}-{dry_run_model(arch)}" for arch in ("sm75", "sm86", "sm89", "sm100", "sm120")]
DRY_RUNS += [f"{release}-{dry_run_model(arch)}" for release in _RELEASES for arch in ("sm80", "sm90")]
DRY_RUNS += [f"jax-0.10.2-{dry_run_model(arch)}" for arch in ("sm80", "sm90")]
# A name's last part may hold the processor to fewer instructions than it has. The report's variant says so.
_LEVELS = {"avx2": {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}}
# Four times the usual, so that a busy machine cannot make a slow case pass for a hung one.
_CASE_SECONDS = 120


class JournaledRecording(Recording):
    def __init__(self, shipped: Sequence[Result], journal: Journal, again: Collection[str]) -> None:
        super().__init__(earlier=lambda _: [*shipped, *journal.earlier_results])
        self._journal = journal
        self._again = again

    def _is_settled(self, cell: Cell) -> bool:
        return cell.op not in self._again and super()._is_settled(cell)

    def add(self, result: Result) -> None:
        super().add(result)
        # Once a sweep is being stopped, its runners' deaths come here as results.
        if not self._is_closed:
            self._journal.add(result)


def is_the_same_build(earlier: Environment, now: Environment) -> bool:
    """A detail that is read now, and was not read then, is no difference."""
    is_alike = earlier.model_dump(exclude={"details"}) == now.model_dump(exclude={"details"})
    return is_alike and earlier.details.items() <= now.details.items()


def _is_unchanged(report: Report, earlier: Report | None) -> bool:
    return earlier is not None and (report.environment, report.results) == (earlier.environment, earlier.results)


def _checked_environment(target: Target, version: str) -> Environment:
    # Many references are SciPy's. Without it their cells would be unknown, or checked against less.
    for python in (target.python, sys.executable):
        if subprocess.run([python, "-c", "import scipy"], capture_output=True).returncode:
            raise BadInput(f"{python} has no SciPy. Install it there, as `make environments ALL=--all` does.")
    with opened(target) as runner:
        here = environment_in(runner)
    if str(public_version(here.version)) != version:
        raise BadInput(f"{target.python} has {here.framework} {here.version}, not {version}.")
    return here


def record(
    target: Target,
    version: str,
    selection: Selection,
    limits: Limits,
    folder: Path,
    journals: Path,
    again: Collection[str] = (),
) -> Path:
    """Bring the folder's report of this target up to date. If nothing has changed, its file stays as it is."""
    here = _checked_environment(target, version)
    replaced = shipping.files_like(here, folder)
    earlier = next((each for each in map(read_shipped, replaced) if is_the_same_build(each.environment, here)), None)
    journal = Journal.take(journals, short_digest(here))
    if journal is None:
        raise BadInput(f"{here.framework} {version} is being recorded already.")
    with closing(journal):
        recording = JournaledRecording(earlier.results if earlier else [], journal, again)
        report = sweep(target, selection, limits, recording)
        if earlier and _is_unchanged(report, earlier):
            path = folder / shipping.file_name(earlier)
        else:
            path = shipping.write(report, folder)
        for other in set(replaced) - {path}:
            other.unlink()
        journal.discard()
    return path


def _record_by_name(name: str, options: argparse.Namespace) -> None:
    framework, _, rest = name.partition("-")
    version, _, level = rest.partition("-")
    is_a_dry_run = level.endswith(dry_run_model(""))
    if level and level not in _LEVELS and not is_a_dry_run:
        raise BadInput(f"Write {name} as FRAMEWORK-VERSION, which may end in -avx2 or in -sm90-dry-run.")
    installed = ENVIRONMENTS / f"{framework}-{version}{'-cuda' if is_a_dry_run else ''}/bin/python"
    python = options.python or (str(installed) if installed.exists() else sys.executable)
    # JAX's dry run compiles each step of each call, which takes ten minutes for the core suite alone.
    is_slow = is_a_dry_run and framework == "jax"
    has_gradients = not is_slow and (is_a_dry_run or f"{framework}-{version}" in WITH_GRADIENTS)
    modes = options.mode or (["forward", "backward"] if has_gradients else ["forward"])
    place = Place(framework, python, level if is_a_dry_run else options.device, is_a_dry_run=is_a_dry_run)
    limits = Limits(runners=options.runners, case_seconds=_CASE_SECONDS)
    again = [canonical_op(each) for each in select(ops=options.again).ops]
    with patch.dict(os.environ, _LEVELS.get(level, {})):
        for target in find_targets(place):
            # Where torch compiles each call, its full suite would take hours.
            is_full = not (target.rules.torch_defers_calls or is_slow or options.op)
            selection = select(ops=options.op, dtypes=options.dtype, modes=modes, full=is_full)
            path = record(target, version, selection, limits, REPORTS, ENVIRONMENTS, again)
            print(f"{path.name}: {path.stat().st_size >> 10} KiB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="Such as torch-2.8.0. Default: all of the CPU's.")
    parser.add_argument("--dry-runs", action="store_true", help="By default, all dry runs instead.")
    parser.add_argument("--python")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runners", type=int)
    parser.add_argument("--dtype", action="append", default=[], help="Measure only these for now. Repeatable.")
    parser.add_argument("--op", action="append", default=[], help="Likewise.")
    parser.add_argument("--mode", action="append", default=[], help="Likewise.")
    parser.add_argument("--again", action="append", default=[], metavar="OP", help="Measure it afresh. Repeatable.")
    arguments = parser.parse_args()
    try:
        for each in arguments.names or (DRY_RUNS if arguments.dry_runs else WITH_GRADIENTS + FORWARD_ONLY):
            _record_by_name(each, arguments)
    except (BadInput, Unavailable) as error:
        raise SystemExit(str(error)) from None
