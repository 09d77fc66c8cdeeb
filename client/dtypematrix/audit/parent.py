"""The audit as the user's own pytest sees it: note the skips, have a second pytest try them, and report."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from dtypematrix.pytest_plugin import AUDIT_PLAN_VARIABLE
from dtypematrix.testing.reasons import parse_reason

# Importing a large suite takes longer than any one of its tests.
_COLLECTION_SECONDS = 120
_COUNTED = {
    "passes": "pass here",
    "fails": "fail",
    "crashes": "crash",
    "hangs": "hang",
    "empty": "set aside, with an empty body or nothing after the skip",
    "still skipped": "still skip, for a missing module or after an error",
    "not run": "could not be run",
}


class Audit:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # Why, and where, each test or whole module was skipped.
        self._tests: dict[str, str] = {}
        self._collectors: dict[str, str] = {}
        self._ended: dict[str, dict[str, Any]] = {}

    def _note(self, report: pytest.TestReport | pytest.CollectReport, into: dict[str, str]) -> None:
        # Our own skips rest on a measurement; --dtypematrix-strict is for checking those.
        if report.skipped and isinstance(report.longrepr, tuple) and not parse_reason(report.longrepr[2]):
            file, line, reason = report.longrepr
            reason = " ".join(reason.removeprefix("Skipped: ").split())
            is_in_pytest = "_pytest" in Path(file).parts  # That is where it puts a SkipTest from a plain function.
            place = "" if is_in_pytest else f" (skipped at {os.path.relpath(file, self._config.rootpath)}:{line})"
            into[report.nodeid] = reason + place

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._note(report, self._tests)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(report, self._collectors)

    def _command(self, folder: Path) -> list[str]:
        config = self._config
        # Plain asserts, so that test modules are loaded like any other and their skips can be rewritten.
        extra = ["--assert=plain", "--continue-on-collection-errors", f"--basetemp={folder / 'tmp'}"]
        extra += ["-o", f"cache_dir={folder / 'cache'}"] * config.pluginmanager.hasplugin("cacheprovider")
        extra += ["-n0"] * hasattr(config.option, "numprocesses") + ["--no-cov"] * hasattr(config.option, "no_cov")
        given = list(config.invocation_params.args)
        end = given.index("--") if "--" in given else len(given)
        return [sys.executable, "-m", "pytest", *given[:end], *extra, *given[end:]]

    def _run_the_rest(self, folder: Path) -> bool:
        """Returns whether a crash or hang cut it short, leaving more to do."""
        log, plan = folder / "log", folder / "plan"
        log.write_text("")
        planned = {"tests": self._tests, "collectors": self._collectors, "done": self._ended, "log": str(log)}
        plan.write_text(json.dumps(planned), "utf-8")
        has_hung = self._supervise(self._command(folder), plan, log)
        events = [json.loads(line) for line in log.read_text("utf-8").splitlines() if line.endswith("}")]
        self._ended |= {event["ended"]: event for event in events if "ended" in event}
        if not events or "finished" in events[-1] or events[-1].get("started", "") in ("", *self._ended):
            return False
        self._ended[events[-1]["started"]] = {"outcome": "hangs" if has_hung else "crashes"}
        return True

    def _supervise(self, command: list[str], plan: Path, log: Path) -> bool:
        """Returns whether it had to be stopped."""
        limit, quiet = self._config.getoption("dtypematrix_audit_timeout"), subprocess.DEVNULL
        process = subprocess.Popen(
            command,
            cwd=self._config.invocation_params.dir,
            env=os.environ | {AUDIT_PLAN_VARIABLE: str(plan)},
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
        try:
            size, deadline = 0, time.monotonic() + limit + _COLLECTION_SECONDS
            while process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
                if size != (size := log.stat().st_size):
                    is_collecting = "::" not in log.read_text("utf-8").rstrip().rpartition("\n")[2]
                    deadline = time.monotonic() + limit + _COLLECTION_SECONDS * is_collecting
            return process.poll() is None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _reason(self, nodeid: str) -> str:
        within = (why for each, why in self._collectors.items() if nodeid.startswith(each))
        return self._tests.get(nodeid) or next(within, "")

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        if self._config.option.collectonly or exitstatus == pytest.ExitCode.INTERRUPTED:
            return
        terminalreporter.section("dtypematrix audit")
        terminalreporter.flush()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            while (self._tests or self._collectors) and self._run_the_rest(Path(folder)):
                pass
        ended = {nodeid: {"outcome": "not run"} for nodeid in self._tests} | self._ended
        for nodeid, event in sorted(ended.items()):
            if event["outcome"] == "passes":
                terminalreporter.line(f"passes here: {nodeid} ({event['place']})", green=True)
                terminalreporter.line(f"    {self._reason(nodeid)}")
            elif self._config.option.verbose > 0:
                terminalreporter.line(f"{event['outcome']}: {nodeid}")
        counts = Counter(event["outcome"] for event in ended.values())
        tally = "; ".join(
            f"{counts[kind]} {words}" for kind, words in _COUNTED.items() if counts[kind] or kind == "passes"
        )
        terminalreporter.line(f"Of {len(ended)} skipped tests: {tally}.")
        if counts["passes"]:
            terminalreporter.line("That is one run on one machine. A skip may be there for another, or for flakiness.")
