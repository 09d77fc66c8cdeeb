import functools

import pytest

from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep
from support import python_for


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
        # JAX and compilers take too long for a whole suite.
        if framework == "jax" or mode == "compile":
            return _measure(framework, version, op, dtype, mode)[op, dtype]
        return _measure(framework, version, mode=mode)[op, dtype]

    return one
