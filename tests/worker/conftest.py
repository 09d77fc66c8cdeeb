import functools

import pytest

from dtypematrix_worker.execution.supervisor import Host
from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep
from support import python_for


@pytest.fixture(scope="session")
def _hosts():
    hosts = {}
    yield hosts
    for host in hosts.values():
        Host.close(host)


@pytest.fixture
def warm_hosts(_hosts, monkeypatch):
    """An import takes longer than most probes, so sweeps share the processes from which their runners fork."""
    new_host = Target.host

    def kept_host(target, preload=None):
        key = (target, repr(preload))
        if key not in _hosts:
            _hosts[key] = new_host(target, preload)
            _hosts[key].close = lambda: None
        return _hosts[key]

    monkeypatch.setattr(Target, "host", kept_host)


@functools.cache
def _measure(framework, version, ops="", dtypes="", mode="forward", full=False):
    selection = select([ops], [dtypes], [mode], full=full)
    report = sweep(Target(python_for(framework, version), framework), selection, Limits())
    assert report.environment.version.startswith(version)
    return {(each.op, each.dtype): each for each in report.results}


@pytest.fixture(scope="session")
def measure():
    """Really probe, once for each set of arguments."""
    return _measure


@pytest.fixture(scope="session")
def cell():
    def one(framework, version, op, dtype, mode="forward"):
        # Another test needs the whole of these two forward suites.
        if (framework, mode) != ("torch", "forward") or version not in ("2.1.2", "2.13.0"):
            return _measure(framework, version, op, dtype, mode)[op, dtype]
        return _measure(framework, version, mode=mode)[op, dtype]

    return one
