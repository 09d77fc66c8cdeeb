"""What a call should give, by the best evidence there is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ..checks.calls import Call
from ..checks.ranges import Array
from ..protocol import Source
from .arguments import unarranged
from .evaluation import Subject
from .outside import by_finite_differences, by_the_catalogues_reference
from .tensors import as_array, is_inexact, name_of, wide_of

# For a dtype that has no wider one: others whose kernels are compiled apart from its own.
_WITNESSES = {
    torch.float64: (torch.float32, torch.complex128, torch.float16, torch.bfloat16),
    torch.complex128: (torch.complex64, torch.complex32),
    torch.int64: (torch.int32, torch.int16, torch.float64),
}


@dataclass(frozen=True)
class Evidence:
    source: Source
    values: list[Array]
    # The dtype in which torch ran, and those of its outputs.
    dtype: Any
    output_dtypes: list[Any]

    @property
    def is_torchs_own(self) -> bool:
        return self.source.kind == "torch"


def _of_torch(subject: Subject, call: Call, dtype: Any, via: Any) -> Evidence | None:
    torch.default_generator.manual_seed(0)
    try:
        outputs = subject.run(call, dtype, via)
    except Exception:
        return None
    values = [as_array(each) for each in outputs]
    return Evidence(Source("torch", name_of(dtype)), values, dtype, [each.dtype for each in outputs])


def in_a_wide_dtype(subject: Subject, call: Call, dtype: Any, gives_floats: bool) -> Evidence | None:
    """The op on the CPU, on the values as `dtype` holds them."""
    if is_inexact(dtype):
        narrower = torch.complex64 if dtype.is_complex else torch.float32
        candidates = [wide_of(dtype), narrower]
    elif gives_floats:
        candidates = [torch.float64, torch.int64]
    else:
        candidates = [torch.int64, torch.int32, torch.float64]
    found = (_of_torch(subject, call, each, dtype) for each in dict.fromkeys([*candidates, dtype]))
    return next(filter(None, found), None)


def from_outside(subject: Subject, call: Call, dtype: Any, wide: Evidence) -> Evidence | None:
    if subject.backward:
        values = by_finite_differences(subject, call, dtype)
        source = Source("finite differences")
    else:
        values = by_the_catalogues_reference(subject, call, dtype, wide.values)
        source = Source("catalogue")
    return None if values is None else Evidence(source, values, wide.dtype, wide.output_dtypes)


def witnesses(subject: Subject, call: Call, dtype: Any) -> Iterator[Evidence]:
    for other in _WITNESSES.get(dtype, ()):
        if evidence := _of_torch(subject, call, other, None):
            yield evidence


def rounded_values(call: Call, dtype: Any) -> list[Array]:
    """Each operand before it is repeated. Dtypes that agree on these share their wide evidence."""
    return [as_array(unarranged(call, position, dtype)) for position in range(len(call.operands))]
