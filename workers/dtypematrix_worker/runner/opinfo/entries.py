"""The entries of torch's catalogue, by our names for them."""

from __future__ import annotations

import copy
from typing import Any, Callable

import torch

from .loading import catalogue_module

# Names that differ from another op's only in case take those of their kernels.
_RENAMED = {"T": "numpy_t", "H": "matrix_h"}
# Ops that the catalogue lacks, and the entries whose samples suit them. Its `rand_like` calls `randn_like`.
_CALLED_LIKE = {"rand": "randn", "rand_like": "randn_like"}


def _name(info: Any) -> str:
    name = _RENAMED.get(info.name, info.name)
    return f"{name}.{info.variant_test_name}" if info.variant_test_name else name


def _without_seeding(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return op(*args, **kwargs)


def _called_like(name: str, model: Any) -> Any:
    info = copy.copy(model)
    info.name = name
    info.op = getattr(torch, name)
    return info


def load_entries() -> dict[str, Any]:
    module: Any = catalogue_module()
    # Random ops' entries reseed on each call, so every call would give the same draws. We do the seeding ourselves.
    module.wrapper_set_seed = _without_seeding
    entries = {_name(info): info for info in module.op_db}
    for name, model in _CALLED_LIKE.items():
        if model in entries:
            entries[name] = _called_like(name, entries[model])
    return entries
