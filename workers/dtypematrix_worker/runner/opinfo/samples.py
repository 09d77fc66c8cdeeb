"""The catalogue's sample calls: generating them once for a family of dtypes, and naming their forms."""

from __future__ import annotations

import contextlib
import random
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch

from ..judge.calls import Call, Operand, Role
from .quirks import Quirk, labels_of, quirks_of
from .tensors import as_array, complex_of, convert, is_inexact, leaves, name_of, real_of, tensors_in

# A few generators yield thousands of samples, which differ only in their numbers.
_MOST_GENERATED = 2000
_LONGEST_NAME = 150
# One entry has samples of millions of values, which would take longer than all others together.
_MOST_VALUES = 30_000


@dataclass(eq=False)
class Sample:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The dtype that it was generated in. Whatever has that dtype takes the cell's.
    dtype: Any
    # Picks out the part of the result that has a well-defined gradient.
    for_gradient: Any
    # The positions of the tensors that are labels.
    labels: frozenset[int] = frozenset()
    # It names float64 whatever its own dtype, as a request to compute in a wider one.
    asks_to_widen: bool = False
    # We took its options away, or set one. What the catalogue says about its own samples may then not hold.
    is_ours: bool = False
    has_our_option: bool = False
    has_our_scalar: bool = False

    @cached_property
    def tensors(self) -> list[Any]:
        return tensors_in((self.args, self.kwargs))

    @cached_property
    def others(self) -> list[Any]:
        return [each for each in leaves((self.args, self.kwargs)) if not isinstance(each, torch.Tensor)]

    @cached_property
    def call(self) -> Call:
        operands = tuple(Operand(as_array(each), self._role(index)) for index, each in enumerate(self.tensors))
        numbers = tuple(each for each in self.others if type(each) is int)
        arguments = [*enumerate(self.args), *self.kwargs.items()]
        floats = [(str(name), each) for name, value in arguments for each in leaves(value) if type(each) is float]
        return Call(
            self,
            operands,
            numbers,
            repr((self.others, sorted(self.kwargs))),
            fractions=tuple(value for _, value in floats),
            fraction_names=tuple(name for name, _ in floats),
        )

    def _role(self, position: int) -> Role:
        if not self.takes_the_cells_dtype(self.tensors[position].dtype):
            return Role.INDICES
        return Role.LABELS if position in self.labels else Role.DATA

    def takes_the_cells_dtype(self, dtype: Any) -> bool:
        return dtype == self.dtype or (is_inexact(self.dtype) and dtype in (torch.float64, torch.complex128))

    def counterpart(self, dtype: Any, target: Any) -> Any:
        """What a tensor of `dtype` becomes in a cell of `target`."""
        if dtype == self.dtype:
            return target
        if self.takes_the_cells_dtype(dtype) and is_inexact(target):
            return complex_of(real_of(target)) if dtype.is_complex else real_of(target)
        return dtype

    def dtype_argument(self, dtype: Any, target: Any) -> Any:
        if self.asks_to_widen and dtype == torch.float64:
            # Some devices have no float64, and programs ask for float32.
            return dtype if real_of(target) == torch.float64 else torch.float32
        return self.counterpart(dtype, target)

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """The form of each argument. It holds no size or value, and so outlasts changes to the catalogue."""

        def form(value: Any) -> str:
            return "wider" if self.asks_to_widen and value is torch.float64 else _form(value, self.dtype)

        positional = [form(each) for each in self.args]
        named = [f"{key}={form(each)}" for key, each in sorted(self.kwargs.items())]
        return (*positional, *named)

    @property
    def name(self) -> str:
        return ", ".join(self.parts)[:_LONGEST_NAME]

    @cached_property
    def data(self) -> list[Any]:
        return [each for each in self.tensors if each.dtype == self.dtype]

    @cached_property
    def named_dtypes(self) -> list[Any]:
        return [each for each in self.others if isinstance(each, torch.dtype)]

    @cached_property
    def is_dense(self) -> bool:
        return all(each.layout == torch.strided for each in self.tensors)

    @cached_property
    def has_a_fraction(self) -> bool:
        """Whether a Python number among its arguments may itself be rounded."""
        return any(isinstance(each, complex) or (type(each) is float and not each.is_integer()) for each in self.others)

    @cached_property
    def is_mixed(self) -> bool:
        dtypes = {*self.named_dtypes, *(each.dtype for each in self.tensors if is_inexact(each.dtype))}
        return bool(dtypes - {self.dtype, real_of(self.dtype)}) or self.asks_to_widen

    @cached_property
    def is_unusual(self) -> bool:
        """It is empty, holds a single value, is not finite or mixes dtypes, so it says little about the kernel."""
        sizes = [each.numel() for each in self.data]
        is_small = bool(sizes) and (max(sizes) == 1 or min(sizes) == 0)
        is_finite = all(np.isfinite(each.values).all() for each in self.call.operands)
        return is_small or self.is_mixed or not is_finite


def _form_of_a_tensor(tensor: Any, dtype: Any) -> str:
    if not tensor.numel():
        form = "empty"
    elif tensor.numel() == 1 and tensor.ndim:
        form = "one-element"
    else:
        form = f"{tensor.ndim}-D"
    if tensor.layout != torch.strided:
        form += " " + str(tensor.layout).removeprefix("torch.")
    elif not tensor.is_contiguous():
        form += " strided"
    return form if tensor.dtype == dtype else f"{form} {name_of(tensor.dtype)}"


