"""Calls that the catalogue lacks: the plainest, one with a Python scalar, and those with each optional argument."""

from __future__ import annotations

import contextlib
import inspect
import re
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
# A schema says only that these are strings.
_WORDS = {
    "rounding_mode": ("trunc", "floor"),
    "approximate": ("tanh",),
    "interpolation": ("lower", "higher", "midpoint"),
    "norm": ("ortho", "forward"),
    "padding_mode": ("border", "reflection"),
    "side": ("right",),
    "UPLO": ("U",),
}


@dataclass(frozen=True)
class _Parameter:
    name: str
    # None if it is keyword-only.
    position: int | None
    default: Any
    # As a schema writes it, without `Optional`: "bool", "int", "float", "number" for any scalar, and so on.
    kind: str = ""
    is_optional: bool = True


def plainer_calls(sample: Sample) -> Iterator[Sample]:
    """The sample without its options, with the fewest arguments first. Most are not valid."""
    placement = {key: each for key, each in sample.kwargs.items() if key in _PLACEMENT}
    if sample.data:
        placement.pop("dtype", None)
    for count in range(1, len(sample.args) + 1):
        if count < len(sample.args) or len(placement) < len(sample.kwargs):
            yield replace(sample, args=sample.args[:count], kwargs=placement, is_ours=True)


def _kind_in(annotation: str, default: Any) -> str:
    if type(default) in (bool, float):
        return type(default).__name__
    named = re.search(r"\b(float|bool|int)\b", annotation)
    return named[0] if named else type(default).__name__


def _of_the_python_function(name: str) -> list[_Parameter]:
    function = reduce(getattr, name.removeprefix("torch.").split("."), torch)
    parameters = inspect.signature(function).parameters.values()
    return [
        _Parameter(
            each.name,
            None if each.kind is each.KEYWORD_ONLY else position,
            each.default,
            _kind_in(str(each.annotation), each.default),
            each.default is not each.empty,
        )
        for position, each in enumerate(parameters)
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _schemas(name: str) -> list[Any]:
    kernel = name.removeprefix("nn.functional.").replace(".", "_")
    return list(torch._C._jit_get_schemas_for_operator(f"aten::{kernel}"))


def _of_the_kernels(name: str) -> list[_Parameter]:
    return [
        _Parameter(
            each.name,
            None if each.kwarg_only else position,
            each.default_value,
            re.sub(r"^Optional\[(.*)\]$", r"\1", str(each.type)),
            each.has_default_value(),
        )
        for schema in _schemas(name)
        for position, each in enumerate(schema.arguments)
    ]


def _parameters(name: str) -> list[_Parameter]:
    # A function that is written in C has no signature, and a method is no attribute of torch.
    with contextlib.suppress(AttributeError, TypeError, ValueError):
        # One that only hands on `*args`, as `max_pool2d` does, has an empty one.
        return _of_the_python_function(name) or _of_the_kernels(name)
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


def _values_to_try(parameter: _Parameter, dtype: Any) -> Sequence[Any]:
    """A float gets one value here, and its boundaries as a variation."""
    default = parameter.default
    if parameter.kind in ("float", "number") and is_inexact(dtype):
        return [2.0 * default if type(default) in (int, float) and default else 0.25]
    if parameter.kind == "number":
        return [3, 0, -2] if dtype.is_signed else [3, 0]
    if not parameter.is_optional:
        return []
    if parameter.name == "dtype":
        return [] if dtype.is_complex else [torch.float64 if is_inexact(dtype) else torch.bfloat16]
    if parameter.name in _CHOICES or parameter.name in _WORDS:
        return (_CHOICES | _WORDS)[parameter.name]
    if parameter.kind == "bool":
        return [not default]
    if parameter.kind not in ("int", "List[int]") or parameter.name in ("layout", "memory_format"):
        return []
    usual = default[0] if isinstance(default, list) and default else default
    # Where the default is 1, as for a stride, less is invalid in every dtype, and not always checked.
    return [usual + 1] if type(usual) is int and usual > 0 else [each for each in (1, 0, -1) if each != usual]


def _setting(sample: Sample, parameter: _Parameter, value: Any) -> Sample:
    position = parameter.position
    if position is None or position >= len(sample.args):
        changed = with_option(sample, parameter.name, value)
    else:
        args = (*sample.args[:position], value, *sample.args[position + 1 :])
        changed = replace(sample, args=args, is_ours=True, has_our_option=True)
    return replace(changed, asks_to_widen=sample.asks_to_widen or value is torch.float64)


def _given(sample: Sample, parameter: _Parameter) -> Any:
    if parameter.position is not None and parameter.position < len(sample.args):
        return sample.args[parameter.position]
    return sample.kwargs.get(parameter.name)


def with_each_argument(name: str, forms: Sequence[Sample], *, only_unset: bool) -> Iterator[Iterator[Sample]]:
    """For each argument, and each value that none of the forms gives it, those forms with only that changed."""
    tried = set()
    for parameter in _parameters(name):
        given = {each: _given(each, parameter) for each in forms}
        if only_unset and any(each is not None for each in given.values()):
            continue
        # Another overload has a tensor there, and a factory's dtype is the cell's.
        able = [each for each in forms if not tensors_in(given[each]) and (each.data or parameter.name != "dtype")]
        # A float64 that stands for the cell's dtype is no request for a wider one.
        has = {repr(given[each]) for each in able if given[each] is not each.dtype or each.asks_to_widen}
        for value in _values_to_try(parameter, forms[0].dtype) if parameter.name not in _NOT_TRIED else ():
            if repr(value) not in has and (parameter.name, value) not in tried:
                tried.add((parameter.name, value))
                yield (_setting(each, parameter, value) for each in able)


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
