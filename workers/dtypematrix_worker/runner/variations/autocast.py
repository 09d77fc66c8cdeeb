"""How a call's operands arrive under autocast: in float32, in autocast's dtype, or in both."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# The trait that gives the dtype of the result for operands in float32, which tells whether autocast casts the op.
RESULT_TRAIT = "result of float32 operands"
IN_THE_DTYPE = "in the dtype"


@dataclass(frozen=True)
class Mixture:
    name: str
    # The operands that are in float32.
    in_float32: Sequence[int]
    # Programs seldom do this, so a refusal says little.
    is_edge: bool = False


def mixtures(floats: Sequence[int]) -> Iterator[Mixture]:
    """`floats` are the positions of the operands that take the cell's dtype. The plainest comes first."""
    if floats:
        yield Mixture("in float32", floats)
    yield Mixture(IN_THE_DTYPE, ())
    if len(floats) > 1:
        # An activation from an op that autocast has cast, beside weights.
        yield Mixture("first in the dtype", floats[1:])
        yield Mixture("first in float32", floats[:1], is_edge=True)
