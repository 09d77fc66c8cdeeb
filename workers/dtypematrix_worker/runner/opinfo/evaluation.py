"""Calling a catalogue op on a sample, forward or backward."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from .samples import Sample
from .tensors import convert, is_inexact, leaves, outputs_in

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def upstream_gradient(output: Any) -> Any:
    """Uneven, so that errors do not cancel, and exact in every format."""
    pattern = 2.0 ** (torch.arange(output.numel(), dtype=torch.float64) % 3 - 1)
    return convert(pattern.reshape(output.shape), output.dtype, output.device)


@dataclass
class Call:
    info: Any
    sample: Sample
    backward: bool

    def __call__(self, arguments: Arguments) -> list[Any]:
        args, kwargs = arguments
        if not self.backward:
            return outputs_in(self.info.op(*args, **kwargs))
        tensors = [each for each in leaves(arguments) if isinstance(each, torch.Tensor)]
        inputs = [each.requires_grad_() for each, wanted in zip(tensors, self.sample.differentiated()) if wanted]
        result = self.sample.for_gradient(self.info.op(*args, **kwargs))
        outputs = [each for each in outputs_in(result) if each.requires_grad and is_inexact(each.dtype)]
        outputs = [each if each.layout == torch.strided else each.to_dense() for each in outputs]
        gradients = torch.autograd.grad(outputs, inputs, list(map(upstream_gradient, outputs)), allow_unused=True)
        return [each for each in gradients if each is not None]
