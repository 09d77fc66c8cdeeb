"""The audit as the user's own pytest sees it: note the skips, have a second pytest try them, and report."""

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

from dtypematrix.audit.protocol import AuditPlan, Event, Outcome, last_event, read_events
from dtypematrix.testing.current import AUDIT_PLAN_VARIABLE
from dtypematrix.testing.reasons import cell_cited_in

# Importing a large suite takes longer than any one of its tests.
_COLLECTION_SECONDS = 120
_POLL_SECONDS = 0.05
_COUNTED: dict[Outcome, str] = {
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
        self._outcomes: dict[str, Outcome] = {}
        self._places: dict[str, str] = {}

    def _note(self, report: pytest.TestReport | pytest.CollectReport, into: dict[str, str]) -> None:
        # Our own skips rest on a measurement; --dtypematrix-strict is for checking those.
        if report.skipped and isinstance(report.longrepr, tuple) and not cell_cited_in(report.longrepr[2]):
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
        """The user's own command line, with our options before any `--`."""
        config = self._config
        # Plain asserts, so that test modules are loaded like any other and their skips can be rewritten.
        options = ["--assert=plain", "--continue-on-collection-errors", f"--basetemp={folder / 'tmp'}"]
        if config.pluginmanager.hasplugin("cacheprovider"):
            options += ["-o", f"cache_dir={folder / 'cache'}"]
        has_xdist = hasattr(config.option, "numprocesses")
        if has_xdist:
            options.append("-n0")
        has_coverage = hasattr(config.option, "no_cov")
        if has_coverage:
            options.append("--no-cov")
        given = list(config.invocation_params.args)
        end = given.index("--") if "--" in given else len(given)
        return [sys.executable, "-m", "pytest", *given[:end], *options, *given[end:]]

    def _run_the_rest(self, folder: Path) -> bool:
        """Run the tests that have no outcome yet. Returns whether a crash or a hang cut that short."""
        log = folder / "log"
        log.write_text("")
        plan = folder / "plan"
        AuditPlan(set(self._tests), set(self._collectors), done=set(self._outcomes), log=log).write(plan)
        has_hung = self._supervise(self._command(folder), plan, log)
        events = read_events(log)
        for event in events:
            if event.outcome is not None:
                self._outcomes[event.nodeid] = event.outcome
                self._places[event.nodeid] = event.place
        if not events:
            return False
        last = events[-1]
        was_cut_short = last.kind in ("collecting", "running")
        # If it has an outcome already, another attempt would stop at the same place.
        if not was_cut_short or last.nodeid in self._outcomes:
            return False
        self._outcomes[last.nodeid] = "hangs" if has_hung else "crashes"
        return True

    def _supervise(self, command: list[str], plan: Path, log: Path) -> bool:
        """Run the second pytest. Returns whether it hung and had to be stopped."""
        process = subprocess.Popen(
            command,
            cwd=self._config.invocation_params.dir,
            env=os.environ | {AUDIT_PLAN_VARIABLE: str(plan)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self._wait_while_it_progresses(process, log)
            return process.poll() is None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _wait_while_it_progresses(self, process: subprocess.Popen[bytes], log: Path) -> None:
        """Each new line in the log moves the deadline."""
        size_seen = 0
        deadline = time.monotonic() + self._seconds_allowed_after(None)
        while process.poll() is None and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            size = log.stat().st_size
            if size != size_seen:
                size_seen = size
                deadline = time.monotonic() + self._seconds_allowed_after(last_event(log))

    def _seconds_allowed_after(self, event: Event | None) -> float:
        seconds: float = self._config.getoption("dtypematrix_audit_timeout")
        is_among_tests = event is not None and event.kind in ("running", "test ended")
        return seconds if is_among_tests else seconds + _COLLECTION_SECONDS

    def _reason(self, nodeid: str) -> str:
        of_its_module = (why for each, why in self._collectors.items() if nodeid.startswith(each))
        return self._tests.get(nodeid) or next(of_its_module, "")

    def _run_all(self) -> None:
        has_more = bool(self._tests or self._collectors)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            while has_more:
                has_more = self._run_the_rest(Path(folder))
        for nodeid in self._tests:
            self._outcomes.setdefault(nodeid, "not run")

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        if self._config.option.collectonly or exitstatus == pytest.ExitCode.INTERRUPTED:
            return
        terminalreporter.section("dtypematrix audit")
        terminalreporter.flush()
        self._run_all()
        for nodeid, outcome in sorted(self._outcomes.items()):
            if outcome == "passes":
                terminalreporter.line(f"passes here: {nodeid} ({self._places[nodeid]})", green=True)
                terminalreporter.line(f"    {self._reason(nodeid)}")
            elif self._config.option.verbose > 0:
                terminalreporter.line(f"{outcome}: {nodeid}")
        counts = Counter(self._outcomes.values())
        tally = [f"{counts[each]} {words}" for each, words in _COUNTED.items() if counts[each] or each == "passes"]
        terminalreporter.line(f"Of {len(self._outcomes)} skipped tests: {'; '.join(tally)}.")
        if counts["passes"]:
            terminalreporter.line("That is one run on one machine. A skip may be there for another, or for flakiness.")
