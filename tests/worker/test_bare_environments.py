"""The docs promise that the probed interpreter needs only the framework and NumPy."""

import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep
from support import python_for, run, with_startup_code


@pytest.fixture
def nothing_on_the_path(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def with_requirements(name, packages, python_version):
    installed = next(iter(distributions(name=name, path=[str(packages)])))
    yield installed
    for requirement in map(Requirement, installed.requires or []):
        if requirement.marker is None or requirement.marker.evaluate({"extra": "", "python_version": python_version}):
            yield from with_requirements(requirement.name, packages, python_version)


def packages_of(python):
    where = "import sysconfig; print(sysconfig.get_path('purelib'))"
    return Path(subprocess.check_output([python, "-c", where], text=True).strip())


def bare_python(folder, source, *names):
    """An interpreter with what `pip install` of these names would give it, linked from the source interpreter."""
    subprocess.run([source, "-m", "venv", "--without-pip", folder], check=True)
    python = str(folder / "bin/python")
    theirs = packages_of(source)
    ours = packages_of(python)
    python_version = ours.parent.name.removeprefix("python")
    for each in (found for name in names for found in with_requirements(name, theirs, python_version)):
        # A build without a list of its files has a list of its top-level modules.
        listed = (each.read_text("top_level.txt") or "").split()
        for top in {*(file.parts[0] for file in each.files or ()), *listed} - {"..", "__pycache__"}:
            if (theirs / top).exists() and not (ours / top).exists():
                (ours / top).symlink_to(theirs / top)
    return python


def can_import(python, module):
    return subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode == 0


def statuses(python, framework, ops):
    report = sweep(Target(python, framework), select(ops, ["float32"], ["forward", "backward"]), Limits(runners=1))
    return {(each.op, each.mode): each.status for each in report.results}


# torch 2.1 cannot make any optimiser without `packaging`, which says nothing about the dtype.
@pytest.mark.parametrize(
    ("version", "optimiser"), [("2.1.2", "unknown"), ("2.4.1", "supported"), ("2.13.0", "supported")]
)
def test_records_and_the_catalogue_need_only_torch_and_numpy(tmp_path, nothing_on_the_path, version, optimiser):
    python = bare_python(tmp_path, python_for("torch", version), "torch", "numpy")
    assert not any(can_import(python, module) for module in ("packaging", "expecttest", "scipy", "dtypematrix"))

    found = statuses(python, "torch", ["mul", "sin", "optim.adamw"])

    assert found.pop(("optim.adamw", "forward")) == optimiser
    assert list(found.values()) == ["supported"] * 4


# Paddle itself cannot be imported without setuptools, though it does not ask for it.
@pytest.mark.parametrize(("framework", "installed"), [("jax", ["jax"]), ("paddle", ["paddlepaddle", "setuptools"])])
def test_other_frameworks_need_only_themselves_and_numpy(tmp_path, nothing_on_the_path, framework, installed):
    python = bare_python(tmp_path, sys.executable, *installed, "numpy")
    assert not any(can_import(python, module) for module in ("torch", "pydantic", "dtypematrix"))

    assert list(statuses(python, framework, ["sqrt"]).values()) == ["supported"] * 2


def test_a_torch_that_is_too_old_is_turned_down_by_name(tmp_path):
    python = with_startup_code(tmp_path, "import torch\ntorch.__version__ = '2.0.1+cpu'")
    done = run("probe", "--python", python, "--op", "mul", "--device", "cpu")
    assert (done.returncode, "needs torch 2.1 or newer" in done.stderr) == (4, True), done.stderr
