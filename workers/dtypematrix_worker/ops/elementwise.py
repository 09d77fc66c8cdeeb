"""Elementwise arithmetic."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.ops.calls import named
from dtypematrix_worker.records.elementwise_cases import BROADCAST_ROW, MATRIX, PYTHON_SCALAR, binary, edge_cases, unary
from dtypematrix_worker.records.inputs import LENGTH, Domain, moderate, repeated, scalar, tensor
from dtypematrix_worker.records.modes import NOT_AUTOCAST, NOT_BACKWARD
from dtypematrix_worker.records.number_formats import BOOL, Array, Format
from dtypematrix_worker.records.op import Case, Op, Tensor, exempt, floating_dtype, same_dtype
from dtypematrix_worker.references.bounds import Bounded, masked, plain
from dtypematrix_worker.runner.variations import edges

Cases = Callable[[Format], Iterator[Case]]

_DIVISOR = Domain(nonzero=True)
_POSITIVE = Domain(signed=False, nonzero=True)


def _inexact_if_complex(cases: Cases) -> Cases:
    """On complex numbers the op takes several steps, each of which may round."""

    def loosened(fmt: Format) -> Iterator[Case]:
        for case in cases(fmt):
            yield replace(case, accuracy="stepwise") if fmt.kind == "complex" else case

    return loosened


def _rounded_correctly_at_the_edge(cases: Cases) -> Cases:
    """A fast division or root may be an ulp or two out. That is worth a caveat, but not the status."""

    def with_exact_case(fmt: Format) -> Iterator[Case]:
        for case in _inexact_if_complex(cases)(fmt):
            yield case
            if fmt.kind == "float" and case.name in edges.SWEEP_KINDS:
                yield replace(case, name="correct rounding", accuracy="exact", modes=NOT_BACKWARD)
            if fmt.kind == "float" and case.name == BROADCAST_ROW:
                name = "correct rounding, broadcast"
                yield replace(case, name=name, edge=True, accuracy="exact", modes=NOT_BACKWARD)

    return with_exact_case


def _nonzero_divisor(x: Array, y: Array) -> Array:
    return np.asarray(y != 0)


def _without_minus_one(x: Array, y: Any) -> Any:
    """The lowest integer divided by -1 would trap here too, and the remainder is 0 for 1 and -1 alike."""
    return np.where(y == -1, 1, y) if x.dtype.kind == "i" else y


def _remainder(ufunc: np.ufunc) -> Callable[..., Any]:
    def reference(x: Array, y: Any) -> Any:
        if x.dtype.kind == "c":
            return np.ma.masked_where(True, x + y)
        return ufunc(x, _without_minus_one(x, y))

    return reference


def _integer_quotient(fmt: Format, truncates: bool) -> Callable[..., Any]:
    def quotient(x: Array, y: Array) -> Any:
        divisor = _without_minus_one(x, y)
        exact = x // divisor
        if truncates:
            is_a_negative_fraction = (np.fmod(x, divisor) != 0) & ((x < 0) != (y < 0))
            exact = exact + is_a_negative_fraction.astype(x.dtype)
        is_by_minus_one = divisor != y
        overflows = is_by_minus_one & (x == fmt.min)
        return np.ma.masked_where(overflows, np.where(is_by_minus_one, -x, exact))

    return quotient


_DIV = named("x, y", "div", jax="divide", paddle="divide")
# Each with whether it rounds towards zero, and its calls.
_INTEGER_DIVISIONS = {
    "truncating": (True, {"torch": "torch.div(x, y, rounding_mode='trunc')", "jax": "jax.lax.div(x, y)"}),
    "flooring": (False, {"torch": "torch.div(x, y, rounding_mode='floor')", "jax": "x // y"}),
}


def _quotient_dtype(fmt: Format, framework: str) -> tuple[str, ...]:
    """Paddle keeps booleans, whose quotient has no fraction to lose."""
    return (*floating_dtype(fmt, framework), *(["bool"] if (framework, fmt.kind) == ("paddle", "bool") else []))


def _div_cases(fmt: Format) -> Iterator[Case]:
    forms = binary(y=_DIVISOR, scalar={**_DIV, "paddle": "x / y"}, signed_zeros=True, promotes=True)
    for case in forms(fmt):
        # Kernels multiply by a scalar's reciprocal, which is exact only for a power of two.
        is_scalar = case.name == PYTHON_SCALAR and not fmt.is_integral
        yield replace(case, args={**case.args, "y": 2.0}) if is_scalar else case
    if fmt.kind == "int":
        for name, (truncates, calls) in _INTEGER_DIVISIONS.items():
            reference = _integer_quotient(fmt, truncates)
            for case in edge_cases(fmt, "xy", _nonzero_divisor):
                if case.rowwise:
                    case = replace(case, name=f"{name}, {case.name}", modes=NOT_BACKWARD)
                    yield replace(case, calls=calls, reference=reference, result=same_dtype)


def _pow_cases(fmt: Format) -> Iterator[Case]:
    def fits(x: Array, y: Array) -> Array:
        with np.errstate(all="ignore"):
            size = np.abs(x.astype(float)) ** y.astype(float)
        return np.asarray((y >= 0) & (size <= fmt.max / 2))

    small = Domain(largest_integer=3, signed=not fmt.is_integral)
    base = Domain(largest_integer=3, signed=fmt.is_integral)
    # The only boolean scalars, 0 and 1, are both shortcuts that reach no kernel.
    with_scalar = None if fmt.kind == "bool" else named("x, y", "pow")
    yield from binary(base, small, scalar=with_scalar, defined=fits)(fmt)
    shortcut = {"x": moderate(fmt, (LENGTH,), base), "y": 1}
    yield Case("exponent 1", shortcut, edge=True, rowwise=True, modes=NOT_BACKWARD, result=_promoted_by_an_int)


def _promoted_by_an_int(fmt: Format, framework: str) -> tuple[str, ...]:
    return (*same_dtype(fmt, framework), "int64") if fmt.kind == "bool" else (fmt.name,)


def _remainder_gradient(whole: Callable[[Array], Array]) -> Callable[..., dict[str, Any]]:
    def gradient(grad: Bounded, x: Bounded, y: Bounded) -> dict[str, Any]:
        quotient = x / y
        # Where the quotient might round to a whole number, either side of the jump is right.
        clear = np.abs(quotient.value - np.rint(quotient.value)) > quotient.error
        return {"x": masked(grad, clear, np.nan), "y": masked(-grad * whole(quotient.value), clear, np.nan)}

    return gradient


def _choice(name: str, ufunc: np.ufunc) -> Op:
    def gradient(grad: Bounded, x: Bounded, y: Bounded) -> dict[str, Any]:
        grad = masked(grad, x.value != y.value, np.nan)
        chosen = ufunc(x.value, y.value)
        return {"x": masked(grad, x.value == chosen), "y": masked(grad, y.value == chosen)}

    return Op(
        name,
        calls=named("x, y", name),
        cases=binary(promotes=True),
        reference=lambda x, y: ufunc(x, y),
        gradient=gradient,
    )


def _next_after(x: Array, y: Array) -> Callable[[Format], Array]:
    def in_format(fmt: Format) -> Array:
        if fmt.bits > 16:
            return np.asarray(np.nextafter(x.astype(fmt.name), y.astype(fmt.name)), np.float64)
        ladder = np.concatenate([[-np.inf], fmt.finite_values, [np.inf]])
        rung = np.searchsorted(ladder, x) + np.where(y > x, 1, -1)
        neighbour = ladder[np.clip(rung, 0, len(ladder) - 1)]
        neighbour = np.where(neighbour == 0, np.copysign(0.0, x), neighbour)
        neighbour = np.where(x == y, y, neighbour)
        return np.where(np.isnan(x) | np.isnan(y), np.nan, neighbour)

    return in_format


def _nextafter_cases(fmt: Format) -> Iterator[Case]:
    yield Case("1 towards 2", {"x": tensor(fmt, [1]), "y": tensor(fmt, [2])})
    yield from binary()(fmt)


def _sqrt_cases(fmt: Format) -> Iterator[Case]:
    yield from unary(_POSITIVE, signed_zeros=True)(fmt)
    yield Case("perfect squares", {"x": tensor(fmt, repeated(np.array([1, 4, 4, 1, 1]), (LENGTH,)))}, rowwise=True)


def _where_cases(fmt: Format) -> Iterator[Case]:
    # Paddle makes a float32 tensor of a scalar here, so that form would not be in the cell's dtype.
    with_scalar = named("condition, x, y", "where", paddle=None)
    for case in binary(scalar=with_scalar, signed_zeros=True)(fmt):
        shape = np.broadcast_shapes(*(each.values.shape for each in case.tensors.values()))
        # Where each row repeats one input, so does the condition.
        choices = moderate(BOOL, (shape[0], 1) if case.uniform else shape).values
        condition = Tensor(np.broadcast_to(choices, shape), BOOL, constant=True)
        yield replace(case, args={"condition": condition, **case.args})


def _scale_cases(fmt: Format) -> Iterator[Case]:
    x = moderate(fmt, (LENGTH,), Domain(largest_integer=2))
    plain_scale = {"x": x, "scale": 2.0, "bias": 0.0}
    yield Case("scale", plain_scale, rowwise=True, accuracy="exact")
    yield Case("scale and bias", {"x": x, "scale": float(abs(scalar(fmt.part))), "bias": 1.0}, rowwise=True)
    yield Case("transposed", {**plain_scale, "x": moderate(fmt, MATRIX, Domain(largest_integer=2)).transposed()})
    if not fmt.is_integral:
        yield from (replace(case, args={**plain_scale, **case.args}) for case in edge_cases(fmt, "x"))


def _arithmetic(name: str, operator: str, ufunc: np.ufunc, gradient: Any, revision: int = 1) -> Op:
    # JAX and Paddle use NumPy's names.
    calls = named("x, y", name, jax=ufunc.__name__, paddle=ufunc.__name__)
    cases = binary(scalar={**calls, "paddle": f"x {operator} y"}, signed_zeros=True, promotes=True)
    cases = replace(cases, take_masks=("jax", "paddle") if ufunc is np.subtract else ())
    return Op(
        name,
        revision=revision,
        calls=calls,
        cases=_inexact_if_complex(cases) if ufunc is np.multiply else cases,
        reference=lambda x, y: ufunc(x, y),
        gradient=gradient,
    )


_FMOD = named("x, y", "fmod", paddle=None)
_REMAINDER = named("x, y", "remainder")

OPS = [
    _arithmetic("add", "+", np.add, lambda grad, x, y: {"x": grad, "y": grad}),
    _arithmetic("sub", "-", np.subtract, lambda grad, x, y: {"x": grad, "y": -grad}, revision=2),
    _arithmetic("mul", "*", np.multiply, lambda grad, x, y: {"x": grad * y, "y": grad * x}),
    Op(
        "div",
        calls=_DIV,
        cases=_rounded_correctly_at_the_edge(_div_cases),
        reference=lambda x, y: x / y,
        gradient=lambda grad, x, y: {"x": grad / y, "y": -grad * x / (y * y)},
        result=_quotient_dtype,
        accuracy="stepwise",
    ),
    Op(
        "scale",
        calls={"paddle": "paddle.scale(x, scale=scale, bias=bias)"},
        cases=_scale_cases,
        reference=lambda x, scale, bias: x * scale + bias,
        gradient=lambda grad, x, scale, bias: {"x": grad * scale},
        accuracy="stepwise",
        without=exempt(*edges.KINDS, because="It lists them for floats, and scales integers in floating point."),
    ),
    Op(
        "pow",
        calls=named("x, y", "pow"),
        cases=_pow_cases,
        reference=lambda x, y: x**y,
        gradient=lambda grad, x, y: {"x": grad * y * x ** (y - 1), "y": grad * x**y * np.log(x)},
        accuracy="stepwise",
    ),
    Op(
        "fmod",
        calls=_FMOD,
        cases=binary(y=_DIVISOR, scalar=_FMOD, signed_zeros=True, defined=_nonzero_divisor),
        reference=_remainder(np.fmod),
        gradient=_remainder_gradient(np.trunc),
    ),
    Op(
        "remainder",
        calls=_REMAINDER,
        cases=binary(
            y=_DIVISOR, scalar={**_REMAINDER, "paddle": "x % y"}, defined=_nonzero_divisor, take_masks=tuple(_REMAINDER)
        ),
        revision=2,
        reference=_remainder(np.remainder),
        gradient=_remainder_gradient(np.floor),
    ),
    _choice("maximum", np.maximum),
    _choice("minimum", np.minimum),
    Op(
        "nextafter",
        calls=named("x, y", "nextafter"),
        cases=_nextafter_cases,
        reference=_next_after,
        result=floating_dtype,
        modes=NOT_AUTOCAST,  # Its step is that of whichever dtype it is given.
    ),
    Op(
        "abs",
        calls=named("x", "abs"),
        cases=_inexact_if_complex(unary(signed_zeros=True)),
        reference=lambda x: np.abs(x),
        gradient=lambda grad, x: {"x": grad * (np.conjugate(x) / np.abs(x))},
        result=lambda fmt, framework: (fmt.part.name,),
    ),
    Op(
        "exp",
        calls=named("x", "exp"),
        cases=unary(Domain(high=1.5, largest_integer=5)),
        reference=lambda x: np.exp(x),
        gradient=lambda grad, x: {"x": grad * np.exp(x)},
        result=floating_dtype,
        accuracy="stepwise",
    ),
    Op(
        "log",
        calls=named("x", "log"),
        cases=unary(Domain(1.5, 4, signed=False, nonzero=True)),
        reference=lambda x: np.log(x),
        gradient=lambda grad, x: {"x": masked(grad / x, plain(x).real > 0, np.nan)},
        result=floating_dtype,
        accuracy="stepwise",
    ),
    Op(
        "sqrt",
        calls=named("x", "sqrt"),
        cases=_rounded_correctly_at_the_edge(_sqrt_cases),
        reference=lambda x: np.sqrt(x),
        gradient=lambda grad, x: {"x": grad / (2 * np.sqrt(x))},
        result=floating_dtype,
        accuracy="stepwise",
    ),
    Op(
        "where",
        calls=named("condition, x, y", "where"),
        cases=_where_cases,
        reference=lambda condition, x, y: np.where(condition, x, y),
        gradient=lambda grad, condition, x, y: {
            "x": masked(grad, condition),
            "y": masked(grad, 1 - condition),
        },
    ),
]
