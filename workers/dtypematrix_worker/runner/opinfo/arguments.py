"""Building the arguments of a call in any dtype, layout and device."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..judge.calls import Call, Form, Layout, Operand
from .samples import Sample
from .tensors import as_array, convert, mapped, range_of, real_of, through_storage

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# As source, because a repro script prints the very same expression.
LAYOUT_SOURCES = {
    Layout.CONTIGUOUS: "{0}",
    Layout.TRANSPOSED: "{0}.mT.contiguous().mT",
    Layout.CHANNELS_LAST: "{0}.movedim(1, -1).contiguous().movedim(-1, 1)",
    Layout.EVERY_OTHER: "torch.stack([{0}, {0}], -1)[..., 0]",
    Layout.PADDED_ROWS: "torch.cat([{0}, {0}[..., :1]], -1)[..., :-1]",
    Layout.UNALIGNED: "torch.cat([{0}.flatten()[:1], {0}.flatten()])[1:].view({0}.shape)",
}
_LAY_OUT = {layout: eval("lambda x: " + source.format("x")) for layout, source in LAYOUT_SOURCES.items()}
# The integer dtype that carries the bits of an element of each size.
CARRIERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def arranged(tensor: Any, repeats: tuple[int, ...] | None, layout: Layout) -> Any:
    """Repeated and laid out, without running any kernel in the tensor's own dtype."""
    if repeats is None and layout is Layout.CONTIGUOUS:
        return tensor
    bits = tensor.view(CARRIERS.get(tensor.element_size(), tensor.dtype))
    if repeats is not None:
        # NumPy is several times quicker at this than torch.
        tiled = np.tile(bits.cpu().numpy(), repeats)
        # In memory that has torch's own alignment, and without waking its threads.
        aligned = torch.empty(tiled.shape, dtype=bits.dtype)
        aligned.numpy()[...] = tiled
        bits = aligned.to(tensor.device)
    return _LAY_OUT[layout](bits).view(tensor.dtype)


def is_untouched(call: Call, position: int) -> bool:
    """Such an operand keeps the sample's own strides, offset or sparse layout."""
    return call.operands[position] is call.seed.call.operands[position]


def unarranged(call: Call, position: int, dtype: Any, device: Any = None, via: Any = None) -> Any:
    """An operand before it is repeated or laid out."""
    sample: Sample = call.seed
    operand = call.operands[position]
    original = sample.tensors[position]
    if is_untouched(call, position) or original.layout != torch.strided:
        tensor = original.detach()
    else:
        tensor = torch.from_numpy(np.array(operand.values, order="C"))

    cell_dtype = via or dtype
    if cell_dtype == torch.bool and original.dtype == sample.dtype == torch.uint8 and sample.is_dense:
        tensor = through_storage(tensor, lambda values: values & 1)  # Or nearly all would be true.
    rounded_to = torch.float32 if operand.in_float32 else sample.counterpart(original.dtype, cell_dtype)
    computed_in = sample.counterpart(original.dtype, dtype)
    if operand.is_of_another_dtype and cell_dtype.is_complex:
        rounded_to, computed_in = real_of(cell_dtype), real_of(dtype)
    elif operand.is_of_another_dtype:
        rounded_to = torch.float32 if cell_dtype == torch.float64 else torch.float64
    if via is None:
        return convert(tensor, rounded_to, device)
    return convert(convert(tensor, rounded_to), computed_in, device)


def as_held(call: Call, dtype: Any) -> Call:
    """With its data rounded to the dtype, for the judge."""
    operands = [*call.operands]
    for position in call.data_positions:
        values = as_array(unarranged(call, position, dtype))
        operands[position] = replace(operands[position], values=values, numbers=range_of(dtype))
    return replace(call, operands=tuple(operands))


def with_tensors(call: Call, tensors: list[Any], dtype: Any, device: Any = None, via: Any = None) -> Arguments:
    """The sample's arguments, with these tensors and the call's numbers in place of its own."""
    sample: Sample = call.seed
    next_tensor = iter(tensors).__next__
    next_number = iter(call.numbers).__next__
    next_fraction = iter(call.fractions).__next__
    # Beside booleans, any other number would make the call one of int64.
    takes_a_boolean = sample.has_our_scalar and (via or dtype) == torch.bool

    def change(each: Any) -> Any:
        if isinstance(each, torch.Tensor):
            return next_tensor()
        if type(each) is int:
            return bool(next_number()) if takes_a_boolean else next_number()
        if type(each) is float:
            return next_fraction()
        if isinstance(each, torch.dtype):
            return sample.dtype_argument(each, dtype)
        is_a_device = isinstance(each, torch.device) or (isinstance(each, str) and each == "cpu")
        return device if is_a_device and device is not None else each

    return mapped(sample.args, change), mapped(sample.kwargs, change)


def build(call: Call, dtype: Any, device: Any = None, via: Any = None) -> Arguments:
    """Fresh arguments in `dtype`. With `via`, their values are first rounded to that dtype."""
    tensors: list[Any] = []
    for position, operand in enumerate(call.operands):
        if operand.same_as is None:
            tensor = unarranged(call, position, dtype, device, via)
            tensors.append(arranged(tensor, operand.repeats, operand.layout))
        else:
            tensors.append(tensors[operand.same_as])
    return with_tensors(call, tensors, dtype, device, via)


def _is_plain(operand: Operand, keeps_aliases: bool) -> bool:
    return operand.layout is Layout.CONTIGUOUS and (keeps_aliases or operand.same_as is None)


def plain(call: Call, keeps_aliases: bool) -> Call:
    """The same values in the form that is least likely to meet a fault. It is the call itself if that is plain."""
    positions = [position for position, each in enumerate(call.operands) if not _is_plain(each, keeps_aliases)]
    if not positions and call.form is Form.PLAIN:
        return call

    def made_plain(each: Operand) -> Operand:
        return replace(each, layout=Layout.CONTIGUOUS, same_as=each.same_as if keeps_aliases else None)

    return replace(call.changed(positions, made_plain), form=Form.PLAIN)