def _form(value: Any, dtype: Any) -> str:
    if isinstance(value, torch.Tensor):
        return _form_of_a_tensor(value, dtype)
    if isinstance(value, (list, tuple)):
        tensors = tensors_in(value)
        if not tensors:
            return "list"
        return "tensors" if any(each.numel() > 1 for each in tensors) else "small tensors"
    if isinstance(value, torch.dtype):
        return "dtype" if value == dtype else name_of(value)
    is_a_word = isinstance(value, str) and value.isalpha()
    if value is None or is_a_word or isinstance(value, (bool, torch.memory_format)):
        return str(value).removeprefix("torch.")
    return type(value).__name__


def _generated(info: Any, dtype: Any, backward: bool) -> list[Any]:
    torch.default_generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    found: list[Any] = []
    # What a generator gave before it failed is still good. (The public method adds costly bookkeeping.)
    with contextlib.suppress(Exception), torch.no_grad():
        found.extend(islice(info.sample_inputs_func(info, "cpu", dtype, backward), _MOST_GENERATED))
    return found


def _without_repeats(indices: Any) -> Any:
    are_distinct = indices.unique().numel() == indices.numel()
    return indices if are_distinct else torch.arange(indices.numel()).reshape(indices.shape)


def _as_a_sample(raw: Any, info: Any, dtype: Any) -> Sample:
    makers = labels_of(info.name)
    needs_distinct_indices = Quirk.DISTINCT_INDICES in quirks_of(info.name) and not raw.kwargs.get("accumulate")
    seen: list[Any] = []

    def tidied(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            items = [tidied(each) for each in value]
            return items if isinstance(value, list) else tuple(items)
        if not isinstance(value, torch.Tensor):
            return value
        make_labels = makers.get(len(seen))
        seen.append(value)
        if needs_distinct_indices and value.dtype == torch.int64 and dtype != torch.int64:
            return _without_repeats(value)
        if make_labels is None or value.dtype != dtype:
            return value
        return make_labels(value.detach()).requires_grad_(value.requires_grad)

    args = tidied((raw.input, *raw.args))
    # With a function as an option, it would test the catalogue's own code.
    kwargs = {key: tidied(each) for key, each in raw.kwargs.items() if not callable(each)}
    return Sample(args, kwargs, dtype, raw.output_process_fn_grad, frozenset(makers))


def _names_float64(raw: Any) -> bool:
    return any(each is torch.float64 for each in leaves((raw.input, raw.args, raw.kwargs)))


def _mark_requests_to_widen(samples: list[Sample], info: Any, backward: bool) -> None:
    """In a sample of float64, only generating it again tells the cell's dtype from a fixed float64."""
    naming = [each for each in samples if torch.float64 in each.named_dtypes]
    if naming and naming[0].dtype == torch.float64:
        in_float32 = _generated(info, torch.float32, backward)
        naming = [each for each, raw in zip(samples, in_float32) if _names_float64(raw)]
    for each in naming:
        each.asks_to_widen = bool(each.data) and not each.dtype.is_complex


def _is_narrow(dtype: Any) -> bool:
    return bool(dtype.is_floating_point and dtype.itemsize == 1)


def _is_usable(sample: Sample, backward: bool) -> bool:
    if any(callable(each) for each in sample.others) or any(each.numel() > _MOST_VALUES for each in sample.tensors):
        return False
    # On a host with a GPU, some generators add a sample for it. We choose the device, and survey on the CPU.
    if any(isinstance(each, str) and each == "cuda" for each in sample.others):
        return False
    # With operands in float8, whatever else has the sample's dtype is only a scale, a bias or the result.
    if any(_is_narrow(each.dtype) and each.dtype != sample.dtype for each in sample.tensors[:1]):
        return False
    if backward:
        return any(each.requires_grad for each in sample.tensors)
    # Some generators ignore the dtype.
    return bool(sample.data) or sample.dtype in sample.named_dtypes


def _made_for_half(info: Any, dtype: Any, backward: bool) -> list[Sample]:
    """The samples that the catalogue gives only when it is asked for half precision, moved to `dtype`."""

    def moved(raw: Any) -> Any:
        tensor = convert(raw.input.detach(), dtype).requires_grad_(raw.input.requires_grad)
        return type(raw)(tensor, args=raw.args, kwargs=raw.kwargs)

    half = torch.complex32 if dtype.is_complex else torch.float16
    return [_as_a_sample(moved(each), info, dtype) for each in _generated(info, half, backward)]


def samples_of(info: Any, dtype: Any, backward: bool) -> list[Sample]:
    samples = [_as_a_sample(each, info, dtype) for each in _generated(info, dtype, backward)]
    _mark_requests_to_widen(samples, info, backward)
    if Quirk.SAMPLES_FOR_HALF in quirks_of(info.name) and is_inexact(dtype):
        samples += _made_for_half(info, dtype, backward)
    usable = [each for each in samples if _is_usable(each, backward)]
    # A generator may give its empty samples and then fail, for want of a kernel in this dtype.
    are_all_empty = all(each.data and not any(tensor.numel() for tensor in each.data) for each in usable)
    return [] if are_all_empty else usable


def generating_dtypes(dtype: Any, backward: bool) -> list[Any]:
    """Generating once for a whole family and converting is quick, and spares generators dtypes they cannot make.

    The integer ones are dtypes that no index or mask has, so that those keep theirs. Last come dtypes for generators
    that work in no other.
    """
    if dtype.is_complex:
        return [torch.complex128, torch.float64]
    if backward:
        return [torch.float64, torch.complex128]
    if dtype.is_floating_point:
        return [torch.float64, torch.complex128, dtype]
    is_unsigned = dtype == torch.bool or name_of(dtype).startswith("u")
    return [torch.uint8 if is_unsigned else torch.int16, dtype, torch.float64]
