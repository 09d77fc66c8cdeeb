"""The docs promise that the probed interpreter needs only the framework and NumPy."""

import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep


def with_requirements(name):
    yield distribution(name)
    for requirement in map(Requirement, distribution(name).requires or []):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            yield from with_requirements(requirement.name)


def bare_python(folder, *names):
    """An interpreter with what `pip install` of these names would give it, linked from this one."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for each in (found for name in names for found in with_requirements(name)):
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(Path(each.locate_file(top)))
    return str(folder / "bin" / Path(sys.executable).name)


def test_the_full_suite_runs_with_only_torch_and_numpy(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python = bare_python(tmp_path, "torch", "numpy")
    assert subprocess.run([python, "-c", "import packaging"], capture_output=True).returncode == 1

    report = sweep(Target(python, "torch"), select(["sin", "mul"], ["float32"], full=True), Limits(runners=1))

    assert {each.op: each.status for each in report.results} == {"sin": "supported", "mul": "supported"}
