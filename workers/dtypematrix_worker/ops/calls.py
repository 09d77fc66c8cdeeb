"""Shorthand for calls that read the same in every framework."""

from dtypematrix_worker.records.op import Calls

_MODULES = {"torch": "torch", "jax": "jnp", "paddle": "paddle"}


def named(arguments: str, name: str, **others: str | None) -> Calls:
    """A top-level function, under PyTorch's name unless a framework's is given. None means that it has none."""
    names = {framework: others.get(framework, name) for framework in _MODULES}
    return {framework: f"{_MODULES[framework]}.{each}({arguments})" for framework, each in names.items() if each}
