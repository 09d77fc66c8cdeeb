"""Comparing a catalogue op's outputs with the same op in a wider dtype on the CPU.

Most outputs agree closely at once. For the rest we measure what this very input allows: the wide computation is
repeated with its inputs, and each result between its kernels, disturbed by one rounding of the narrow dtype.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .evaluation import Arguments, Call
from .tensors import (
    complex_of,
    is_inexact,
    leaves,
    limits,
    mapped,
    name_of,
    real_of,
    through_storage,
    wide_of,
    widened,
)

# How many disturbed runs, and how many roundings each is out by. The second round is for jumps, such as the edge of
# a histogram's bin, which the first may have missed.
_ROUNDS = [(8, 1), (40, 2)]
_UNINITIALISED = re.compile(r"empty|^resize")
# Their vectors are defined only up to sign and order.
_NOT_UNIQUE = re.compile(r"eig|svd|pca|qr")
# Each value of their results meets another upstream gradient when the order changes.
_UNORDERED = ("linalg.eig", "linalg.eigvals")


@dataclass
class _Disturbance:
    eps: float
    generator: Any

    def noise_like(self, tensor: Any) -> Any:
        return self.eps * (2 * torch.rand(tensor.shape, generator=self.generator, dtype=torch.float64) - 1)

    def _of_a_tensor(self, tensor: Any) -> Any:
        # A stable kernel is accurate relative to the whole input, not to each small element of it.
        sizes = tensor.abs().nan_to_num(0, 0, 0)
        scale = (sizes + sizes.median()) * (sizes != 0) if tensor.numel() else sizes
        return tensor + scale * self.noise_like(tensor)

    def __call__(self, value: Any) -> Any:
        if type(value) is float and not value.is_integer():
            return value * (1 + self.noise_like(torch.empty(())).item())
        return through_storage(value.detach(), self._of_a_tensor) if _is_wide_float(value) else value


def _is_wide_float(value: Any) -> bool:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return is_dense and value.dtype in (torch.float64, torch.complex128)


class _Watch(TorchDispatchMode):  # type: ignore[misc]
    """Sees each kernel of the wide computation, and notes what would not carry over to the narrow dtype."""

    def __init__(self, dtype: Any, disturbance: _Disturbance | None = None) -> None:
        super().__init__()
        self.dtype, self.disturbance = dtype, disturbance
        self.is_random = self.leaves_the_range = False

    def __torch_dispatch__(self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in kernel.tags else None
        result = kernel(*args, **(kwargs or {}))
        self.is_random |= state is not None and not torch.equal(state, torch.get_rng_state())
        if not is_inexact(self.dtype) and kernel.__name__.startswith(("eq", "ne")):
            # -1 is 255 when it meets a uint8.
            self.leaves_the_range |= any(type(each) is int and each < limits(self.dtype)[0] for each in args)
        if kernel.is_view or "empty" in kernel.__name__:
            return result
        for each in leaves(result):
            if isinstance(each, torch.Tensor) and each.layout == torch.strided and each.numel():
                self._inspect(each, copies=kernel.__name__.startswith(("clone", "_to_copy", "_unsafe_view")))
        return result

    def _inspect(self, tensor: Any, copies: bool) -> None:
        # A narrow float's indices are not bound by its range, but an integer's float results pass through it.
        if self.disturbance is None and (_is_wide_float(tensor) or tensor.dtype == wide_of(self.dtype)):
            low, high, _, _ = limits(self.dtype)
            values = tensor.abs() if tensor.is_complex() else tensor
            self.leaves_the_range |= bool((((values < low) | (values > high)) & values.isfinite()).any())
        elif self.disturbance and not copies and _is_wide_float(tensor) and tensor.is_contiguous():
            tensor.mul_(1 + self.disturbance.noise_like(tensor))


def _as_array(tensor: Any, not_unique: bool) -> Any:
    array = widened(tensor).resolve_conj().resolve_neg().numpy()
    return np.sort(np.abs(array), axis=None) if not_unique else array


@dataclass
class Check:
    """Of one sample's outputs in one dtype."""

    call: Call
    dtype: Any
    outputs: list[Any]
    on_cpu: bool

    def _reference(self, wide: Any, disturb: Any = None) -> list[Any]:
        arguments: Arguments = self.call.sample.arguments(wide, via=self.dtype)
        return self.call(mapped(arguments, disturb) if disturb else arguments)

    def _wider_dtypes(self) -> list[Any]:
        wide = wide_of(self.dtype)
        if wide == torch.int64 and any(is_inexact(each.dtype) for each in self.outputs):
            return [torch.float64]
        return [] if self.on_cpu and wide == self.dtype else [wide]

    def verdict(self) -> dict[str, Any]:
        """`reference` says what checked the outputs, if anything did. If they are wrong, `wrong` says how."""
        name = self.call.info.name
        if _UNINITIALISED.search(name) or (self.call.backward and name in _UNORDERED):
            return {"reference": None}
        for wide in self._wider_dtypes():
            try:
                state = torch.get_rng_state()
                reference = self._reference(wide)
            except Exception:
                break
            if not torch.equal(state, torch.get_rng_state()) or self._hides_its_randomness(wide):
                break
            with np.errstate(all="ignore"):
                wrong = self._difference(reference, None)
                if wrong is not None:
                    with _Watch(self.dtype) as watch:
                        self._reference(wide)
                    if watch.is_random or watch.leaves_the_range:
                        break
                    for runs, roundings in _ROUNDS:
                        wrong = wrong and self._difference(reference, self._disturbed(runs, roundings))
            return {"reference": f"torch in {name_of(wide)} on the CPU", "wrong": wrong}
        return {"reference": None}

    def _hides_its_randomness(self, wide: Any) -> bool:
        """Many entries fix the seed and put the generator's state back afterwards."""
        if "wrapper_set_seed" not in getattr(getattr(self.call.info.op, "__code__", None), "co_names", ()):
            return False
        if self.call.sample.is_random is None:
            with _Watch(wide) as watch:
                self._reference(wide)
            self.call.sample.is_random = watch.is_random
        return self.call.sample.is_random

    def _eps(self, output_dtype: Any) -> float:
        return max(limits(self.dtype)[3], limits(output_dtype)[3])

    def _disturbed(self, count: int, roundings: int) -> list[list[Any]]:
        eps = max(self._eps(each.dtype) for each in self.outputs) if self.outputs else 0
        # For integers, a nudge far too small to matter shows which results hang on a tie.
        disturbance = _Disturbance(min(roundings * eps or 2.0**-30, 0.5), torch.Generator().manual_seed(0))
        wide = torch.complex128 if self.dtype.is_complex else torch.float64
        runs = []
        for _ in range(count):
            try:
                arguments = mapped(self.call.sample.arguments(wide, via=self.dtype), disturbance)
                with _Watch(self.dtype, disturbance):
                    runs.append(self.call(arguments))
            except Exception:
                if is_inexact(self.dtype):
                    runs.append([])  # One rounding makes the input invalid, so it is as ill-conditioned as can be.
        return runs

    def _difference(self, reference: list[Any], disturbed: list[list[Any]] | None) -> dict[str, Any] | None:
        shapes = [list(each.shape) for each in reference]
        if any([list(each.shape) for each in run] != shapes for run in disturbed or []):
            return None
        if (observed := [list(each.shape) for each in self.outputs]) != shapes:
            return {"what": "shape", "expected": str(shapes), "observed": str(observed)}
        for position, (output, wanted) in enumerate(zip(self.outputs, reference)):
            others = None if disturbed is None else [run[position] for run in disturbed]
            if wrong := self._wrong_dtype(position, output, wanted) or self._wrong_value(output, wanted, others):
                return {**wrong, "output": position}
        return None

    def _wrong_dtype(self, position: int, output: Any, wanted: Any) -> dict[str, Any] | None:
        if not is_inexact(self.dtype) or (output.dtype == wanted.dtype and not _is_wide_float(wanted)):
            return None
        part = real_of(self.dtype)
        allowed = [complex_of(part) if wanted.is_complex() else part]
        if output.dtype in allowed or position or not output.ndim:
            return None  # Statistics beside the result are often kept wider, and a Python number has no dtype.
        try:
            in_single = self._reference(torch.complex64 if self.dtype.is_complex else torch.float32)[0].dtype
        except Exception:
            return None
        if in_single == wanted.dtype == output.dtype:
            return None  # The op always gives this dtype.
        return {"what": "dtype", "expected": name_of(allowed[0]), "observed": name_of(output.dtype)}

    def _wrong_value(self, output: Any, wanted: Any, disturbed: list[Any] | None) -> dict[str, Any] | None:
        not_unique = bool(_NOT_UNIQUE.search(self.call.info.name))
        observed, expected = _as_array(output, not_unique), _as_array(wanted, not_unique)
        wrong = observed != expected
        if not wrong.any():
            return None
        low, high, tiny, own_eps = limits(output.dtype)
        eps = self._eps(output.dtype) if own_eps else 0
        size, error = np.abs(expected), np.abs(observed - expected * 1.0)
        wrong &= ~(error <= eps * (size + tiny)) & ~(np.isnan(observed) & np.isnan(expected))
        if disturbed is not None:
            # What the dtype cannot hold, and poles, are for edge cases; these samples do not set them apart.
            wrong &= np.isfinite(expected) & (size <= high) & (expected.real >= low)
            spread = np.zeros(expected.shape)
            for other in disturbed:
                spread = np.maximum(spread, np.abs(_as_array(other, not_unique) * 1.0 - expected))
            typical = size[np.isfinite(size)].mean() if np.isfinite(size).any() else 0
            # A kernel may lose a third of its digits beyond what the input's conditioning explains.
            slack = max(eps ** (-1 / 3), 2) if eps else np.inf
            allowed = np.where(spread + eps == 0, 0, slack * (spread + eps * (size + typical) + tiny))
            wrong &= np.isfinite(allowed) & (size + allowed <= high if eps else True) & ~(error <= allowed)
        if not wrong.any():
            return None
        index = tuple(np.argwhere(wrong)[0].tolist())
        return {
            "what": "sorted magnitude" if not_unique else "value",
            "index": list(index),
            "expected": repr(expected[index].item()).strip("()"),
            "observed": repr(observed[index].item()).strip("()"),
            "allowed": None if disturbed is None else float(allowed[index]),
            "count": (int(wrong.sum()), int(wrong.size)),
        }
