"""Whether two sets of random draws come from one distribution, in its body and in its tails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Callable, Literal

import numpy as np

from .expected import Expected, Output
from .findings import Difference
from .ranges import Array, NumberRange

# Each side makes this many calls, so that draws which depend on each other within a call show as scatter.
CALLS = 8
DRAWS_PER_CALL = 2**16

BODY = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
TAILS = (0.0001, 0.0004, 0.002, 0.998, 0.9996, 0.9999)
# In standard errors. Seeds are fixed, so a right sampler that passes once always does.
_SIGNIFICANT = 7
# A right sampler may round a few times, and round down.
_ROUNDINGS = 2
_DISCRETE_SHARE = 0.01
_SIDES: tuple[tuple[Literal["below", "above"], int], ...] = (("below", -1), ("above", 1))


def _shares_beyond(calls: Sequence[Array], threshold: float, side: str) -> Array:
    """For each call's sorted draws, the share that is strictly beyond the threshold."""
    if side == "above":
        return np.array([1 - np.searchsorted(each, threshold, "right") / each.size for each in calls])
    return np.array([np.searchsorted(each, threshold, "left") / each.size for each in calls])


def _margin(shares: Array, draws: int) -> float:
    share = shares.mean()
    # Both sides scatter. The floor keeps a count of zero from looking certain.
    if_independent = np.sqrt((share * (1 - share) + 2 / draws) * 2 / draws)
    as_measured = shares.std(ddof=1) * np.sqrt(2 / shares.size)
    return float(_SIGNIFICANT * max(if_independent, as_measured))


def _thresholds(pooled: Array, quantiles: Sequence[float], blur_at: Callable[[float], float]) -> Iterator[float]:
    for quantile in quantiles:
        draw = float(pooled[int(quantile * pooled.size)])
        equal_draws = np.searchsorted(pooled, draw, "right") - np.searchsorted(pooled, draw, "left")
        if equal_draws < _DISCRETE_SHARE * pooled.size:
            yield draw
        else:
            # On a value of a discrete distribution, the blur would hide that value's whole share.
            yield draw - 2 * blur_at(draw)
            yield draw + 2 * blur_at(draw)


def _sorted_draws(batches: Array) -> list[Array]:
    """Both parts of a complex number are draws."""
    return [np.sort(each.astype(np.result_type(each, np.float64)).ravel().view(np.float64)) for each in batches]


def counts_to_check(expected: Expected, numbers: NumberRange) -> Iterator[Difference]:
    """How many draws a right sampler gives that are not finite, and how many beyond each of some thresholds."""
    batches = _sorted_draws(expected.value)
    pooled = np.sort(np.concatenate(batches))
    middle_size = float(np.abs(pooled[[pooled.size // 4, 3 * pooled.size // 4]]).max())
    numbers = expected.tolerance.precision if expected.tolerance else numbers

    def blur_at(value: float) -> float:
        # Samplers scale a uniform number that has the format's precision, so a small draw is no finer than most.
        return _ROUNDINGS * numbers.eps * (abs(value) + middle_size)

    # Otherwise a right draw may come near the maximum, and so overflow.
    if numbers.holds(4 * pooled).all():
        yield Difference("draws", "0", allowed=("0", "0"), total=pooled.size)
    for (side, _), bound in zip(_SIDES, expected.support):
        if np.isfinite(bound):
            none = Difference("distribution", "0", allowed=("0", "0"), total=pooled.size)
            yield replace(none, side=side, threshold=repr(float(bound)))
    for threshold in _thresholds(pooled, expected.quantiles, blur_at):
        for side, outwards in _SIDES:
            usual = _shares_beyond(batches, threshold, side).mean()
            if usual > 0.6 or not numbers.lowest <= threshold <= numbers.highest:
                continue
            fewest = _shares_beyond(batches, threshold + outwards * blur_at(threshold), side)
            most = _shares_beyond(batches, threshold - outwards * blur_at(threshold), side)
            shares = (usual, fewest.mean() - _margin(fewest, pooled.size), most.mean() + _margin(most, pooled.size))
            about, *allowed = (str(round(max(each, 0) * pooled.size)) for each in shares)
            counted = Difference("distribution", about, allowed=tuple(allowed), total=pooled.size)
            yield replace(counted, side=side, threshold=repr(float(threshold)))


def wrong_draws(expected: Expected, output: Output) -> Difference | None:
    batches = _sorted_draws(output.values)
    for check in counts_to_check(expected, output.numbers):
        if check.side is None or check.threshold is None:
            count = sum(int((~np.isfinite(each)).sum()) for each in batches)
        else:
            count = round(_shares_beyond(batches, float(check.threshold), check.side).mean() * check.total)
        if not int(check.allowed[0]) <= count <= int(check.allowed[1]):
            return replace(check, observed=str(count))
    return None
