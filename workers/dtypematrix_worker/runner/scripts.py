"""The one script writer: tensors as source, and assertions that fail for as long as a difference lasts."""

from __future__ import annotations

import cmath
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Callable

import numpy as np

from .frameworks.adapter import Adapter
from .judge import distributions
from .judge.calls import Call, Context
from .judge.comparison import wrong_elements
from .judge.expected import Expected, Output
from .judge.findings import Difference
from .judge.judging import forms_to_check, number, value_to_check
from .judge.ranges import Array, NumberRange

WIDTH = 110
_LONGEST_PERIOD = 256
_MOST_PLACES = 4
_ROWS = 128
# Each has enough digits to tell all of its dtype's values apart.
_SHORT_TEXTS: dict[str, Callable[[float], str]] = {
    "bfloat16": "{:.4g}".format,
    "float16": "{:.5g}".format,
    "float32": lambda value: str(np.float32(value)),
}
_MOST_SHORTENED = 10_000
# Two machines' NumPys may differ in the last digits of an expected value.
_SAME_VALUE = 1e-6


@dataclass(frozen=True)
class ScriptedCall:
    # Statements that leave the call's output in `result`, or its several outputs.
    lines: list[str]
    has_several_outputs: bool
    # What to check, if no difference is known.
    checks: list[Difference] = field(default_factory=list)


def literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, complex):
        # Python would read `-0-2j` as another number than it printed.
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    return repr(value)


