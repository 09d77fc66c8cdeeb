"""What surrounds a call in a compiled function, where a compiler may fuse it, fold it or remember it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..judge.calls import Call, Context, Operand

BY_KIND = {
    "cast before": Context.CAST_BEFORE,
    "cast after": Context.CAST_AFTER,
    "between other ops": Context.BETWEEN_OPS,
    "called again": Context.CALLED_AGAIN,
}
CONSTANTS = "constants in the graph"
# Compilers keep a fused result in float32 on purpose.
UNROUNDED = {"rounding between ops": "skipped"}


def _made_inside(call: Call, positions: Sequence[int], value: int) -> Call:
    def filled(each: Operand) -> Operand:
        return replace(each, values=np.full_like(each.values, value), is_made_inside=True)

    return replace(call.changed(positions, filled), keeps_ties=True)


def with_constants(calls: Sequence[Call]) -> Iterator[Call]:
    """Each with ones for all its data, as a mask of ones has. The first also has threes for its last operand alone."""
    with_data = [each for each in calls if each.data_positions]
    for call in with_data:
        yield _made_inside(call, call.data_positions, 1)
    for call in with_data[:1]:
        if len(call.data_positions) > 1:
            yield _made_inside(call, call.data_positions[-1:], 3)
