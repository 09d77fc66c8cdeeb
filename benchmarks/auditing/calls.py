"""A call's arguments, and how to convert them and read their values in any dtype."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

# Nothing converts to or from these, so they are viewed as bytes.
PACKED_DTYPES = {getattr(torch, name, None) for name in ("float4_e2m1fn_x2", "int4", "uint4")}


@dataclass(frozen=True)
class Call:
    """A sample's arguments as a flat list, and the structure that they came from."""

    leaves: Sequence[Any]
    structure: Any

    def make(self, entry: Any) -> Any:
        args, kwargs = tree_unflatten(self.leaves, self.structure)
        return entry(*args, **kwargs)

    @property
    def options(self) -> dict[str, Any]:
        _, kwargs = tree_unflatten(self.leaves, self.structure)
        return dict(kwargs)

    @property
    def tensors(self) -> list[Any]:
        return [leaf for leaf in self.leaves if torch.is_tensor(leaf)]

    def places_of(self, dtype: Any) -> list[int]:
        """Where it has a tensor of the dtype, or the dtype itself."""
        dtypes = [leaf.dtype if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        return [place for place, each in enumerate(dtypes) if each is dtype]

    def converted(self, places: Sequence[int], dtype: Any) -> "Call":
        leaves = list(self.leaves)
        for place in places:
            leaves[place] = in_dtype(leaves[place], dtype) if torch.is_tensor(leaves[place]) else dtype
        return replace(self, leaves=leaves)

    def __str__(self) -> str:
        args, kwargs = tree_unflatten([described(leaf) for leaf in self.leaves], self.structure)
        arguments = [*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())]
        return f"({', '.join(arguments)})".replace("'", "")


def in_dtype(tensor: Any, dtype: Any) -> Any:
    if tensor.dtype in PACKED_DTYPES:
        tensor = tensor.view(torch.uint8)
    if dtype in PACKED_DTYPES:
        return tensor.to(torch.uint8).view(dtype)
    return tensor.to(dtype)


def described(leaf: Any) -> Any:
    if torch.is_tensor(leaf):
        return f"{str(leaf.dtype).removeprefix('torch.')}{list(leaf.shape)}"
    return leaf


def wide_dtypes(dtype: Any) -> tuple[Any, Any]:
    """The widest dtype of its kind, and the next."""
    if dtype.is_complex:
        return torch.complex128, torch.complex64
    if dtype.is_floating_point:
        return torch.float64, torch.float32
    return torch.int64, torch.int32


def values_of(tensor: Any) -> Any:
    widest, _ = wide_dtypes(tensor.dtype)
    return in_dtype(tensor, widest).to_dense().flatten()


def tensors_in(output: Any) -> list[Any]:
    leaves, _ = tree_flatten(output)
    return [leaf for leaf in leaves if torch.is_tensor(leaf)]
