"""How much an input magnifies rounding: the wide computation again, with each value disturbed by a rounding or two."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..checks.ranges import NumberRange
from .tensors import is_wide_float, range_of, tensors_in, through_storage, wide_of

_COPIES = ("clone", "_to_copy", "_unsafe_view", "detach", "lift_fresh")


@dataclass
class Disturbance:
    """Two with one seed and opposite shares move every value in opposite directions."""

    share: float
    seed: int
    # Each element is disturbed by its own size alone.
    is_elementwise: bool = False
    # A tensor is scaled as a whole, so that equal values stay equal.
    keeps_ties: bool = False
    # What rounding to a subnormal value may change, whatever the value's size.
    floor: float = 0.0
    _generator: Any = field(init=False)

    def __post_init__(self) -> None:
        self._generator = torch.Generator().manual_seed(self.seed)

    def _unit_noise(self, shape: Any, dtype: Any) -> Any:
        """From -1 to 1."""
        if self.keeps_ties:
            shape = ()
        parts = torch.empty((2 if dtype.is_complex else 1, *shape)).uniform_(-1, 1, generator=self._generator).double()
        if self.is_elementwise or self.keeps_ties:
            parts = (parts + parts.sign()) / 2  # One element alone must not happen to stay where it is.
        return torch.complex(*parts) if dtype.is_complex else parts[0]

    def _scaled(self, tensor: Any) -> Any:
        if tensor.is_complex():
            # Each part alone, so that a value on a branch cut stays on its side.
            parts = torch.view_as_real(tensor.resolve_conj())
            return torch.view_as_complex(self._scaled(parts))
        return tensor * (1 + self.share * self._unit_noise(tensor.shape, tensor.dtype))

    def _of_an_input(self, tensor: Any) -> Any:
        if self.is_elementwise or self.keeps_ties or not tensor.numel():
            return self._scaled(tensor)
        # A stable kernel is accurate relative to the whole input, not to each small element of it.
        sizes = tensor.abs().nan_to_num(0, 0, 0)
        scale = (sizes + sizes.median()) * (sizes != 0)
        return tensor + scale * self.share * self._unit_noise(tensor.shape, tensor.dtype)

    def of_an_argument(self, value: Any) -> Any:
        if type(value) is float and not value.is_integer():
            return value * (1 + self.share * self._unit_noise((), torch.float64).item())
        return through_storage(value.detach(), self._of_an_input) if is_wide_float(value) else value

    def apply_to_a_result(self, tensor: Any) -> None:
        disturbed = self._scaled(tensor)
        if self.floor:
            sign = 1 if self.share > 0 else -1
            disturbed += sign * self.floor * self._unit_noise(tensor.shape, tensor.dtype) * (tensor != 0)
        tensor.copy_(disturbed)

    def were_equal(self, first: Any, second: Any) -> Any:
        """Whether two results are as near as equal ones would be, once each is disturbed."""
        return torch.isclose(first, second, rtol=2 * abs(self.share), atol=2 * self.floor)


def _computed_by(kernel: Any, result: Any) -> list[Any]:
    if kernel.is_view or "empty" in kernel.__name__:
        return []
    dense = [each for each in tensors_in(result) if each.layout == torch.strided and each.numel()]
    # Autograd's zero tensors have no storage, and reading one inside a dispatch mode crashes.
    return [each for each in dense if not each._is_zerotensor()]


def _are_wide_and_alike(first: Any, second: Any) -> bool:
    return is_wide_float(first) and is_wide_float(second) and first.dtype == second.dtype


class BetweenKernels(TorchDispatchMode):  # type: ignore[misc]
    """Disturbs each kernel's result, since an op that is made of several rounds after each."""

    def __init__(self, disturbance: Disturbance, backward: bool) -> None:
        super().__init__()
        self._disturbance = disturbance
        self._backward = backward

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._backward and kernel is torch.ops.aten.eq.Tensor and _are_wide_and_alike(*args):
            # The gradient of a maximum looks for the result among the inputs, and is NaN if it finds none.
            return self._disturbance.were_equal(*args)
        result = kernel(*args, **(kwargs or {}))
        if not kernel.__name__.startswith(_COPIES):
            for each in _computed_by(kernel, result):
                if is_wide_float(each) and each.is_contiguous():
                    self._disturbance.apply_to_a_result(each)
        return result


class RangeWatch(TorchDispatchMode):  # type: ignore[misc]
    """Sees each kernel of a wide computation, and notes any value that the narrow dtype could not hold."""

    def __init__(self, dtype: Any) -> None:
        super().__init__()
        self._numbers: NumberRange = range_of(dtype)
        self._wide = wide_of(dtype)
        self.left_the_range = False

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = kernel(*args, **(kwargs or {}))
        if self._numbers.is_integral:
            # -1 is 255 when it meets a uint8.
            for position, parameter in enumerate(kernel._schema.arguments):
                value = args[position] if position < len(args) else (kwargs or {}).get(parameter.name)
                if type(value) is int and str(parameter.type) in ("number", "Optional[number]", "Tensor"):
                    self._inspect(torch.tensor(value))
        for each in _computed_by(kernel, result):
            # A narrow float's indices are not bound by its range, but an integer's float results pass through it.
            if is_wide_float(each) or each.dtype == self._wide:
                self._inspect(each)
        return result

    def _inspect(self, tensor: Any) -> None:
        values = tensor.abs() if tensor.is_complex() else tensor
        is_outside = (values < self._numbers.lowest) | (values > self._numbers.highest)
        self.left_the_range |= bool((is_outside & values.isfinite()).any())
