"""Shorthand for calls that read the same in every framework."""

from dtypematrix_worker.records.op import Calls
from dtypematrix_worker.runner.frameworks import ADAPTERS


def named(arguments: str, name: str, **other_names: str | None) -> Calls:
    """Call the top-level function `name` in every framework.

    `jax="equal"` gives the function another name in JAX, and `jax=None` says that JAX lacks it.
    """
    calls = {}
    for framework, adapter in ADAPTERS.items():
        if function := other_names.get(framework, name):
            calls[framework] = f"{adapter.functions}.{function}({arguments})"
    return calls
