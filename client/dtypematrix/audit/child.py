"""The second pytest. It runs the planned tests without their skips, and logs what becomes of each."""

import ast
import inspect
import json
import sys
import tokenize
from collections.abc import Generator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import pytest

from dtypematrix.audit.unskipping import is_a_skip, switch_off_skips


@cache
def _working_lines(filename: str) -> frozenset[int] | None:
    """The lines of statements that do something. None if the source cannot be read."""

    def does_something(node: ast.AST) -> bool:
        if not isinstance(node, ast.stmt) or hasattr(node, "body") or is_a_skip(node):
            return False
        if isinstance(node, ast.Expr | ast.Return):
            return not (node.value is None or isinstance(node.value, ast.Constant))
        return not isinstance(node, ast.Pass | ast.Continue | ast.Break)

    with suppress(OSError, SyntaxError), tokenize.open(filename) as file:
        return frozenset(node.lineno for node in ast.walk(ast.parse(file.read())) if does_something(node))  # type: ignore[attr-defined]
    return None


class AuditChild:
    def __init__(self, plan: str) -> None:
        self._plan = json.loads(Path(plan).read_text("utf-8"))
        self._body: CodeType | None = None
        # Whether the test did anything after the last skip that it passed. If not, its passing means nothing.
        self._has_worked = False
        self._outcomes: list[str] = []
        switch_off_skips(self._on_bypass)

    def _log(self, **event: object) -> None:
        with open(self._plan["log"], "a", encoding="utf-8") as file:
            print(json.dumps(event), file=file)

    def _on_bypass(self) -> None:
        self._has_worked = False
        frames = []
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_code is not self._body:
            frames.append(frame)
            frame = frame.f_back
        # If the skip was in a helper of the test's, the rest of that helper counts as work too.
        for each in frames if frame is not None else []:
            if not each.f_globals.get("__name__", "").startswith(("dtypematrix.", "unittest.")):
                each.f_trace = self._on_line

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line" and not self._has_worked:
            lines = _working_lines(frame.f_code.co_filename)
            self._has_worked = lines is None or frame.f_lineno in lines
        return self._on_line

    def _is_planned(self, nodeid: str) -> bool:
        within = any(nodeid.startswith((f"{each}::", f"{each}/")) for each in self._plan["collectors"])
        return (nodeid in self._plan["tests"] or within) and nodeid not in self._plan["done"]

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        """Nothing that the first run wrote may be overwritten, and nothing may cut this one short."""
        off = {
            "dtypematrix_audit": False,
            "xmlpath": None,
            "maxfail": 0,
            "usepdb": False,
            "lf": False,
            "stepwise": False,
        }
        off |= {"report_log": None, "htmlpath": None, "json_report": False, "dtypematrix_strict": False}
        vars(config.option).update(off)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        return any(collection_path == config.rootpath / each for each in self._plan["done"]) or None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self._log(started=collector.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed and report.nodeid in self._plan["collectors"]:
            self._log(ended=report.nodeid, outcome="fails" if report.failed else "still skipped")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if self._is_planned(item.nodeid)]
        for node in {node for item in items for node in item.listchain()}:
            node.own_markers[:] = [mark for mark in node.own_markers if mark.name not in ("skip", "skipif")]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._log(started=item.nodeid)
        function = getattr(item, "function", None)
        function = getattr(getattr(function, "hypothesis", None), "inner_test", function)
        self._body = getattr(inspect.unwrap(function), "__code__", None) if function else None
        self._has_worked, self._outcomes = self._body is None, []
        sys.settrace(lambda frame, *_: self._on_line if frame.f_code is self._body else None)
        yield
        sys.settrace(None)
        outcome = next((each for each in ("fails", "still skipped") if each in self._outcomes), None)
        file, line, _ = item.location
        place = file if line is None else f"{file}:{line + 1}"
        self._log(ended=item.nodeid, outcome=outcome or ("passes" if self._has_worked else "empty"), place=place)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or (report.skipped and hasattr(report, "wasxfail")):
            self._outcomes.append("fails")
        elif report.skipped:
            self._outcomes.append("still skipped")

    def pytest_sessionfinish(self) -> None:
        self._log(finished=True)
