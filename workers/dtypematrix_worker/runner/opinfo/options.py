"""Calls that the catalogue lacks: the plainest, one with a Python scalar, and those with an option no sample sets."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch

from .samples import Sample
from .tensors import is_inexact, tensors_in

# These choose the cell, and are no options of the op.
_PLACEMENT = ("dtype", "device")
# These are about memory or autograd, make a promise about the input, or leave the order of the result undefined.
_NOT_TRIED = {
    *("requires_grad", "pin_memory", "non_blocking", "copy", "inplace", "sparse", "sparse_grad", "implicit"),
    *("assume_unique", "is_coalesced", "unsafe", "hermitian", "sorted", "_stacklevel", "cudnn_enable"),
}
_CHOICES = {"reduction": ("sum", "none")}


@dataclass(frozen=True)
class _Parameter:
    name: str
    # None if it is keyword-only.
    position: int | None
    default: Any


def plainer_calls(sample: Sample) -> Iterator[Sample]:
    """The sample without its options, with the fewest arguments first. Most are not valid."""
    placement = {key: each for key, each in sample.kwargs.items() if key in _PLACEMENT}
    if sample.data:
        placement.pop("dtype", None)
    for count in range(1, len(sample.args) + 1):
        if count < len(sample.args) or len(placement) < len(sample.kwargs):
            yield replace(sample, args=sample.args[:count], kwargs=placement, is_ours=True)


def _of_the_python_function(name: str) -> list[_Parameter]:
    function = reduce(getattr, name.removeprefix("torch.").split("."), torch)
    parameters = inspect.signature(function).parameters.values()
    return [
        _Parameter(each.name, None if each.kind is each.KEYWORD_ONLY else position, each.default)
        for position, each in enumerate(parameters)
    ]


def _schemas(name: str) -> list[Any]:
    kernel = name.removeprefix("nn.functional.").replace(".", "_")
    return list(torch._C._jit_get_schemas_for_operator(f"aten::{kernel}"))


def _of_the_kernels(name: str) -> list[_Parameter]:
    return [
        _Parameter(each.name, None if each.kwarg_only else position, each.default_value)
        for schema in _schemas(name)
        for position, each in enumerate(schema.arguments)
    ]


def _parameters(name: str) -> list[_Parameter]:
    # A function that is written in C has no signature, and a method is no attribute of torch.
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        return _of_the_python_function(name)
    return _of_the_kernels(name)


def _other_values(parameter: _Parameter) -> Sequence[Any]:
    default = parameter.default
    if parameter.name in _CHOICES:
        return _CHOICES[parameter.name]
    if isinstance(default, bool):
        return [not default]
    if isinstance(default, int):
        return [default + 1]
    if isinstance(default, float):
        return [2 * default or 0.25]
    return []


def unset_options(name: str, samples: Sequence[Sample]) -> list[tuple[str, Any]]:
    """Each option that no sample sets, with a value other than its default. Switches come first."""
    named = {key for each in samples for key in each.kwargs}
    positional = max(len(each.args) for each in samples)
    found = []
    for parameter in _parameters(name):
        is_set = parameter.name in named or (parameter.position is not None and parameter.position < positional)
        if not is_set and parameter.name not in _NOT_TRIED:
            found += [(parameter.name, value) for value in _other_values(parameter)]
    return sorted(dict.fromkeys(found), key=lambda option: not isinstance(option[1], bool))


def _takes_a_scalar_second(name: str) -> bool:
    starts = [[str(each.type) for each in schema.arguments[:2]] for schema in _schemas(name)]
    return ["Tensor", "number"] in starts or ["Tensor", "Optional[number]"] in starts


def with_a_scalar(name: str, sample: Sample) -> Iterator[Sample]:
    """The catalogue gives most ops two tensors. Programs as often write `x < 2`, which may take another kernel."""
    starts_with_data = [id(each) for each in sample.args[:2]] == [id(each) for each in sample.data[:2]]
    if len(sample.args) >= 2 and starts_with_data and _takes_a_scalar_second(name):
        # Every dtype holds it.
        scalar = 2.0 if is_inexact(sample.dtype) else 2
        yield replace(sample, args=(sample.args[0], scalar), is_ours=True, has_our_scalar=True)


def optional_keywords(sample: Sample) -> list[str]:
    """Those that the op may do without."""
    return [name for name, value in sample.kwargs.items() if name not in _PLACEMENT and not tensors_in(value)]


def without_option(sample: Sample, name: str) -> Sample:
    return replace(sample, kwargs={key: each for key, each in sample.kwargs.items() if key != name}, is_ours=True)


def with_option(sample: Sample, name: str, value: Any) -> Sample:
    return replace(sample, kwargs={**sample.kwargs, name: value}, is_ours=True, has_our_option=True)
