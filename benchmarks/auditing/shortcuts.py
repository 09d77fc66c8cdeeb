"""Whether an accepted call reached a kernel, or only took a shortcut."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from auditing.calls import Call, in_dtype, tensors_in, values_of

# Samples hold numbers from -9 to 9, so one of these is unlike any of them.
OTHER_DATA = (0.0, 96.0)
# These allocate, fill or copy, whatever op asked for it.
PLUMBING = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "resize_", "scalar_tensor"),
    *("zeros", "zeros_like", "new_zeros", "zero_", "ones", "ones_like", "new_ones", "full", "full_like", "fill_"),
    *("clone", "copy_", "_to_copy", "_unsafe_view", "_local_scalar_dense"),
}


class KernelWatch(TorchDispatchMode):  # type: ignore[misc]
    saw_a_kernel = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view and func.overloadpacket.__name__ not in PLUMBING:
            self.saw_a_kernel = True
        return func(*args, **(kwargs or {}))


def has_no_new_values(output: Any, call: Call) -> bool:
    """It is empty, or one of the inputs again."""
    values = values_of(output)
    if len(values) == 0:
        return True
    if len(values) == 1:
        # A factory may write a single value without its kernel. Its 0-dim tensors stand for numbers.
        return all(each.ndim == 0 for each in call.tensors)
    inputs = [values_of(each) for each in call.tensors if each.numel() == len(values)]
    return any((each == values).all() for each in inputs)


def is_constant(output: Any) -> bool:
    """It holds one value throughout, or only zeros and ones, as an identity matrix does."""
    values = values_of(output)
    # float8_e8m0fnu has no zero, and its smallest value stands in.
    is_zero = (values == 0) | (values == 2.0**-127)
    return bool((values == values[:1]).all() or (is_zero | (values == 1)).all())


def asks_for_no_work(call: Call) -> bool:
    """An option such as `p` or `rtol` is zero, or the op works along axes of length one."""
    options = call.options
    axes = options.pop("dim", None)
    if any(type(value) in (int, float) and value == 0 for value in options.values()):
        return True
    if isinstance(axes, int):
        axes = [axes]
    if not axes or not call.tensors:
        return False
    with suppress(IndexError):
        return all(call.tensors[0].shape[axis] == 1 for axis in axes)
    return False


def comparable(output: Any) -> list[Any]:
    leaves, _ = tree_flatten(output)
    return [values_of(leaf).nan_to_num().tolist() if torch.is_tensor(leaf) else leaf for leaf in leaves]


def ignores_its_data(entry: Any, call: Call, output: Any, dtype: Any) -> bool:
    """It makes only constants in the dtype, and other data give the same output, as in rand_like(x, dtype=float64)."""
    if any(each.dtype is dtype and not is_constant(each) for each in tensors_in(output)):
        return False
    data_places = [place for place in call.places_of(dtype) if torch.is_tensor(call.leaves[place])]
    for place, value in product(data_places, OTHER_DATA):
        leaves = list(call.leaves)
        leaves[place] = in_dtype(torch.full(leaves[place].shape, value), dtype)
        try:
            other_output = replace(call, leaves=leaves).make(entry)
        except Exception:
            return False
        if comparable(other_output) != comparable(output):
            return False
    return True


def reaches_a_kernel(entry: Any, call: Call, output: Any, dtype: Any) -> bool:
    """The dispatcher shows the shortcuts that are taken before a kernel, and the output those taken inside one."""
    if asks_for_no_work(call):
        return False
    outputs = tensors_in(output)
    if outputs and all(has_no_new_values(each, call) for each in outputs):
        return False
    with suppress(Exception), KernelWatch() as watch:
        call.make(entry)
    return watch.saw_a_kernel and not ignores_its_data(entry, call, output, dtype)
