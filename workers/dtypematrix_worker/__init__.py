"""The worker: it probes a framework on this machine.

The names here are the API in which the core ops, and your own, are written. They load on first use, so that
commands which probe nothing do not pay for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dtypematrix_worker.records.elementwise_cases import binary, unary
    from dtypematrix_worker.records.inputs import Domain, moderate, summable, tensor
    from dtypematrix_worker.records.number_formats import FORMATS, Format
    from dtypematrix_worker.records.op import Case, Op, Tensor

__all__ = [
    "FORMATS",
    "Case",
    "Domain",
    "Format",
    "Op",
    "Tensor",
    "binary",
    "moderate",
    "summable",
    "tensor",
    "unary",
]

_MODULES = ("number_formats", "op", "inputs", "elementwise_cases")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.records.{each}") for each in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
