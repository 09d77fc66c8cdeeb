"""The distribution that a random op's draws should have, and the draws that it must never give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ..judge import distributions
from ..judge.calls import Call, Operand
from ..judge.expected import Expected, Output
from ..judge.findings import Finding, Reference
from ..judge.judging import UNCHECKED, judge
from ..judge.ranges import Array, Shape
from ..judge.tolerance import Tolerance
from ..variations import sizes
from .arguments import build
from .evaluation import Subject
from .family import Family
from .quirks import Quirk
from .samplers import SAMPLERS, SUPPORTS
from .tensors import NARROWER, as_array, mapped, name_of, range_of, wide_of

_NOT_PARAMETERS = ("dtype", "device", "requires_grad", "size", "layout")


def _draws_of(family: Family, call: Call) -> int:
    outputs = family.evaluate(call)
    return outputs[0].size if outputs else 0


def with_many_draws(family: Family, call: Call, wanted: int) -> Call:
    """The call grown to about so many results, if they grow in step with any one length."""
    if Quirk.NOT_GROWN not in family.subject.quirks:
        for direction in (*sizes.directions(call, family.evaluate), *sizes.output_directions(call, family.evaluate)):
            length = direction.length * sizes.MODEST
            draws = _draws_of(family, direction.grown(call, length))
            if draws and _draws_of(family, direction.grown(call, 2 * length)) == 2 * draws:
                return direction.grown(call, max(length * wanted // draws, 1))
    return call


def _only_draw(family: Family, call: Call) -> float | None:
    """If the op gives one and the same value in each of many draws."""
    runs = [family.evaluate(call) for _ in range(distributions.CALLS)]
    draws = np.concatenate([each[0].ravel() if each else [np.nan] for each in runs])
    return float(draws[0]) if draws.size and draws.dtype.kind != "c" and (draws == draws[0]).all() else None


def filled_for_one_draw(family: Family, value: int) -> tuple[Call, float] | None:
    """A call with this value for all its data, and its draw, if that leaves only one: a probability of 0 or 1 does."""
    call = family.random[0].call
    filled = call.with_values(call.data_positions, partial(np.full_like, fill_value=value))
    if not call.data_positions or _only_draw(family, filled) is None:
        return None
    many = with_many_draws(family, filled, distributions.DRAWS_PER_CALL)
    draw = _only_draw(family, many)
    return None if draw is None or many is filled else (many, draw)


def choice_among_many(family: Family) -> tuple[Call, float] | None:
    """For an op that chooses from each row, a row as long as a vocabulary with one possible category. And its draw."""
    weights = (np.arange(sizes.LONG) == 0).astype(float)[None]
    call = family.random[0].call
    if call.data_positions != [0] or _draws_of(family, call) >= call.operands[0].size:
        return None
    # Its whole numbers are counts of draws, and a second draw would have nothing left to choose.
    long = replace(call, operands=(Operand(weights), *call.operands[1:]), numbers=(1,) * len(call.numbers))
    draw = _only_draw(family, long) if _draws_of(family, long) == 1 else None
    return None if draw is None else (long, draw)


def _in_numpy(call: Call, dtype: Any) -> tuple[Any, dict[str, Any]]:
    arguments = build(call, wide_of(dtype), via=dtype)
    args, kwargs = mapped(arguments, lambda each: each.numpy() if isinstance(each, torch.Tensor) else each)
    return args, {key: each for key, each in kwargs.items() if key not in _NOT_PARAMETERS}


def _by_numpy(subject: Subject, call: Call, dtype: Any, shape: Shape) -> list[Array] | None:
    sampler = SAMPLERS.get((subject.info.name, subject.info.variant_test_name))
    if sampler is None or dtype.is_complex:
        return None
    args, parameters = _in_numpy(call, dtype)
    random = np.random.default_rng(0)
    try:
        return [np.reshape(sampler(random, shape, *args, **parameters), shape) for _ in range(distributions.CALLS)]
    except (TypeError, ValueError):
        return None  # A form of call that the sampler does not know.


def _by_torch(subject: Subject, call: Call, dtype: Any, other: Any) -> list[Array] | None:
    torch.default_generator.manual_seed(1)
    try:
        return [as_array(subject.run(call, other, via=dtype)[0]) for _ in range(distributions.CALLS)]
    except Exception:
        return None


@dataclass
class DistributionCheck:
    subject: Subject
    call: Call
    dtype: Any
    # The first output of each of several calls.
    draws: list[Any]
    quantiles: Sequence[float]
    only_draw: float | None = None

    @property
    def outputs(self) -> list[Output]:
        return [Output(np.stack([*map(as_array, self.draws)]), range_of(self.draws[0].dtype))]

    def _support(self) -> tuple[float, float]:
        numbers = range_of(self.dtype)
        bounds = SUPPORTS.get(self.subject.info.name)
        # An impossible draw is rare, so it is a caveat of the tails and leaves the status alone.
        if bounds is None or numbers.kind != "float" or distributions.TAILS[0] not in self.quantiles:
            return -np.inf, np.inf
        args, parameters = _in_numpy(self.call, self.dtype)
        lowest, beyond = numbers.round(bounds(numbers, *args, **parameters))
        return lowest, beyond - abs(beyond) * numbers.eps / 4 if np.isfinite(beyond) else beyond

    def expected(self) -> list[Expected]:
        if self.only_draw is not None:
            draws = np.full((len(self.draws), *self.draws[0].shape), self.only_draw)
            reference = Reference("torch's distribution", "float64")
            return [Expected(draws, reference, quantiles=self.quantiles, support=(self.only_draw, self.only_draw))]
        other = NARROWER.get(self.dtype, wide_of(self.dtype))
        by_numpy = _by_numpy(self.subject, self.call, self.dtype, tuple(self.draws[0].shape))
        batches = by_numpy or _by_torch(self.subject, self.call, self.dtype, other)
        if batches is None or not batches[0].size or not np.isfinite(batches).all():
            return []
        reference = Reference("NumPy's distribution") if by_numpy else Reference("torch's distribution", name_of(other))
        is_narrower = not by_numpy and self.dtype in NARROWER and self.draws[0].dtype == self.dtype
        tolerance = Tolerance(range_of(other), range_of(self.dtype)) if is_narrower else None
        support = self._support() if by_numpy else (-np.inf, np.inf)
        return [Expected(np.stack(batches), reference, tolerance=tolerance, quantiles=self.quantiles, support=support)]

    def finding(self) -> Finding:
        expected = self.expected()
        finding = judge(self.call, self.outputs, expected) if expected else UNCHECKED
        # A narrower dtype may be the one at fault.
        is_by_a_narrower = self.dtype in NARROWER and self.only_draw is None
        is_undecided = finding.is_a_fault and expected[0].reference.dtype is not None and is_by_a_narrower
        return replace(finding, status="unknown") if is_undecided else finding
