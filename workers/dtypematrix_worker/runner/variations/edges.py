"""Edge values for elementwise ops, made from the range of the dtype."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from ..judge.calls import Call, Evaluate, Layout, Operand, Role
from ..judge.ranges import Array, NumberRange

# Two AVX-512 vectors of 16-bit values, and one element for the scalar tail.
BODY_AND_TAIL = 65
SPECIAL_KINDS = ("signed zeros", "extremes", "subnormals", "non-finite", "kinks")
SWEEP_KINDS = ("every input", "every pair", "many values")
KINDS = (*SPECIAL_KINDS, *SWEEP_KINDS)

_MANY = 4096
# Crossing all special values in three operands would take longer than the rest of the cell.
_MOST_ROWS = 1500
# Where activations and losses bend, rounding ties, and special functions have poles or change their formula.
_KINKS = (0.5, 1.5, 2.5, 3.0, 6.0, 20.0)
_TEST_VALUES = np.array([0.5, 0.875, 0.25, 0.75, 0.375, 0.625, 0.125])


def everyday_values(numbers: NumberRange) -> list[Any]:
    if numbers.is_integral:
        return []
    if numbers.kind == "complex":
        return [1 + 0.5j, -2 - 0.75j]
    return [each for each in (1.0, -1.0, 2.0, 0.5, -3.0) if numbers.is_signed or each > 0]


def _special_integers(numbers: NumberRange) -> dict[str, list[Any]]:
    low = int(numbers.lowest)
    high = int(numbers.highest)
    square_overflows = 2 ** (numbers.bits // 2) + 1
    values = [low, -1, 0, 1, 2, high, high - 1, low + 1, square_overflows]
    return {"extremes": [each for each in dict.fromkeys(values) if low <= each <= high]}


def _special_reals(numbers: NumberRange) -> dict[str, list[Any]]:
    square_overflows = 2.0 ** math.ceil(math.log2(numbers.highest) / 2)
    exp_overflows = float(math.ceil(math.log(numbers.highest)))
    extremes = [numbers.highest, square_overflows, numbers.smallest_normal]
    kinds: dict[str, list[float]] = {kind: [] for kind in SPECIAL_KINDS}
    kinds["extremes"] = _with_both_signs(extremes)
    kinds["kinks"] = _with_both_signs([each for each in (*_KINKS, exp_overflows) if each <= numbers.highest])
    if numbers.has_zero:
        kinds["signed zeros"].append(0.0)
        kinds["subnormals"] = [numbers.smallest, -numbers.smallest, numbers.smallest_normal - numbers.smallest]
    if numbers.has_negative_zero:
        kinds["signed zeros"].append(-0.0)
    if numbers.has_nan:
        kinds["non-finite"].append(math.nan)
    if numbers.has_inf:
        kinds["non-finite"] += [math.inf, -math.inf]
    if not numbers.is_signed:
        kinds = {kind: [each for each in values if not each < 0] for kind, values in kinds.items()}
    return {kind: values for kind, values in kinds.items() if values}


def _with_both_signs(values: list[float]) -> list[float]:
    return [sign * each for each in values for sign in (1, -1)]


def _special_complex_numbers(numbers: NumberRange) -> dict[str, list[Any]]:
    """Each special part beside zero, beside an everyday part and beside itself."""
    kinds = {}
    for kind, parts in _special_reals(numbers).items():
        # With a zero part these lie on the branch cuts, on both sides of the branch points at 1 and -1.
        others = (0.5, -0.5, 2.0, -2.0, 0.0) if kind == "signed zeros" else (0.0, 1.0)
        pairs = [(part, other) for part in parts for other in others]
        pairs += [(other, part) for part, other in pairs]
        pairs += [(part, part) for part in parts]
        # C and NumPy count such a number as infinite.
        pairs += [(part, math.nan) for part in parts if math.isinf(part)]
        kinds[kind] = [complex(*pair) for pair in pairs]
    return kinds


@cache
def special_values(numbers: NumberRange) -> dict[str, list[Any]]:
    """The values at which kernels go wrong, by kind. A kind that the dtype lacks is left out."""
    if numbers.is_integral:
        return _special_integers(numbers)
    if numbers.kind == "complex":
        return _special_complex_numbers(numbers)
    return _special_reals(numbers)


@cache
def crossed_specials(numbers: NumberRange, arity: int) -> dict[str, tuple[Array, ...]]:
    """For each kind, the values of each operand. A kind meets itself and all kinds before it, in every order."""
    found = {}
    earlier = everyday_values(numbers)
    for kind, values in special_values(numbers).items():
        # Kinks are ordinary values, and a fault that needs an extreme beside one is not theirs.
        pool = [*values, *everyday_values(numbers), 0.0] if kind == "kinks" else [*values, *earlier]
        picks = _picks(len(values), len(pool), arity)
        found[kind] = tuple(np.array(pool, numbers.wide)[side] for side in picks.T)
        earlier = pool
    return found


def _picks(new: int, pool: int, arity: int) -> Array:
    """Rows of positions in a pool, each with at least one of the first `new`."""
    if pool**arity <= _MOST_ROWS:
        picks = np.array(list(product(range(pool), repeat=arity)))
    else:
        picks = np.random.RandomState(0).randint(pool, size=(_MOST_ROWS, arity))
    return np.asarray(picks[picks.min(axis=1) < new])


@cache
def every_finite_value(numbers: NumberRange) -> Array:
    """Of a real dtype of 16 bits or fewer."""
    if numbers.is_integral:
        return np.arange(int(numbers.lowest), int(numbers.highest) + 1)
    binades = 2.0 ** np.arange(math.log2(numbers.smallest_normal), math.floor(math.log2(numbers.highest)) + 1)
    normal = np.outer(binades, np.arange(1, 2, numbers.eps)).ravel()
    subnormal = np.arange(0, numbers.smallest_normal, numbers.smallest) if numbers.has_zero else np.empty(0)
    positive = np.concatenate([subnormal, normal[normal <= numbers.highest]])
    return np.concatenate([positive, -positive[1:]]) if numbers.is_signed else positive


@cache
def many_values(numbers: NumberRange, seed: int) -> Array:
    """Half are within a thousand of one, as most real values are, and half are from all over the range."""
    random = np.random.RandomState(seed)
    if numbers.is_integral:
        magnitudes = np.floor(2 ** random.uniform(0, math.log2(numbers.highest + 1) - 0.01, _MANY))
        return np.asarray(magnitudes.astype(numbers.wide) * _signs(numbers, random).astype(numbers.wide))

    def parts() -> Array:
        low = math.log2(numbers.smallest_normal)
        high = math.log2(numbers.highest) - 0.01
        near_one = random.uniform(max(low, -10), min(high, 10), _MANY // 2)
        anywhere = random.uniform(low, high, _MANY // 2)
        return np.asarray(2 ** np.concatenate([near_one, anywhere]) * _signs(numbers, random))

    return parts() + 1j * parts() if numbers.kind == "complex" else parts()


def _signs(numbers: NumberRange, random: np.random.RandomState) -> Array:
    return np.where((random.uniform(size=_MANY) < 0.4) & numbers.is_signed, -1, 1)


def swept_values(numbers: NumberRange, arity: int) -> dict[str, tuple[Array, ...]]:
    """Every input where there are at most 65,536, and otherwise many."""
    if numbers.kind == "complex" or numbers.bits * arity > 16:
        return {"many values": tuple(many_values(numbers, seed) for seed in range(arity))}
    grids = np.meshgrid(*[every_finite_value(numbers)] * arity, indexing="ij")
    return {"every input" if arity == 1 else "every pair": tuple(grid.ravel() for grid in grids)}


def on_vectors(call: Call, data: tuple[Array, ...]) -> Call:
    """The call with these vectors as its data. Its labels and indices cycle through their own values."""
    vectors = iter(data)
    operands = [
        Operand(next(vectors) if each.role is Role.DATA else np.resize(each.values, len(data[0])), each.role)
        for each in call.operands
    ]
    return replace(call, operands=tuple(operands))


def in_body_and_tail(call: Call) -> Call:
    """From a call on vectors to one in which each element fills a row."""

    def as_rows(each: Operand) -> Operand:
        # An op such as `squeeze` would treat a single row otherwise.
        column = np.resize(each.values, (max(len(each.values), 2), 1))
        return replace(each, values=column, repeats=(1, BODY_AND_TAIL), layout=Layout.PADDED_ROWS)

    return call.changed(range(len(call.operands)), as_rows)


def _keeps_elements_apart(vectors: Call, evaluate: Evaluate) -> bool:
    chosen = [4, 1, 2, 4]
    whole = evaluate(vectors)
    part = evaluate(vectors.with_values(range(len(vectors.operands)), lambda each: each[chosen]))
    if not whole or not part or len(whole) != len(part):
        return False
    if any(each.shape != _TEST_VALUES.shape for each in whole) or any(each.shape != (len(chosen),) for each in part):
        return False
    return all(np.allclose(one[chosen], other, equal_nan=True) for one, other in zip(whole, part))


def as_elementwise(call: Call, evaluate: Evaluate) -> Call | None:
    """The call on short vectors, if each element of its result depends on that element of its operands alone."""
    if not call.data_positions:
        return None
    is_integral = call.operands[call.data_positions[0]].values.dtype.kind in "biu"
    values = (8 * _TEST_VALUES).astype(np.int64) if is_integral else _TEST_VALUES
    vectors = on_vectors(call, tuple(np.roll(values, shift) for shift in range(len(call.data_positions))))
    # A mask may hide the very elements that a result draws on.
    others = [position for position, each in enumerate(call.operands) if each.role is Role.INDICES]
    unmasked = [vectors.with_values(others, np.ones_like)] if others else []
    if not all(_keeps_elements_apart(each, evaluate) for each in (vectors, *unmasked)):
        return None
    takes_rows = evaluate(in_body_and_tail(vectors))
    return vectors if takes_rows and takes_rows[0].shape == (len(values), BODY_AND_TAIL) else None


def without_invalid_integers(call: Call, example: Call, evaluate: Evaluate) -> Call:
    """Leave out zeros and negative values where the op raises on them, as a divisor or an exponent does."""
    keep = np.ones(len(call.operands[0].values), bool)
    for position in call.data_positions:
        values = call.operands[position].values
        if evaluate(example.with_values([position], np.zeros_like)) is None:
            keep &= values != 0
        if evaluate(example.with_values([position], np.negative)) is None:
            keep &= values >= 0
    return call.with_values(range(len(call.operands)), lambda each: each[keep])
