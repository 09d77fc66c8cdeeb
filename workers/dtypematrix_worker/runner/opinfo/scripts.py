"""A catalogue sample as text: in words for a report, and as source for a repro script."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from ..protocol import ScriptParts
from .evaluation import Call
from .tensors import leaves, mapped, name_of, outputs_in, wide_of, widened

_VALUES_SHOWN = 4
_PLAIN = {"bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"}


class _Source(str):
    """Text that appears without quotes inside a printed list."""

    def __repr__(self) -> str:
        return str(self)


def _argument_list(arguments: Any, show: Any) -> str:
    args, kwargs = mapped(arguments, show)
    return ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])


def describe_arguments(call: Call, dtype: Any) -> str:
    def show(each: Any) -> Any:
        if not isinstance(each, torch.Tensor):
            return _Source(getattr(each, "__name__", "function")) if callable(each) else each
        values = [repr(value) for value in widened(each).flatten()[:_VALUES_SHOWN].tolist()]
        values += ["..."] * (each.numel() > _VALUES_SHOWN)
        return _Source(
            f"[{', '.join(values)}] ({name_of(each.dtype)}, shape {'x'.join(map(str, each.shape)) or '0-dim'})"
        )

    return _argument_list(call.sample.arguments(dtype), show)[:2000]


def _tensor_source(tensor: Any) -> str:
    if tensor.layout != torch.strided:
        dense = widened(tensor).to(tensor.dtype)
        return f"{_tensor_source(dense)}.to_sparse(layout={tensor.layout})"
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    flat = tensor.as_strided((size,), (1,), 0)
    if name_of(tensor.dtype) in _PLAIN or tensor.dtype in (torch.complex64, torch.complex128):
        source = f"torch.tensor({flat.tolist()}, dtype={tensor.dtype}, device=device)"
    else:
        source = f"torch.tensor({flat.view(torch.uint8).tolist()}, dtype=torch.uint8).view({tensor.dtype}).to(device)"
    if tensor.is_contiguous() and tensor.numel() == size:
        return source if tensor.ndim == 1 else f"{source}.view({list(tensor.shape)})"
    return f"{source}.as_strided({list(tensor.shape)}, {list(tensor.stride())}, {tensor.storage_offset()})"


def _spellings(info: Any) -> Iterator[str]:
    """Ways to write the op that need only torch. Many entries wrap their op, so each has to be tried."""
    yield info.name if info.name.startswith("torch.") else f"torch.{info.name}"
    yield f"torch.Tensor.{info.name}"
    yield f"torch.ops.aten.{info.name}"
    yield f"(lambda x: x.{info.name})"


def _function_source(call: Call, dtype: Any) -> str | None:
    def shapes_and_values(function: Any, wide: Any) -> str:
        args, kwargs = call.sample.arguments(wide, via=dtype)
        torch.manual_seed(42)  # The seed that the catalogue's own wrappers set.
        return repr([(each.shape, widened(each).tolist()) for each in outputs_in(function(*args, **kwargs))])

    for spelling in _spellings(call.info):
        with contextlib.suppress(Exception):
            function = eval(spelling, {"torch": torch})
            if function is call.info.op:
                return spelling
            for wide in (wide_of(dtype), torch.float64):
                with contextlib.suppress(Exception):
                    if shapes_and_values(function, wide) == shapes_and_values(call.info.op, wide):
                        return spelling
    return None


def script_parts(call: Call, dtype: Any) -> ScriptParts:
    lines: list[str] = []

    def show(each: Any) -> Any:
        if isinstance(each, torch.device) or (isinstance(each, str) and each == "cpu"):
            return _Source("device")
        if isinstance(each, torch.Size):
            return tuple(each)
        if not isinstance(each, torch.Tensor):
            return each
        lines.append(f"x{len(lines)} = {_tensor_source(each)}")
        return _Source(f"x{len(lines) - 1}")

    arguments = call.sample.arguments(dtype)
    listed = _argument_list(arguments, show)
    wanted = [f"x{position}" for position, asked in enumerate(call.sample.differentiated()) if asked]
    is_writable = not any(callable(each) for each in leaves(arguments))
    function = _function_source(call, dtype) if is_writable else None
    return ScriptParts(lines, function, listed, wanted)
