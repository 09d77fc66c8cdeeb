"""The same values in another layout, rank or form of call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from ..judge.calls import Call, Evaluate, Layout, Operand
from ..judge.ranges import NumberRange

_LOWEST_RANK = {Layout.TRANSPOSED: 2, Layout.CHANNELS_LAST: 3, Layout.EVERY_OTHER: 1, Layout.UNALIGNED: 1}


def laid_out(call: Call, layout: Layout) -> Iterator[Call]:
    """With every operand in the layout, and with the first alone, since kernels take another path when they differ."""
    able = [position for position, each in enumerate(call.operands) if len(each.shape) >= _LOWEST_RANK[layout]]
    if able:
        yield call.changed(able, lambda each: replace(each, layout=layout))
    if len(able) > 1:
        yield call.changed(able[:1], lambda each: replace(each, layout=layout))


def other_ranks(call: Call, evaluate: Evaluate) -> Iterator[Call]:
    """With the first axis taken away, and with one more in front, wherever the op accepts that."""
    ranks = [each.values.ndim for each in call.operands]
    if not ranks or not max(ranks):
        return
    highest = [position for position, rank in enumerate(ranks) if rank == max(ranks)]
    every = [position for position, rank in enumerate(ranks) if rank]
    for change in (lambda values: values[0], lambda values: values[None].repeat(2, axis=0)):
        attempts = (call.with_values(positions, change) for positions in (highest, every))
        valid = next((each for each in attempts if evaluate(each)), None)
        if valid is not None:
            yield valid


def with_one_tensor_twice(call: Call) -> Iterator[Call]:
    for first, second in combinations(call.data_positions, 2):
        if call.operands[first].shape == call.operands[second].shape:
            operands = list(call.operands)
            operands[second] = replace(operands[first], same_as=first)
            yield replace(call, operands=tuple(operands))
            return


def with_float32(call: Call, numbers: NumberRange) -> Iterator[Call]:
    """Autocast narrows the activations, and leaves weights, statistics and masks in float32."""
    if numbers.kind != "float" or numbers.bits >= 32:
        return

    def widen(each: Operand) -> Operand:
        return replace(each, in_float32=True)

    others = call.positions_in_the_dtype[1:]
    # A 0-dim tensor counts as a number, which may be rounded to the narrow dtype.
    others = [position for position in others if call.operands[position].shape]
    if others:
        yield call.changed(others, widen)
    if len(others) > 1:
        yield call.changed(others[-1:], widen)


def with_another_dtype(call: Call, numbers: NumberRange) -> Iterator[Call]:
    """As with a target from NumPy in float64, or a real factor of a complex tensor."""
    floats = [position for position in call.positions_in_the_dtype if call.operands[position].shape]
    if numbers.is_integral or numbers.bits < 32 or len(floats) < 2:
        return
    for positions in (floats[-1:], floats[:-1]):
        yield call.changed(positions, lambda each: replace(each, is_of_another_dtype=True))
