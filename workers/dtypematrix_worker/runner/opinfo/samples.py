"""Choosing an op's samples by their form of call, and putting them into any dtype."""

from __future__ import annotations

import contextlib
import random
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from .tensors import complex_of, convert, is_inexact, leaves, mapped, name_of, real_of, through_storage

# A few generators yield thousands of samples, which differ only in their numbers.
_MOST_EXAMINED = 300
_MOST_CHOSEN = 12
_LONGEST_NAME = 150


@dataclass
class Sample:
    # Its form of call, which holds no size or value and so outlasts changes to the catalogue.
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The dtype that it was generated in. Whatever has that dtype takes the cell's.
    dtype: Any
    # It is empty, holds a single value, is not finite or mixes dtypes, so it says little about the kernel.
    edge: bool
    # Picks out the part of the result that has a well-defined gradient.
    for_gradient: Any
    # Found out when it is first needed.
    is_random: bool | None = None

    def counterpart(self, dtype: Any, target: Any) -> Any:
        """What a tensor of `dtype` becomes in a cell of `target`."""
        if dtype == self.dtype:
            return target
        if is_inexact(self.dtype) and is_inexact(target) and dtype in (torch.float64, torch.complex128):
            return complex_of(real_of(target)) if dtype.is_complex else real_of(target)
        return dtype

    def arguments(self, dtype: Any, device: Any = None, via: Any = None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Fresh arguments in `dtype`. With `via`, their values are first rounded to that dtype."""

        def change(each: Any) -> Any:
            if isinstance(each, torch.Tensor):
                tensor = each.detach()
                if (
                    torch.bool in (dtype, via)
                    and each.dtype == self.dtype == torch.uint8
                    and each.layout == torch.strided
                ):
                    tensor = through_storage(tensor, lambda values: values & 1)  # Or nearly all would be true.
                if via is not None:
                    tensor = convert(tensor, self.counterpart(each.dtype, via))
                return convert(tensor, self.counterpart(each.dtype, dtype), device)
            if isinstance(each, torch.dtype):
                return self.counterpart(each, dtype)
            is_device = isinstance(each, torch.device) or (isinstance(each, str) and each == "cpu")
            return device if is_device and device is not None else each

        return mapped(self.args, change), mapped(self.kwargs, change)

    def differentiated(self) -> list[bool]:
        """For each tensor among the arguments, whether its gradient is wanted."""
        return [each.requires_grad for each in leaves((self.args, self.kwargs)) if isinstance(each, torch.Tensor)]


def _kind(value: Any, dtype: Any) -> str:
    if isinstance(value, torch.Tensor):
        size = value.numel()
        shape = "empty" if not size else "one-element" if size == 1 and value.ndim else f"{value.ndim}-D"
        if value.layout != torch.strided:
            shape += " " + str(value.layout).removeprefix("torch.")
        elif not value.is_contiguous():
            shape += " strided"
        return shape if value.dtype == dtype else f"{shape} {name_of(value.dtype)}"
    if isinstance(value, (list, tuple)):
        tensors = [each for each in value if isinstance(each, torch.Tensor)]
        if not tensors:
            return "list"
        return "tensors" if any(each.numel() > 1 for each in tensors) else "small tensors"
    if isinstance(value, torch.dtype):
        return "dtype" if value == dtype else name_of(value)
    if value is None or isinstance(value, (bool, torch.memory_format)) or (isinstance(value, str) and value.isalpha()):
        return str(value).removeprefix("torch.")
    return type(value).__name__


def _parts(raw: Any, dtype: Any) -> list[str]:
    positional = [_kind(each, dtype) for each in (raw.input, *raw.args)]
    return positional + [f"{key}={_kind(each, dtype)}" for key, each in sorted(raw.kwargs.items())]


def _is_edge(raw: Any, dtype: Any) -> bool | None:
    """None if nothing in the sample has the dtype, which some generators ignore."""
    everything = list(leaves((raw.input, raw.args, raw.kwargs)))
    tensors = [each for each in everything if isinstance(each, torch.Tensor)]
    data = [each for each in tensors if each.dtype == dtype]
    named = [each for each in everything if isinstance(each, torch.dtype)]
    if not data and dtype not in named:
        return None
    others = {*named, *(each.dtype for each in tensors if is_inexact(each.dtype))} - {dtype, real_of(dtype)}
    is_small = bool(data) and (max(each.numel() for each in data) == 1 or min(each.numel() for each in data) == 0)
    return bool(others) or is_small


def _is_finite(raw: Any) -> bool:
    tensors = (each for each in leaves((raw.input, raw.args, raw.kwargs)) if isinstance(each, torch.Tensor))
    dense = (
        each for each in tensors if each.layout == torch.strided and each.dtype in (torch.float64, torch.complex128)
    )
    return all(each.isfinite().all() for each in dense)


def _generated(info: Any, dtype: Any, backward: bool) -> list[Any]:
    torch.default_generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    found: list[Any] = []
    # What a generator gave before it failed is still good. (The public method adds costly bookkeeping.)
    with contextlib.suppress(Exception), torch.no_grad():
        found.extend(islice(info.sample_inputs_func(info, "cpu", dtype, backward), _MOST_EXAMINED))
    return found


def chosen_samples(info: Any, dtype: Any, backward: bool) -> list[Sample]:
    """Ordinary samples first, each showing some argument in a form that none before it has."""
    by_form: dict[tuple[str, ...], Any] = {}
    for raw in _generated(info, dtype, backward):
        by_form.setdefault(tuple(_parts(raw, dtype)), raw)
    candidates = [(edge, parts, raw) for parts, raw in by_form.items() if (edge := _is_edge(raw, dtype)) is not None]
    chosen: dict[str, Sample] = {}
    seen: set[tuple[int, str]] = set()
    for edge, parts, raw in sorted(candidates, key=lambda each: each[0]):
        features = {(0 if "=" in part else position, part) for position, part in enumerate(parts, 1)}
        if not features <= seen and len(chosen) < _MOST_CHOSEN:
            if not (edge := edge or not _is_finite(raw)):
                seen |= features
            elif sum(each.edge for each in chosen.values()) >= 2:
                continue
            name = ", ".join(parts)[:_LONGEST_NAME]
            arguments = (raw.input, *raw.args)
            chosen.setdefault(name, Sample(name, arguments, dict(raw.kwargs), dtype, edge, raw.output_process_fn_grad))
    samples = list(chosen.values())
    if all(each.edge for each in samples):
        for each in samples:
            each.edge = False  # For this op they are the everyday forms.
    return samples


def generating_dtypes(dtype: Any, backward: bool) -> list[Any]:
    """Generating once for a whole family and converting is quick, and spares generators dtypes they cannot make.

    The integer ones are dtypes that no index or mask has, so that those keep theirs. Last come dtypes for generators
    that work in no other.
    """
    if dtype.is_complex:
        return [torch.complex128, torch.float64]
    if dtype.is_floating_point or backward:
        return [torch.float64, torch.complex128, *([] if backward else [dtype])]
    is_unsigned = dtype == torch.bool or name_of(dtype).startswith("u")
    return [torch.uint8 if is_unsigned else torch.int16, dtype, torch.float64]