def _period(values: Array) -> int:
    """After how many items along the first axis the values repeat, if that is soon."""
    rows = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    for period in range(1, min(len(rows) // 2, _LONGEST_PERIOD) + 1):
        if np.array_equal(rows[period], rows[0]) and np.array_equal(rows[period:], rows[:-period]):
            return period
    return len(rows)


def _listed(values: Array) -> str:
    """A flat list's source, written as repeats where it has them."""
    items = [literal(each) for each in values[: _period(values)].tolist()] if values.size else []
    runs = [f"*[{item}] * {len(list(same))}" for item, same in groupby(items)]
    if len(items) == values.size:
        return f"[{', '.join(runs if 4 * len(runs) < values.size else items)}]"
    repeats = f"[{', '.join(items)}] * {math.ceil(values.size / len(items))}"
    return repeats if values.size % len(items) == 0 else f"({repeats})[:{values.size}]"


def _with_needed_digits(values: Array, dtype: str) -> Array:
    """The dtype's 0.89990234375 is 0.8999, which rounds to it again."""
    if dtype not in _SHORT_TEXTS or values.size > _MOST_SHORTENED:
        return values
    shorter = [each if each.is_integer() else float(_SHORT_TEXTS[dtype](each)) for each in values.ravel().tolist()]
    return np.array(shorter).reshape(values.shape)


def tensor_source(adapter: type[Adapter], dtype: str, stored: Array, repeats: Sequence[int] | None = None) -> str:
    """`stored` has the values of a plain dtype, and the bits of any other."""
    is_plain = dtype in adapter.plain_dtypes
    shaped = "" if stored.ndim == 1 else f".reshape({list(stored.shape)})"
    stored = _with_needed_digits(stored, dtype) if is_plain else stored
    if is_plain and adapter.filled and stored.size and _period(stored.ravel()) == 1:
        shape = [int(each) for each in np.multiply(stored.shape, repeats or 1)]
        value = literal(stored.ravel()[0].item())
        return adapter.filled.format(shape=shape, value=value, dtype=adapter.dtype_source.format(dtype))
    made = {"numbers": _listed(stored.ravel()), "carrier": dtype if is_plain else stored.dtype.name}
    carried = (adapter.from_values if is_plain else adapter.from_bits).format(
        **made, dtype=adapter.dtype_source.format(dtype)
    )
    tiled = adapter.tiled.format(carried + shaped, list(repeats)) if repeats else carried + shaped
    return (adapter.placed if is_plain else adapter.viewed).format(tiled, dtype=adapter.dtype_source.format(dtype))


def wrapped(statement: str) -> str:
    # Every long statement here is a list inside brackets, where a line may break at any space.
    return textwrap.fill(statement, WIDTH, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False)


def read_number(text: str) -> Any:
    """A report may come from anyone, so what goes into a script is read as a number, or raises ValueError."""
    if text in ("True", "False"):
        return text == "True"
    return int(text) if re.fullmatch(r"-?\d+", text) else complex(text) if "j" in text else float(text)


def narrowing(adapter: type[Adapter], numbers: NumberRange) -> str:
    """For a float result that may rightly be in float32, unlike the plain call's. Any other dtype must show."""
    narrowed = adapter.cast_source.format("result", adapter.dtype_source.format(numbers.name))
    return f"result = {narrowed} if result.dtype == {adapter.dtype_source.format('float32')} else result"


def block_of(row: int) -> slice:
    """The rows to keep of an elementwise call when one alone may not show its fault: enough for a vector body."""
    start = row - row % _ROWS
    return slice(start, start + _ROWS)


def sample_of(rows: int) -> slice:
    return slice(None, None, (rows - 1) // _ROWS + 1)


def _places(expected: Expected, numbers: NumberRange, clear: Array, near: str | None) -> list[tuple[int, ...]]:
    """A few that should have the value `near`, or else the last that has just one right answer."""
    nearest = numbers.round(expected.value if numbers.kind == "complex" else expected.value.real)
    clear = clear & ~expected.unchecked(numbers)
    if near is not None:
        wanted = np.array(read_number(near), complex)
        is_near = [np.isclose(each, wanted, _SAME_VALUE, 0, equal_nan=True) for each in (nearest, expected.value)]
        clear = clear & (is_near[0] | is_near[1])
    elif not numbers.is_integral:
        # Near the smallest normal value, flushed subnormals change the answer.
        is_safe = (nearest == 0) | (np.abs(nearest) >= 4 * numbers.smallest_normal)
        clear = (
            clear
            & numbers.holds(expected.value)
            & is_safe
            & np.isfinite(0 if expected.error is None else expected.error)
        )
    found = np.argwhere(clear)
    chosen = np.linspace(len(found) - 1, 0, min(len(found), _MOST_PLACES if near else 1)).astype(int)
    return [tuple(each) for each in found[chosen].tolist()]


@np.errstate(all="ignore")
def checks_for(
    call: Call, expected: Sequence[Expected], outputs: Sequence[Output], row: int | None, near: str | None
) -> list[Difference]:
    """For a call whose fault is not known, or is known only by its row or by the value that was expected."""
    checks: list[Difference] = []
    for position, (wanted, output) in enumerate(zip(expected, outputs)):
        numbers = output.numbers
        # An integer that was cast wider stays so, since narrowing it would hide a wrap that was left out.
        stays_wider = call.context is Context.CAST_AFTER and numbers.is_integral
        checks += forms_to_check(position, replace(wanted, dtypes=()) if stays_wider else wanted)
        if wanted.quantiles:
            checks += [] if np.any(wanted.is_free) else distributions.counts_to_check(wanted, numbers)
            continue
        wanted = wanted.with_columns(wanted.shape[1]) if call.has_repeating_rows else wanted
        clear = np.ones(wanted.value.shape, bool)
        if near is None and output.values.shape == clear.shape:
            clear = ~wrong_elements(wanted, output)  # Where it has been excused here, the range is too narrow.
        if row is not None:
            clear[:row] = clear[row + 1 :] = False
        places = _places(wanted, numbers, clear, near) if numbers.bits > 4 or numbers.kind == "bool" else []
        checks += [value_to_check(position, wanted, numbers, index) for index in places]
        if call.has_repeating_rows and row is not None:
            checks.append(Difference("uneven value", "", output=position, index=(row, wanted.shape[1] - 1)))
    return checks


def _condition(got: str, expected: Any, low: Any, high: Any, observed: Any = None) -> str:
    if isinstance(expected, complex):
        parts = [(each.real, each.imag) for each in map(complex, (expected, low, high))]
        return " and ".join(map(_condition, (f"{got}.real", f"{got}.imag"), *parts))
    if cmath.isnan(expected):
        return f"{got} != {got}"
    if isinstance(expected, float) and expected == observed == 0:
        return f"str({got}) == '{expected}'"
    return f"{got} == {literal(low)}" if low == high else f"{literal(low)} <= {got} <= {literal(high)}"


def _counting(values: str, difference: Difference) -> Iterator[str]:
    fewest, most = map(int, difference.allowed)
    yield f"draws = {values}.flatten().tolist()"
    yield "draws += [each.imag for each in draws if isinstance(each, complex)]"
    if difference.threshold is None:
        yield 'count = sum(not abs(each.real) < float("inf") for each in draws)'
    else:
        sign = ">" if difference.side == "above" else "<"
        yield f"count = sum(each.real {sign} {literal(float(difference.threshold))} for each in draws)"
    yield f'assert {fewest} <= count <= {most}, f"expected about {int(difference.expected)}, got {{count}}"'


def assertions(adapter: type[Adapter], dtype: str, call: ScriptedCall, difference: Difference) -> Iterator[str]:
    """`dtype` is the cell's."""
    output = f"result[{difference.output}]" if call.has_several_outputs else "result"
    values = (adapter.to_values if dtype in adapter.plain_dtypes else adapter.narrow_to_values).format(output)
    if difference.kind == "number of outputs":
        yield "count = len(result) if isinstance(result, (tuple, list)) else 1"
        yield f"assert count == {int(difference.expected)}, count"
    elif difference.kind == "dtype":
        names = [adapter.dtype_source.format(name) for name in difference.allowed if name.isidentifier()]
        yield f"assert {output}.dtype in [{', '.join(names)}], {output}.dtype"
    elif difference.kind == "shape":
        yield f"assert list({output}.shape) == {[*map(int, difference.allowed)]}, {output}.shape"
    elif difference.kind in ("draws", "distribution"):
        yield from _counting(values, difference)
    elif difference.kind == "uneven value":
        row, column = difference.index
        yield f"first, got = {values}[{row}, 0].item(), {values}[{row}, {column}].item()"
        yield 'assert str(first) == str(got), f"the same input gave {first} and {got}"'
    else:
        if difference.kind == "sorted magnitude":
            values += ".abs().flatten().sort().values"
        expected, low, high = map(read_number, (difference.expected, *difference.allowed))
        observed = read_number(difference.observed or "nan")
        yield f"got = {values}[{', '.join(map(str, difference.index)) or '()'}].item()"
        yield f'assert {_condition("got", expected, low, high, observed)}, f"expected {number(expected)}, got {{got}}"'
