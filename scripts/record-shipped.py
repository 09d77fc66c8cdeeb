"""Record the shipped reports, by running the probes. Nobody edits them.

    .venv/bin/python scripts/record-shipped.py [NAME]...
    .venv/bin/python scripts/index-shipped.py

A name is like torch-2.8.0, or torch-2.8.0-sm90-dry-run. A release that is missing from .envs is installed there, and
removed again afterwards, since all of them together take 90 GB.
Recording everything takes about ten hours on two cores.

Only the cells that are new, unknown or of a changed probe are measured, unless the framework's build has changed.
If it is stopped, run it again: it goes on from the last cell. To measure some ops afresh, name each with --again.
For a whole report, delete its file. To add some ops and leave all other cells as they are, name each with --op.

To add an accelerator, run it on that machine with --device, and --python for the interpreter that has the build.
XLA's is recorded with: torch-2.9.0 --device xla --python A_PYTHON_WITH_TORCH_XLA
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import shipping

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
from dtypematrix_worker.suites.selection import Selection, Task, select
from dtypematrix_worker.suites.sweep import Limits, sweep
from dtypematrix_worker.suites.warm_target import short_digest

# It holds the journals too.
ENVIRONMENTS = Path(os.environ.get("DTYPEMATRIX_TEST_ENVS", Path(__file__).parent.parent / ".envs"))

# PyPI's build of each, so that a change between two releases does not come from how they were built.
TORCH = ["2.1.2", "2.2.2", "2.3.1", "2.4.1", "2.5.1", "2.6.0", "2.7.1", "2.8.0", "2.9.1", "2.10.0", "2.11.0"]
TORCH += ["2.12.1", "2.13.0", "2.14.1", "2.15.0", "2.16.0"]
COMPILED = [f"torch-{each}" for each in ("2.4.1", "2.8.0", *TORCH[-2:])]
# Compiling the core ops takes minutes for each dtype.
_COMPILED_DTYPES = ["float32", "bfloat16", "float16"]
ON_THE_CPU = [*(f"torch-{each}" for each in TORCH), "paddle-3.0.0", "paddle-3.3.1", "jax-0.10.2"]
DRY_RUNS = [f"torch-{each}-{dry_run_model(arch)}" for each in TORCH for arch in ("sm80", "sm90")]
DRY_RUNS += [f"torch-{TORCH[-1]}-{dry_run_model(arch)}" for arch in ("sm75", "sm86", "sm89", "sm100", "sm120")]
DRY_RUNS += [f"jax-0.10.2-{dry_run_model(arch)}" for arch in ("sm80", "sm90")]
# On the CPU these are measured in the project's own environment, so that a newcomer's build is a shipped one.
_INSTALLED_HERE = ["torch-2.13.0", "paddle-3.3.1", "jax-0.10.2"]
# A name's last part may hold the processor to fewer instructions than it has. The report's variant says so.
_LEVELS = {"avx2": {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}}
# Four times the usual, so that a busy machine cannot make a slow case pass for a hung one.
_CASE_SECONDS = 120


class JournaledRecording(Recording):
    def __init__(self, shipped: Sequence[Result], journal: Journal, again: Collection[str]) -> None:
        super().__init__(earlier=lambda _: [*shipped, *journal.earlier_results])
        self._journal = journal
        self._again = again

    def _is_settled(self, task: Task, cell: Cell) -> bool:
        return cell.op not in self._again and super()._is_settled(task, cell)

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
            raise BadInput(f"{python} has no SciPy. Install it there.")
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
    is_a_part: bool = False,
) -> Path:
    """Bring the folder's report of this target up to date. If nothing has changed, its file stays as it is."""
    here = _checked_environment(target, version)
    replaced = shipping.files_like(here, folder)
    earlier = next((each for each in map(read_shipped, replaced) if is_the_same_build(each.environment, here)), None)
    if is_a_part and replaced and earlier is None:
        raise BadInput(f"{replaced[0].name} is of another build, so no cells can be added. Record it whole.")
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


