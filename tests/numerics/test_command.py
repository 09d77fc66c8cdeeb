"""The command itself, with a new process for each run."""

import json
import re
import signal
import subprocess
import sys

import pytest

from dtypematrix.cli.check_numbers import markdown_of_a_run
from dtypematrix.numerics import runs
from dtypematrix.numerics.confinement import rights_to_withhold
from dtypematrix.numerics.items import what_is_known_of
from dtypematrix.sources.report_set import ReportSet
from dtypematrix.workload.lookup import CheckRequest, look_up
from forking import forking_launcher
from support import COMMAND, ROOT, python_for, run

WRITING = """
    import os, pathlib, shutil, tempfile
    import numpy, safetensors.torch

    model = nn.Linear(4, 4)
    model.load_state_dict(torch.load("out/model.pt"))
    assert sorted(os.listdir("out")) == ["log", "model.pt", "model.safetensors", "old"]
    model(torch.ones(4))

    model.bias.data += 1
    torch.save(model.state_dict(), "out/model.pt")
    safetensors.torch.save_file(model.state_dict(), "out/model.safetensors")
    assert torch.load("out/model.pt")["bias"].equal(model.bias)
    assert safetensors.torch.load_file("out/model.safetensors")["bias"].equal(model.bias)
    with open("out/log", "a") as log:
        log.write(" and more")
    with tempfile.NamedTemporaryFile("w", dir="out", delete=False) as file:
        file.write(pathlib.Path("out/log").read_text())
    os.replace(file.name, "out/moved")
    os.remove("out/log")
    shutil.copytree("out/old", "out/copy")
    os.rename("out/old", "out/older")
    shutil.rmtree("out/copy")
    os.makedirs("out/new/run")
    os.chdir("out/new/run")
    numpy.save("array", [1])
    assert sorted(os.listdir("../..")) == ["model.pt", "model.safetensors", "moved", "new", "older"]
    assert [pathlib.Path("../..", name).read_text() for name in ("moved", "older/kept")] == ["real and more", "real"]
    pathlib.Path("../../../data/download").write_text("kept")
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def out(tmp_path):
    import torch

    (tmp_path / "out/old").mkdir(parents=True)
    (tmp_path / "data").mkdir()
    for name in ("log", "model.safetensors", "old/kept"):
        (tmp_path / "out" / name).write_text("real")
    torch.save(torch.nn.Linear(4, 4).state_dict(), tmp_path / "out/model.pt")
    return tmp_path / "out"


def test_a_program_sees_what_it_writes_and_no_real_file_changes(checked, written, out):
    """With no help from the kernel, as on macOS."""
    before = contents(out)
    numbers = checked(written(WRITING), "float16", writable=[out.parent / "data"]).numbers
    assert (numbers.verdict, numbers.doubt, contents(out)) == ("holds", None, before)
    assert (out.parent / "data/download").read_text() == "kept"


@pytest.mark.skipif(not rights_to_withhold(), reason="this system has no Landlock")
def test_nor_can_another_program_change_one(written, out):
    before = contents(out)
    written("nn.Linear(4, 4)(torch.ones(4))")
    script = f"echo lost > out/log; rm -r out/old; mv out/model.pt out/other; {sys.executable} program.py"
    done = run("check", "--as", "half", "--", "sh", "-c", script)
    assert (done.returncode, contents(out)) == (0, before)
    assert "will be run several times" in done.stderr.splitlines()[0]
    assert done.stdout.startswith("It runs in float16 on cpu with torch 2.13.0, and the numbers hold for 1 step.")


def test_it_works_in_python_3_9_with_only_torch(command, monkeypatch):
    python = python_for("torch", "2.4.1")
    with forking_launcher(python, ["torch"]) as launch:
        monkeypatch.setattr(runs, "launch", launch)
        exit_code, said = command("check", "--as", "f16", "--json", "--", python, ROOT / "tests/data/numbers/t5.py")
    found = json.loads(said.out)
    assert (exit_code, found["version"], found["items"][0]["where"][-8:]) == (1, "2.4.1", "t5.py:21")
    assert "*.wo" in found["numbers"]["fix"]["summary"]


def test_ctrl_c_ends_the_check_and_not_only_the_run():
    program = "import time\nprint('ready', flush=True)\ntime.sleep(60)"
    command = [*COMMAND, "check", "--as", "f16", "--", sys.executable, "-c", program]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line == "ready\n")
        process.send_signal(signal.SIGINT)
        assert ("Run 2" in process.stderr.read(), process.wait()) == (False, 130)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["w.json", "--as", "autocast-float16"], "check --as DTYPE -- COMMAND"),
        (["--as", "autocast-float32", "--", "true"], "float16 or bfloat16"),
        (["--as", "f16", "--tolerance", "nan", "--", "true"], "above 0"),
        (["--as", "f16", "--html", "/no/such/page.html", "--", "true"], "Cannot write"),
    ],
)
def test_a_bad_question_runs_nothing(command, arguments, message):
    exit_code, said = command("check", *arguments)
    assert (exit_code, message in said.err, "Run 1" in said.err) == (2, True, False)


def test_a_kernels_own_fault_is_told_with_what_the_probes_know(checked, written):
    program = written("""
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.ones(3))
        def forward(self, index):
            return self.table.index_select(0, index)  # ``` <b>
    Model()(torch.zeros(30_000, dtype=torch.long)).float().sum().backward()
    """)
    check = checked(program, "float16", wants_a_fix=False)
    fault = check.numbers.fault
    assert (fault.cause, fault.site.forward_op, fault.got, fault.exact) == ("stalled sum", "index_select", 2048, 30_000)

    def looked_up(workload):
        reports = ReportSet.shipped_and_own(print)
        return look_up(CheckRequest(workload=workload), reports.vocabulary, reports.measurements)

    assert what_is_known_of(fault, check, looked_up).startswith("real sizes")
    assert re.search(r"\n````python\n.*``` <b>\n````\n", "\n".join(markdown_of_a_run(check)))
