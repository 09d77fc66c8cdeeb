"""The pytest plugin. It loads in every test run, so it imports the rest only once a test asks something."""

import os
import warnings
from collections import Counter
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from dtypematrix.testing import current
from dtypematrix.testing.reasons import parse_reason, reason_for

if TYPE_CHECKING:
    from dtypematrix.answers import Answer
    from dtypematrix.testing.expectations import Expectation

AUDIT_PLAN_VARIABLE = "DTYPEMATRIX_AUDIT_PLAN"

_EXPECTATIONS = pytest.StashKey[list["Expectation"]]()
_SETTINGS = {
    "snapshot": "A file from `dtypematrix pull`, asked first.",
    "url": "The server, asked second. By default none is.",
    "sources": "Any of snapshot, server and probe, or none. Default: all.",
    "framework": "The framework, where a test's ops, dtype and device do not show it.",
    "dtype_names": "The parameters or fixtures that hold a test's dtype. Default: dtype.",
    "device_names": "The parameters or fixtures that hold a test's device. Default: device, device_type.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dtypematrix")
    for name, help in _SETTINGS.items():
        group.addoption(f"--dtypematrix-{name.replace('_', '-')}", help=help)
        parser.addini(f"dtypematrix_{name}", help)
    group.addoption("--dtypematrix-strict", action="store_true", help="Run skipped tests as strict expected failures.")
    group.addoption("--dtypematrix-audit", action="store_true", help="List the existing skips whose tests pass here.")
    group.addoption("--dtypematrix-audit-timeout", type=float, default=60, help="Seconds for each audited test.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if plan := os.environ.pop(AUDIT_PLAN_VARIABLE, None):
        from dtypematrix.audit.child import AuditChild

        early_config.pluginmanager.register(AuditChild(plan))


def _overrides(config: pytest.Config) -> dict[str, str]:
    """An option outranks the environment, which outranks the ini file."""
    found = {}
    for name in _SETTINGS:
        option, ini = config.getoption(f"dtypematrix_{name}"), config.getini(f"dtypematrix_{name}")
        if value := option or (not os.environ.get(f"DTYPEMATRIX_{name.upper()}") and ini):
            base = config.invocation_params.dir if option or not config.inipath else config.inipath.parent
            found[name] = str(base / os.path.expanduser(value)) if name == "snapshot" else value
    return found


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    def warn(message: str) -> None:
        # Straight to the summary, where no filter can make an error of it.
        record = warnings.WarningMessage(current.DtypematrixWarning(message), current.DtypematrixWarning, "", 0)
        details = {"warning_message": record, "when": "runtest", "nodeid": "", "location": None}
        config.hook.pytest_warning_recorded.call_historic(kwargs=details)

    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(current, "overrides", _overrides(config))
    patch.setattr(current, "warn", warn)
    if not hasattr(config, "workerinput"):
        patch.setenv(current.RUN_VARIABLE, current.new_run_id())
        if config.getoption("dtypematrix_audit"):
            from dtypematrix.audit.parent import Audit

            config.pluginmanager.register(Audit(config))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    outer, current.item = current.item, item
    yield
    current.item = outer


def act_on(answer: "Answer", item: pytest.Item) -> None:
    __tracebackhide__ = True
    from dtypematrix.testing.expectations import Expectation

    strict = answer.status == "unsupported" and item.config.getoption("dtypematrix_strict")
    if answer.action == "skip" and not strict:
        raise pytest.skip.Exception(reason_for(answer), _use_item_location=True)
    if strict or answer.status in ("incorrect", "partial"):
        item.stash.setdefault(_EXPECTATIONS, []).append(Expectation(answer, strict))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report = (yield).get_result()
    for expectation in item.stash.get(_EXPECTATIONS, ()):
        if report.failed and call.excinfo and call.when != "teardown" and expectation.covers(call.excinfo.value):
            report.outcome, report.wasxfail = "skipped", expectation.reason
        elif report.passed and call.when == "call" and expectation.strict:
            report.outcome, report.longrepr = "failed", f"[XPASS(strict)] {expectation.reason}"
        elif report.passed and call.when == "call" and expectation.answer.status == "incorrect":
            report.wasxfail = expectation.reason


def pytest_terminal_summary(terminalreporter: Any) -> None:
    causes: Counter[str] = Counter()
    for kind, verb in (("skipped", "skipped"), ("xfailed", "failed as expected")):
        for report in terminalreporter.stats.get(kind, ()):
            if cell := parse_reason(getattr(report, "wasxfail", None) or str(report.longrepr)):
                causes["{0}: {op} in {dtype} is {status} on {device} ({mode}; {source})".format(verb, **cell)] += 1
    if causes:
        terminalreporter.section("dtypematrix")
        for cause, count in causes.most_common():
            terminalreporter.line(f"{count} {cause}")