def _release_of(name: str) -> tuple[str, str, str]:
    """Its framework and version, and the level of the processor or the architecture of a dry run."""
    framework, _, rest = name.partition("-")
    version, _, level = rest.partition("-")
    if level and level not in _LEVELS and not level.endswith(dry_run_model("")):
        raise BadInput(f"Write {name} as FRAMEWORK-VERSION, which may end in -avx2 or in -sm90-dry-run.")
    return framework, version, level


def _environment_for(name: str) -> str | None:
    """Its folder in .envs, or None for the project's own."""
    framework, version, level = _release_of(name)
    release = f"{framework}-{version}"
    if release in _INSTALLED_HERE and not level.endswith(dry_run_model("")):
        return None
    return release if framework == "paddle" else f"{release}-cuda"


@contextmanager
def _python_in(environment: str | None) -> Iterator[str]:
    if environment is None:
        yield sys.executable
        return
    folder = ENVIRONMENTS / environment
    was_there = (folder / "installed").exists()
    if not was_there:
        subprocess.run([Path(__file__).with_name("install-environments"), environment], check=True)
    yield str(folder / "bin/python")
    if not was_there:
        shutil.rmtree(folder)


def _selections(name: str, target: Target, options: argparse.Namespace) -> Iterator[Selection]:
    # JAX's dry run compiles each step of each call, which takes ten minutes for the core suite alone.
    is_slow = bool(target.dry_run) and target.framework == "jax"
    usual = ["forward"] if is_slow or target.rules.torch_defers_calls else ["forward", "backward"]
    usual += ["autocast"] if name in ON_THE_CPU and target.framework == "torch" and not target.is_accelerator else []
    usual += ["compile"] if name in COMPILED and not target.is_accelerator else []
    modes = options.mode or usual
    # Where torch compiles each call, its full suite would take hours.
    is_full = not (target.rules.torch_defers_calls or is_slow or options.op)
    if eager := [each for each in modes if each != "compile"]:
        yield select(ops=options.op, dtypes=options.dtype, modes=eager, full=is_full)
    if "compile" in modes:
        yield select(ops=options.op, dtypes=options.dtype or _COMPILED_DTYPES, modes=["compile"])


def _record_by_name(name: str, python: str, options: argparse.Namespace) -> None:
    framework, version, level = _release_of(name)
    is_a_dry_run = level.endswith(dry_run_model(""))
    place = Place(framework, python, level if is_a_dry_run else options.device, is_a_dry_run=is_a_dry_run)
    limits = Limits(runners=options.runners, case_seconds=_CASE_SECONDS)
    again = [canonical_op(each) for each in select(ops=options.again).ops]
    is_a_part = bool(options.op or options.dtype or options.mode)
    with patch.dict(os.environ, _LEVELS.get(level, {})):
        for target in find_targets(place):
            for selection in _selections(name, target, options):
                path = record(target, version, selection, limits, REPORTS, ENVIRONMENTS, again, is_a_part)
                print(f"{path.name}: {path.stat().st_size >> 10} KiB", flush=True)


def _record_all(names: Sequence[str], options: argparse.Namespace) -> None:
    """A release is installed once, for the CPU and for all of its dry runs."""
    by_environment: dict[str | None, list[str]] = {}
    for name in names:
        by_environment.setdefault(None if options.python else _environment_for(name), []).append(name)
    for environment, its_names in by_environment.items():
        with _python_in(environment) as python:
            for name in its_names:
                _record_by_name(name, options.python or python, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="Such as torch-2.8.0. Default: everything.")
    parser.add_argument("--python")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runners", type=int)
    parser.add_argument("--dtype", action="append", default=[], help="Measure only these for now. Repeatable.")
    parser.add_argument("--op", action="append", default=[], help="Likewise.")
    parser.add_argument("--mode", action="append", default=[], help="Likewise.")
    parser.add_argument("--again", action="append", default=[], metavar="OP", help="Measure it afresh. Repeatable.")
    arguments = parser.parse_args()
    try:
        _record_all(arguments.names or ON_THE_CPU + DRY_RUNS, arguments)
    except (BadInput, Unavailable) as error:
        raise SystemExit(str(error)) from None
