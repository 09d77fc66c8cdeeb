"""Moving a sample's tensors between dtypes on the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, Callable

import torch

from ..judge.expected import Output
from ..judge.ranges import Array, NumberRange

NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64, torch.int64: torch.int32}
_COMPLEX_OF = {
    torch.float64: torch.complex128,
    torch.float32: torch.complex64,
    torch.float16: torch.complex32,
}
_REAL_OF = {whole: part for part, whole in _COMPLEX_OF.items()}
_FLOAT4 = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]
# torch converts to and from none of these, so they go through a table: the value of each 4-bit code.
_TABLES = {
    "int4": [*range(8), *range(-8, 0)],
    "uint4": [*range(16)],
    "float4_e2m1fn_x2": _FLOAT4 + [-each for each in _FLOAT4],
}


@cache
def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


@cache
def is_inexact(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def real_of(dtype: Any) -> Any:
    return _REAL_OF.get(dtype, dtype)


def complex_of(dtype: Any) -> Any:
    return _COMPLEX_OF.get(dtype, torch.complex64)


@cache
def wide_of(dtype: Any) -> Any:
    return torch.complex128 if dtype.is_complex else torch.float64 if dtype.is_floating_point else torch.int64


def _range_of_a_float(dtype: Any) -> NumberRange:
    part = real_of(dtype)
    name = name_of(part)
    info = torch.finfo(part)
    # finfo's own epsilon is wrong for some float8 types, and the mantissa's width is in their names.
    eps = 2.0 ** -int(name.partition("m")[2][0]) if "float8" in name else info.eps
    is_only_an_exponent = eps == 1
    return NumberRange(
        name_of(dtype),
        "complex" if dtype.is_complex else "float",
        info.bits,
        info.min,
        info.max,
        eps=eps,
        smallest=info.tiny * eps,
        smallest_normal=info.tiny,
        has_nan=True,
        has_inf="fn" not in name,
        has_zero=not is_only_an_exponent,
        has_negative_zero="fnu" not in name,
    )


@cache
def range_of(dtype: Any) -> NumberRange:
    name = name_of(dtype)
    if table := _TABLES.get(name):
        if dtype.is_floating_point:
            return NumberRange(name, "float", 4, min(table), max(table), eps=0.5, smallest=0.5, smallest_normal=1)
        return NumberRange(name, "int", 4, min(table), max(table))
    if dtype == torch.bool:
        return NumberRange(name, "bool", 1, 0, 1)
    if is_inexact(dtype):
        return _range_of_a_float(dtype)
    info = torch.iinfo(dtype)
    # References are computed in int64, which cannot hold the upper half of uint64.
    return NumberRange(name, "int", info.bits, info.min, min(info.max, torch.iinfo(torch.int64).max))


def _elements_to(tensor: Any, dtype: Any) -> Any:
    if tensor.dtype.is_complex and not dtype.is_complex:
        tensor = tensor.real
    if table := _TABLES.get(name_of(tensor.dtype)):
        return torch.tensor(table)[tensor.view(torch.uint8).long() & 15].to(dtype)
    if name_of(dtype) in _TABLES:
        midpoints, ordered_codes = _midpoints(name_of(dtype))
        codes = ordered_codes[torch.bucketize(tensor.double().contiguous(), midpoints)]
        return (codes * 0x11 if dtype.is_floating_point else codes).view(dtype)
    return tensor.to(dtype, copy=True)


@cache
def _midpoints(name: str) -> tuple[Any, Any]:
    values, codes = torch.tensor(_TABLES[name], dtype=torch.float64).sort()
    return (values[1:] + values[:-1]) / 2, codes.to(torch.uint8)


def whole_storage(tensor: Any) -> Any:
    """Every element in memory, with those that the tensor's strides pass over."""
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    return tensor if tensor.is_contiguous() and tensor.numel() == size else tensor.as_strided((size,), (1,), 0)


def through_storage(tensor: Any, change: Callable[[Any], Any]) -> Any:
    """A changed copy with the same strides and offset, which some samples exist to test."""
    stored = whole_storage(tensor)
    if stored is tensor:
        return change(tensor)
    return change(stored).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def convert(tensor: Any, dtype: Any, device: Any = None) -> Any:
    def change(each: Any) -> Any:
        changed = _elements_to(each, dtype)
        return changed if device is None else changed.to(device)

    return through_storage(tensor, change) if tensor.layout == torch.strided else change(tensor)


def widened(tensor: Any, dtype: Any = None) -> Any:
    """An output's values, dense and on the CPU."""
    tensor = tensor.detach()
    if name_of(tensor.dtype) in _TABLES and tensor.layout == torch.strided:
        # Fetching a view with gaps from a device takes a copy kernel, which these dtypes lack.
        tensor = tensor.view(torch.uint8).cpu().view(tensor.dtype)
    tensor = tensor.cpu()
    if tensor.layout != torch.strided:
        return tensor.to(dtype or wide_of(tensor.dtype)).to_dense()
    return _elements_to(tensor, dtype or wide_of(tensor.dtype))


def as_array(tensor: Any) -> Array:
    """A tensor's values in float64, complex128 or int64."""
    array: Array = widened(tensor).resolve_conj().resolve_neg().numpy()
    return array


def bits_of(tensor: Any) -> bytes:
    return bytes(tensor.detach().resolve_conj().contiguous().flatten().view(torch.uint8).numpy().tobytes())


def as_output(tensor: Any) -> Output:
    return Output(as_array(tensor), range_of(tensor.dtype))


def is_wide_float(value: Any) -> bool:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return is_dense and value.dtype in (torch.float64, torch.complex128)


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to everything inside nested lists, tuples and dicts."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([mapped(each, change) for each in value])
    if kind is dict:
        return {key: mapped(each, change) for key, each in value.items()}
    return change(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def tensors_in(value: Any) -> list[Any]:
    return [each for each in leaves(value) if isinstance(each, torch.Tensor)]


def outputs_in(result: Any) -> list[Any]:
    """The tensors in an op's result. Python numbers become tensors."""
    found = []
    for each in leaves(result):
        if isinstance(each, torch.Tensor):
            found.append(each)
        elif isinstance(each, (bool, int, float, complex)):
            dtype = {float: torch.float64, complex: torch.complex128}.get(type(each))
            found.append(torch.tensor(each, dtype=dtype))
    return found
