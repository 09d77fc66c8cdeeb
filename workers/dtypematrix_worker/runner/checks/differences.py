"""Gradients by finite differences, which need nothing but the op's forward results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Callable

import numpy as np

from .ranges import Array

# Relative to the input's size. Near the cube root of float64's epsilon, truncation and rounding balance.
_STEP = 2.0**-20
# Slopes that differ by less than this share agree.
_AGREEMENT = 1e-5
# The slopes on the two sides of a smooth point differ by the step times the curvature, and at a kink by far more.
_SMOOTHNESS = 1e-2
# Each element takes two calls.
_MOST_ELEMENTS = 2000

# From the differentiated inputs to one real number: the outputs, weighted by the upstream gradient.
Loss = Callable[[Sequence[Array]], float]


def _slope(loss: Loss, inputs: Sequence[Array], position: int, direction: Array, floor: float) -> float | None:
    """The slope along a direction in one input, or None if the loss is not smooth there."""
    step = _STEP * max(float(np.abs(inputs[position]).mean()), 2.0**-10)

    def at(steps: float) -> float:
        moved = list(inputs)
        moved[position] = inputs[position] + steps * step * direction
        return loss(moved)

    far_left, left, here, right, far_right = (at(steps) for steps in (-2, -1, 0, 1, 2))
    slope = (right - left) / (2 * step)
    coarser = (far_right - far_left) / (4 * step)
    bend = abs(right - 2 * here + left) / step
    size = abs(slope) + floor
    noise = 8 * np.finfo(float).eps * abs(here) / step
    is_smooth = bend <= _SMOOTHNESS * size and abs(slope - coarser) + noise <= _AGREEMENT * size / 2
    return slope if is_smooth else None


def _unit_directions(values: Array) -> Iterator[tuple[tuple[int, ...], complex, Array]]:
    for index in np.ndindex(values.shape):
        for unit in (1, 1j) if values.dtype.kind == "c" else (1,):
            direction = np.zeros_like(values)
            direction[index] = unit
            yield index, unit, direction


def _by_element(loss: Loss, inputs: Sequence[Array], position: int, claimed: Array) -> Array | None:
    if claimed.size > _MOST_ELEMENTS:
        return None
    floor = float(np.abs(claimed).mean()) or 1.0
    gradient = np.zeros_like(inputs[position])
    for index, unit, direction in _unit_directions(inputs[position]):
        slope = _slope(loss, inputs, position, direction, floor)
        if slope is None:
            return None
        gradient[index] += unit * slope
    return gradient


def true_gradients(loss: Loss, inputs: Sequence[Array], claimed: Sequence[Array]) -> list[Array] | None:
    """The gradient of each input, or None if finite differences cannot tell.

    A claimed gradient that gives the right slope along a random direction is returned as it is, since it has more
    digits than ours. Any other is worked out element by element.
    """
    random = np.random.RandomState(0)
    found = []
    for position, (values, gradient) in enumerate(zip(inputs, claimed)):
        if not values.size:
            found.append(gradient)
            continue
        parts = random.uniform(0.5, 1, (2, *values.shape)) * random.choice([-1, 1], (2, *values.shape))
        direction = parts[0] + 1j * parts[1] if values.dtype.kind == "c" else parts[0]
        terms = (np.conjugate(gradient) * direction).real
        size = float(np.abs(terms).sum()) or 1.0
        slope = _slope(loss, inputs, position, direction, size) if np.isfinite(size) else None
        if slope is None:
            return None
        is_confirmed = abs(slope - terms.sum()) <= _AGREEMENT * size
        true = gradient if is_confirmed else _by_element(loss, inputs, position, gradient)
        if true is None:
            return None
        found.append(true)
    return found
