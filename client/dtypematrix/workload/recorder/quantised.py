"""Calls that stand for others: those on a quantised tensor, which says that it has floats, and torchao's primitives."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import torch

# It makes a call that no mode sees, though modes see the calls within it. Older versions of torch lack it.
call_past_modes = getattr(torch.overrides, "redispatch_function", None)


def is_quantised(value: Any) -> bool:
    """Whether it is a subclass of Tensor that keeps its values in another dtype than it shows."""
    if not isinstance(value, torch.Tensor) or not hasattr(type(value), "__tensor_flatten__"):
        return False
    # One that is still being made may not yet have its parts.
    with contextlib.suppress(AttributeError), torch._C.DisableTorchFunction():
        parts = [getattr(value, name, None) for name in value.__tensor_flatten__()[0]]
        return not value.is_nested and any(getattr(each, "dtype", value.dtype) != value.dtype for each in parts)
    return False


def is_a_primitive(function: Any) -> bool:
    """torchao registers these as operators, and writes them in Python from torch's."""
    primitives = sys.modules.get("torchao.quantization.quant_primitives")
    is_registered = isinstance(function, torch._ops.OpOverloadPacket) and str(function).startswith("torchao.")
    return is_registered and primitives is not None and any(function is each for each in vars(primitives).values())
