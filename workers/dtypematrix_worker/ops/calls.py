"""Shorthand for calls that read the same in every framework."""

from dtypematrix_worker.records.op import Calls
from dtypematrix_worker.runner.frameworks import ADAPTERS

# The frameworks whose names were checked in every record that uses `named`. In another framework the same name may be
# missing or mean something else, and probing it would accuse that framework wrongly.
_CHECKED_FRAMEWORKS = ("torch", "jax", "paddle")


def named(arguments: str, name: str, **other_names: str | None) -> Calls:
    """Call the top-level function `name` in torch, JAX and Paddle.

    `jax="equal"` gives the function another name in JAX, and `jax=None` says that JAX lacks it.
    Any other framework gets a call only if it is given a name.
    """
    calls = {}
    for framework, adapter in ADAPTERS.items():
        usual_name = name if framework in _CHECKED_FRAMEWORKS else None
        if function := other_names.get(framework, usual_name):
            calls[framework] = f"{adapter.functions}.{function}({arguments})"
    return calls
