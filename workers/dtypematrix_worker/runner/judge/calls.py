"""A call of any op in any framework, reduced to what a variation may change and what the judge must know."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Callable, Optional

import numpy as np

from .ranges import Array, NumberRange, Shape


class Role(Enum):
    # In the cell's dtype, and any value is valid.
    DATA = auto()
    # In the cell's dtype, but only some values are valid, such as a loss's targets of 1 and -1.
    LABELS = auto()
    # In a dtype of its own: indices and masks.
    INDICES = auto()


class Layout(Enum):
    CONTIGUOUS = auto()
    # The last two axes are swapped in memory.
    TRANSPOSED = auto()
    CHANNELS_LAST = auto()
    # There is a gap after each element.
    EVERY_OTHER = auto()
    # There is a gap after each row, so a kernel starts afresh there and each row meets its vector body and its tail.
    PADDED_ROWS = auto()
    # It starts one element into its storage, where no vector is aligned.
    UNALIGNED = auto()


class Form(Enum):
    PLAIN = auto()
    # The result overwrites the first operand.
    IN_PLACE = auto()
    OUT = auto()
    STRIDED_OUT = auto()


class Context(Enum):
    """What stands around a call in a compiled function. None of it changes the right result."""

    ALONE = auto()
    # Its data arrive in a wider dtype, and are cast.
    CAST_BEFORE = auto()
    # Its result is cast to a wider dtype.
    CAST_AFTER = auto()
    # Its data and its result are negated, both outside the function and inside it.
    BETWEEN_OPS = auto()
    # The function has been called before, with other values.
    CALLED_AGAIN = auto()


@dataclass(frozen=True, eq=False)
class Operand:
    # Whoever makes the call rounds these to the dtype.
    values: Array
    role: Role = Role.DATA
    # How often the values repeat along each axis. A large operand thus stays short to store and to print.
    repeats: Shape | None = None
    layout: Layout = Layout.CONTIGUOUS
    # It stays in float32 beside a narrower float, as a weight or a mask does under autocast.
    in_float32: bool = False
    # It is real beside complex numbers, float32 beside float64, and float64 beside any other float.
    is_of_another_dtype: bool = False
    # It is the very tensor that is passed at this earlier position.
    same_as: int | None = None
    # It has one value throughout, and a compiled function makes it for itself.
    is_made_inside: bool = False
    # Its dtype, once the values have been rounded to one. The judge needs that.
    numbers: NumberRange | None = None

    @property
    def shape(self) -> Shape:
        if self.repeats is None:
            return tuple(self.values.shape)
        return tuple(length * times for length, times in zip(self.values.shape, self.repeats))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def in_full(self) -> Array:
        return self.values if self.repeats is None else np.tile(self.values, self.repeats)


@dataclass(frozen=True, eq=False)
class Call:
    # The caller's own handle on everything else about the call: the case or the sample that it was made from.
    seed: Any
    operands: tuple[Operand, ...]
    # The whole numbers among its other arguments, some of which may be lengths.
    numbers: tuple[int, ...] = ()
    # Its arguments other than tensors, as text. Calls that have the same differ only in their tensors.
    options: str = ""
    form: Form = Form.PLAIN
    # The Python floats among its other arguments.
    fractions: tuple[float, ...] = ()
    # The name or position of the argument that each of those is in.
    fraction_names: tuple[str, ...] = ()
    # A variation has made it from an ordinary call.
    is_varied: bool = False
    # Element i of the result depends only on element i of each operand.
    is_elementwise: bool = False
    # The length of the axis that was grown.
    terms: int = 0
    # Its values are equal on purpose, so what rounding them apart would do is no excuse.
    keeps_ties: bool = False
    # It passes a Python number that the dtype cannot hold.
    is_out_of_range: bool = False
    # Its outputs, for a reference that cannot compute them directly.
    known_outputs: list[Array] | None = None
    # Its integers overflow, in an op for which wrapping leaves one right result.
    wraps: bool = False
    # Other values that its fractions may rightly be taken for. If there are any, only their results are right.
    readings: tuple[tuple[float, ...], ...] = ()
    # How many threads it gets, if not the usual number.
    threads: int | None = None
    context: Context = Context.ALONE

    @property
    def has_repeating_rows(self) -> bool:
        """Each row repeats one input, through a kernel's vector body and its tail, and should give one result."""
        return self.is_elementwise and self.operands[0].repeats is not None

    @property
    def data_positions(self) -> list[int]:
        return [position for position, each in enumerate(self.operands) if each.role is Role.DATA]

    @property
    def positions_in_the_dtype(self) -> list[int]:
        """Those of the data and the labels, which take the cell's dtype."""
        return [position for position, each in enumerate(self.operands) if each.role is not Role.INDICES]

    def changed(self, positions: Sequence[int], change: Callable[[Operand], Operand]) -> Call:
        operands = tuple(change(each) if index in positions else each for index, each in enumerate(self.operands))
        return replace(self, operands=operands)

    def with_values(self, positions: Sequence[int], change: Callable[[Array], Array]) -> Call:
        return self.changed(positions, lambda each: replace(each, values=np.asarray(change(each.values))))

    def with_fraction(self, index: int, value: float) -> Call:
        return replace(self, fractions=(*self.fractions[:index], value, *self.fractions[index + 1 :]))

    def rows(self, chosen: slice) -> Call:
        return self.with_values(range(len(self.operands)), lambda values: values[chosen])


# An op's outputs for a call, or None if the call is not valid for it.
Evaluate = Callable[[Call], Optional[list[Array]]]
