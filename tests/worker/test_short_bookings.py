"""A sweep that is cut off keeps what it has, and one that is resumed repeats nothing."""

import json
import signal
import subprocess
import sys
from itertools import groupby

import pytest

from dtypematrix.reports.format import parse_report
from dtypematrix_worker.execution.cores import usable_cores
from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.sources import catalogue
from dtypematrix_worker.suites import schedule
from dtypematrix_worker.suites.order import most_wanted_first
from dtypematrix_worker.suites.recording import Recording
from dtypematrix_worker.suites.selection import select, tasks_of
from dtypematrix_worker.suites.sweep import Limits, default_runners, sweep
from support import COMMAND, eventually, run

# In float16 it waits for as long as there is a file called "hold".
WAITING_OP = '''
from dtypematrix_worker import Op, unary

SETUP = """
import os, pathlib, time

def waiting(x):
    with open("calls", "a") as file:
        print(x.dtype, file=file)
    while x.dtype == torch.float16 and os.path.exists("hold"):
        pathlib.Path("held").write_text(str(os.getpid()))
        time.sleep(0.05)
    return x + x
"""
OPS = [Op("mine.waiting", calls={"torch": "waiting(x)"}, setup=SETUP, cases=unary(), reference=lambda x: x + x)]
'''
PROBE = ["probe", "--device", "cpu", "--probes", "mine.py", "--op", "mine.waiting", "--runners", "1", "--out", "r.json"]
THREE_DTYPES = ["--dtype", "float32,float16,int32", "--timeout", "600"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(WAITING_OP)
    (tmp_path / "hold").touch()
    return tmp_path


def statuses(folder):
    return {each.dtype: each.status for each in parse_report((folder / "r.json").read_bytes()).results}


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGALRM, 0)]
)
def test_a_stopped_sweep_reports_the_cells_that_it_finished(folder, number, code):
    process = subprocess.Popen([*COMMAND, *PROBE, *THREE_DTYPES], cwd=folder, stderr=subprocess.PIPE, text=True)
    eventually((folder / "held").exists)
    process.send_signal(number)
    advice = "2 cells are left. To go on, run it again with --resume --out r.json"
    assert (advice in process.communicate()[1]) == (number != signal.SIGHUP)
    assert process.returncode == code
    assert statuses(folder) == {"float32": "supported"}


def test_a_stopped_sweep_does_not_overwrite_an_earlier_report(folder):
    (folder / "r.json").write_text("a whole report")
    process = subprocess.Popen([*COMMAND, *PROBE, *THREE_DTYPES], cwd=folder)
    eventually((folder / "held").exists)
    process.terminate()
    process.wait()
    assert (folder / "r.json").read_text() == "a whole report"
    assert len(parse_report((folder / "r-unfinished.json").read_bytes()).results) == 1


def test_a_time_limit_ends_a_sweep_that_would_never_end(folder):
    done = run(*PROBE, "--dtype", "float16", "--timeout", 600, "--time-limit", 3, cwd=folder, timeout=120)
    assert (done.returncode, "Stopped at the time limit" in done.stderr) == (0, True)
    assert not (folder / "r.json").exists()


def test_resuming_probes_only_what_is_missing_unknown_or_outdated(folder):
    (folder / "hold").unlink()
    run(*PROBE, "--resume", "--dtype", "float64,float32,float16,int64", cwd=folder)
    earlier = json.loads((folder / "r.json").read_text())
    earlier["results"][1]["status"] = "unknown"
    earlier["results"][2]["probe"] = "0.0"
    (folder / "r.json").write_text(json.dumps(earlier))
    (folder / "calls").unlink()

    run(*PROBE, "--resume", "--dtype", "float64,float32,float16,int32", cwd=folder)
    assert statuses(folder) == dict.fromkeys(["float64", "float32", "float16", "int32", "int64"], "supported")
    assert set((folder / "calls").read_text().split()) == {"torch.float32", "torch.float16", "torch.int32"}

    earlier["environment"]["version"] = "2.4.1"
    (folder / "r.json").write_text(json.dumps(earlier))
    done = run(*PROBE, "--resume", cwd=folder)
    assert (done.returncode, "it is of torch 2.4.1" in done.stderr) == (2, True)
    assert json.loads((folder / "r.json").read_text()) == earlier


