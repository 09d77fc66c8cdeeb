"""An op that a version of torch has removed, or has yet to add, is unsupported there."""

import json
import subprocess
import sys

import pytest

from dtypematrix_worker.execution.targets import Target, opened
from dtypematrix_worker.ops import RECORDS
from dtypematrix_worker.runner.opinfo.modules import MODULES
from dtypematrix_worker.sources import catalogue
from dtypematrix_worker.sources.lacking import lack_of
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import tasks_for
from support import python_for, run, with_startup_code

# The next release, as far as these tests go. torch 2.14 does this to qr.
NEXT_RELEASE = """
import torch
from torch.testing._internal.common_methods_invocations import op_db

def removed(input, some=True):
    raise RuntimeError("This function was deprecated since version 1.9 and is now removed. Use torch.linalg.qr.")

torch.qr = torch.Tensor.qr = removed
del torch.linalg.vander
op_db[:] = [each for each in op_db if each.name not in ("qr", "linalg.vander", "cos")]
"""


@pytest.fixture(scope="module")
def next_release(tmp_path_factory):
    return with_startup_code(tmp_path_factory.mktemp("next"), NEXT_RELEASE)


def test_a_removed_op_is_a_regression_and_one_that_only_left_the_catalogue_is_not(next_release, tmp_path):
    cells = ["--op", "qr,linalg.vander,cos,sin", "--dtype", "float32", "--mode", "forward,backward", "--device", "cpu"]
    assert run("probe", *cells, "--out", tmp_path / "old.json").returncode == 0
    assert run("probe", *cells, "--out", tmp_path / "new.json", "--python", next_release).returncode == 0

    done = run("diff", tmp_path / "old.json", tmp_path / "new.json", "--json")

    changes = {(each["op"], each["mode"]): each for each in json.loads(done.stdout)["items"]}
    assert done.returncode == 1
    assert changes.keys() == {(op, mode) for op in ("qr", "linalg.vander") for mode in ("forward", "backward")}
    assert {(each["kind"], each["to"]["status"]) for each in changes.values()} == {("regression", "unsupported")}
    assert "has removed torch.qr" in changes["qr", "forward"]["reason"]
    assert "Use torch.linalg.qr" in changes["qr", "forward"]["reason"]
    assert changes["linalg.vander", "forward"]["reason"] == "this version of torch has no torch.linalg.vander"


def fails_with(python, script):
    done = subprocess.run([python, "-c", script], capture_output=True, text=True)
    return done.stderr if done.returncode else None


def test_the_script_of_a_removed_op_fails_only_where_it_is_removed(next_release):
    script = run("repro", "qr", "float32", "--python", next_release, "--device", "cpu").stdout
    assert "is now removed" in fails_with(next_release, script)
    assert fails_with(sys.executable, script) is None


def test_the_script_of_a_later_op_fails_only_before_it_came():
    old = python_for("torch", "2.1.2")
    script = run("repro", "unravel_index", "int64", "--python", old, "--device", "cpu").stdout
    assert "no function, method or kernel called unravel_index" in fails_with(old, script)
    assert fails_with(sys.executable, script) is None


@pytest.fixture(scope="module", params=["2.1.2", "2.13.0"])
def runner(request):
    with opened(Target(python_for("torch", request.param), "torch"), (), catalogue.preload()) as runner:
        yield runner


def test_no_op_would_seem_to_be_gone_if_it_left_the_catalogue(runner):
    names = catalogue.entries(runner).keys() - {name for name, op in RECORDS.items() if op.probes("torch")}
    names -= {each.name for each in MODULES}  # These entries are our own, so every version has them.
    assert len(names) > 600
    assert [name for name in names if lack_of(name, runner)] == []


def test_a_full_sweep_has_the_ops_that_the_version_lacks(runner):
    ops = [task.cells[0].op for task in tasks_for(select(full=True), runner)]
    assert len(ops) == len(set(ops))
    assert "linalg.polar" in ops
    # This entry was split into variants. Both versions have the function, and each has only its own entries.
    assert not {"index_reduce", "index_reduce.prod"} <= set(ops)
