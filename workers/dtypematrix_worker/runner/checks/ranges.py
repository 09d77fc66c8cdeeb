"""What a dtype can hold, as far as choosing inputs and judging outputs need to know."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

# Everyday programs reach the maximum of a format whose maximum is below this, such as float16.
_SHORT_RANGE = 1e6


@dataclass(frozen=True)
class NumberRange:
    """For a complex dtype, everything but `kind` describes one part."""

    kind: Literal["bool", "int", "float", "complex"]
    bits: int
    lowest: float
    highest: float
    # The rest is for floats.
    eps: float = 0.0
    smallest: float = 0.0
    smallest_normal: float = 0.0
    has_nan: bool = False
    has_inf: bool = False
    has_zero: bool = True
    has_negative_zero: bool = False

    @property
    def is_integral(self) -> bool:
        return self.kind in ("bool", "int")

    @property
    def is_signed(self) -> bool:
        return self.lowest < 0

    @property
    def is_short(self) -> bool:
        return self.highest < _SHORT_RANGE

    @property
    def rounding(self) -> float:
        """The relative error of one rounding to the nearest."""
        return self.eps / 2

    @property
    def working_eps(self) -> float:
        """The epsilon of the format in which kernels compute on this one."""
        return 2.0**-52 if self.bits == 64 else 2.0**-23