def test_the_full_suite_adds_the_catalogues_calls_to_cells_that_the_core_suite_measured():
    def resumed(earlier, full):
        left = []
        recording = Recording(lambda done, total: left.append(total - done), lambda _: earlier)
        selection = select(["abs"], ["float16,float8_e3m4"], full=full)
        return sweep(Target(sys.executable, "torch"), selection, Limits(runners=1), recording).results, left[0]

    core, _ = resumed([], full=False)
    full, cells_measured = resumed(core, full=True)
    assert cells_measured == 1
    assert [any(case.name.startswith("OpInfo") for case in each[0].cases) for each in (core, full)] == [False, True]
    assert resumed(full, full=True) == resumed(full, full=False) == (full, 0)


def test_core_ops_and_everyday_dtypes_come_first_and_placeholders_last():
    selection = select(dtypes=["int4,complex64,bfloat16,float32"], full=True)
    tasks = tasks_of(selection, ["sin"], "torch", {"sin": catalogue.Entry("sin", True)})
    tasks += tasks_of(selection, ["mul"], "torch", {})
    cells = [(cell.op, cell.dtype) for task in most_wanted_first(tasks) for cell in task.cells]
    assert [(op, [dtype for _, dtype in group]) for op, group in groupby(cells, lambda cell: cell[0])] == [
        ("mul", ["bfloat16", "float32"]),
        ("sin", ["bfloat16", "float32"]),
        ("mul", ["complex64"]),
        ("sin", ["complex64"]),
        ("mul", ["int4"]),
        ("sin", ["int4"]),
    ]


@pytest.mark.parametrize(
    ("free_gigabytes", "cells", "runners"), [(80, 20_000, 8), (7, 20_000, 2), (0, 20_000, 1), (80, 30, 1)]
)
def test_runners_share_an_accelerator_within_its_memory(monkeypatch, free_gigabytes, cells, runners):
    monkeypatch.setattr("dtypematrix_worker.suites.sweep.usable_cores", lambda: 64)
    assert default_runners(Target("python", "torch", "cuda"), free_gigabytes * 2**30, cells) == runners


def test_a_killed_sweep_has_saved_what_it_had_and_spared_the_earlier_report(folder):
    (folder / "r.json").write_text("an earlier report")
    at_once = (
        "import dtypematrix_worker.suites.recording as r; r.SECONDS_BETWEEN_SAVES = 0; import dtypematrix.__main__"
    )
    command = [sys.executable, "-c", at_once, *PROBE, *THREE_DTYPES]
    with subprocess.Popen(command, cwd=folder) as process:
        eventually((folder / "held").exists)
        process.kill()
    assert (folder / "r.json").read_text() == "an earlier report"
    saved = parse_report((folder / "r-unfinished.json").read_bytes())
    assert [(each.dtype, each.status) for each in saved.results] == [("float32", "supported")]
    (folder / "hold").unlink()
    subprocess.run(command, cwd=folder, check=True)
    assert len(statuses(folder)) == 3
    assert not (folder / "r-unfinished.json").exists()


def test_a_fault_of_our_own_costs_one_cell(monkeypatch):
    def faulty(result, trier):
        return result if result.dtype == "int32" else 1 / 0

    monkeypatch.setattr(schedule, "with_any_doubt", faulty)
    report = sweep(Target(sys.executable, "torch"), select(["zeros"], ["half,int32"]), Limits(runners=1))
    assert [(each.status, each.reason) for each in report.results] == [
        ("unknown", "dtypematrix failed on this cell: ZeroDivisionError: division by zero"),
        ("supported", None),
    ]


def test_a_probe_that_uploads_nothing_ignores_the_networks_settings():
    env = {"ALL_PROXY": "socks5://127.0.0.1:9", "SSL_CERT_FILE": "/no/such/file", "NO_PROXY": "[::1]"}
    assert run("probe", "--device", "cpu", "--op", "zeros", "--dtype", "half", env=env).returncode == 0


@pytest.mark.parametrize(
    ("files", "is_limited"),
    [
        ({"cpu.max": "50000 100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
        ({}, False),
    ],
)
def test_a_containers_limit_bounds_the_cores(tmp_path, monkeypatch, files, is_limited):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (1 if is_limited else 64)
