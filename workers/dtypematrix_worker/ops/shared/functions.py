"""Elementary and special functions."""

from typing import Any

import numpy as np

from dtypematrix_worker.ops.shared.tables import (
    POSITIVE,
    Function,
    also,
    calls,
    floats,
    form,
    kept_dtype,
    real_dtype,
    real_only,
    rounded,
    scipy,
    special,
    top,
    values,
    with_arguments,
)
from dtypematrix_worker.records.elementwise_cases import binary, unary
from dtypematrix_worker.records.inputs import ANY, LENGTH, Domain
from dtypematrix_worker.records.number_formats import Array
from dtypematrix_worker.records.op import Calls, Op, exempt
from dtypematrix_worker.runner.variations import edges

_MODEST = Domain(high=1.5, largest_integer=3)
_WITHIN_ONE = Domain(0.25, 0.75, largest_integer=1)
_PROBABILITY = Domain(0.25, 0.75, signed=False, largest_integer=1)
_ABOVE_ONE = Domain(1.5, 4, signed=False, nonzero=True)
# Clear of the zeros of lgamma and digamma.
_ABOVE_TWO = Domain(3, 4, signed=False, nonzero=True, largest_integer=5)


def _of_one(name: str, by_framework: Calls, function: Function, domain: Domain = ANY, **options: Any) -> Op:
    return rounded(name, by_framework, unary(domain), lambda x: function(floats(x)), is_elementwise=True, **options)


def _of_two(name: str, by_framework: Calls, function: Function, x: Domain = ANY, y: Domain = ANY) -> Op:
    reference = real_only(lambda x, y: function(floats(x), floats(y)))
    return rounded(name, by_framework, binary(x, y), reference, is_elementwise=True, has_steps=True)


def _special(name: str, by_framework: Calls, function: Function, domain: Domain = _MODEST) -> Op:
    reference = real_only(lambda x: function(floats(x)))
    return rounded(name, by_framework, unary(domain), reference, is_elementwise=True, has_steps=True)


def _without_poles(function: Function) -> Function:
    """At zero and the negative integers, libraries give either infinity or NaN."""
    return lambda x: np.ma.masked_where((x <= 0) & (x == np.floor(x)), function(x))


def _incomplete_gamma(name: str, function: str) -> Op:
    """Paddle does not broadcast these."""
    cases = form("vectors", x=values(LENGTH, domain=POSITIVE), y=values(LENGTH, domain=POSITIVE, seed=1))
    reference = real_only(lambda x, y: scipy(f"special.{function}")(floats(x), floats(y)))
    by_framework = special("x, y", function)
    return rounded(
        name,
        by_framework,
        cases,
        reference,
        is_elementwise=True,
        has_steps=True,
        without=exempt(*edges.KINDS, because="At the ends of the range its series need not end."),
    )


def _log1p(x: Array) -> Any:
    """For a complex number NumPy adds 1 first, which loses a small real part."""
    if not np.iscomplexobj(x):
        return np.log1p(x)
    return np.where(np.abs(x) < 0.5, scipy("special.log1p")(x), np.log1p(x))


def _lgamma(x: Array) -> Any:
    """SciPy's overflows on a subnormal."""
    return np.where(np.abs(x) < 1e-300, -np.log(np.abs(x)), scipy("special.gammaln")(x))


def _sigmoid(x: Array) -> Any:
    return np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


def _sinc(x: Array) -> Any:
    # Far out, the product with pi overflows, though the result is near zero.
    is_a_zero = (x == np.round(x.real)) & (x != 0)
    return np.ma.masked_where(np.abs(x) > 1e300, np.where(is_a_zero, 0, np.sinc(x)))


def _scaled_bessel(order: int) -> Function:
    """SciPy's unscaled functions overflow early, and give NaN at infinity."""
    scaled = scipy(f"special.i{order}e")
    return lambda x: np.ma.masked_where(np.isinf(x), scaled(x) * np.exp(np.abs(x) / 2) * np.exp(np.abs(x) / 2))


OPS = [
    _of_one("sin", top("x", "sin"), np.sin),
    _of_one("cos", top("x", "cos"), np.cos, _WITHIN_ONE),
    _of_one("tan", top("x", "tan"), np.tan, _WITHIN_ONE),
    _of_one("asin", top("x", "asin", jax="arcsin"), np.arcsin, _WITHIN_ONE),
    _of_one("acos", top("x", "acos", jax="arccos"), np.arccos, _WITHIN_ONE),
    _of_one("atan", top("x", "atan", jax="arctan"), np.arctan),
    _of_one("sinh", top("x", "sinh"), np.sinh, _MODEST),
    _of_one("cosh", top("x", "cosh"), np.cosh, _MODEST),
    _of_one("tanh", top("x", "tanh"), np.tanh, _MODEST),
    _of_one("asinh", top("x", "asinh", jax="arcsinh"), np.arcsinh),
    _of_one("acosh", top("x", "acosh", jax="arccosh"), np.arccosh, _ABOVE_ONE),
    _of_one("atanh", top("x", "atanh", jax="arctanh"), np.arctanh, _WITHIN_ONE),
    _of_one("exp2", top("x", "exp2", paddle=None), np.exp2, _MODEST, has_steps=True),
    _of_one("expm1", top("x", "expm1"), np.expm1, _MODEST),
    _of_one("log2", top("x", "log2"), np.log2, _ABOVE_ONE, has_steps=True),
    _of_one("log10", top("x", "log10"), np.log10, _ABOVE_TWO, has_steps=True),
    _of_one("log1p", top("x", "log1p"), _log1p, POSITIVE),
    _of_one("rsqrt", top("x", "rsqrt", jax="jax.lax.rsqrt"), lambda x: 1 / np.sqrt(x), POSITIVE),
    _of_one("reciprocal", top("x", "reciprocal"), np.reciprocal, Domain(nonzero=True)),
    rounded("square", top("x", "square"), unary(), lambda x: x * x, kept_dtype, is_elementwise=True),
    _of_one("sigmoid", top("x", "sigmoid", jax="jax.nn.sigmoid", paddle="F.sigmoid"), _sigmoid, has_steps=True),
    _of_one("deg2rad", top("x", "deg2rad"), lambda x: x * (np.pi / 180), has_steps=True, result=real_dtype),
    _of_one("rad2deg", top("x", "rad2deg"), lambda x: x * (180 / np.pi), _WITHIN_ONE, has_steps=True, revision=2),
    _of_one("sinc", top("x", "sinc"), _sinc, _WITHIN_ONE, has_steps=True),
    # JAX gives its default float for a 0-dim input.
    _of_one(
        "angle",
        top("x", "angle"),
        lambda x: np.ma.masked_where(x == 0, np.angle(x)),
        result=also(real_dtype, "float64"),
    ),
    _special("erf", special("x", "erf"), scipy("special.erf")),
    _special("erfc", special("x", "erfc", paddle=None), scipy("special.erfc"), _WITHIN_ONE),
    _special("erfinv", special("x", "erfinv"), scipy("special.erfinv"), _WITHIN_ONE),
    _special("lgamma", special("x", "gammaln", paddle="lgamma"), _without_poles(_lgamma), _ABOVE_TWO),
    _special("digamma", special("x", "digamma"), _without_poles(scipy("special.digamma")), _ABOVE_TWO),
    _special("logit", special("x", "logit"), scipy("special.logit"), _PROBABILITY),
    _special("i0", special("x", "i0"), _scaled_bessel(0)),
    _special("special.i0e", special("x", "i0e"), scipy("special.i0e")),
    _special("special.i1", special("x", "i1"), _scaled_bessel(1)),
    _special("special.i1e", special("x", "i1e"), scipy("special.i1e")),
    _special("special.ndtr", special("x", "ndtr", paddle=None), scipy("special.ndtr")),
    _special("special.ndtri", special("x", "ndtri", paddle=None), scipy("special.ndtri"), _PROBABILITY),
    _special("special.log_ndtr", special("x", "log_ndtr", paddle=None), scipy("special.log_ndtr")),
    _special("special.entr", special("x", "entr", paddle=None), scipy("special.entr"), _ABOVE_ONE),
    _of_two("atan2", top("x, y", "atan2", jax="arctan2"), np.arctan2),
    _of_two("hypot", top("x, y", "hypot"), np.hypot),
    _of_two("logaddexp", top("x, y", "logaddexp"), np.logaddexp),
    _of_two("logaddexp2", top("x, y", "logaddexp2", paddle=None), np.logaddexp2),
    _of_two("xlogy", special("x, y", "xlogy", paddle=None), scipy("special.xlogy"), y=_ABOVE_ONE),
    _of_two("special.xlog1py", special("x, y", "xlog1py", paddle=None), scipy("special.xlog1py"), y=POSITIVE),
    _incomplete_gamma("igamma", "gammainc"),
    _incomplete_gamma("igammac", "gammaincc"),
    rounded(
        "lerp",
        calls(torch="torch.lerp(x, y, weight)", paddle="paddle.lerp(x, y, weight)"),
        with_arguments(binary(), weight=0.25),
        lambda x, y, weight: np.ma.masked_invalid((1 - weight) * x + weight * y),
        is_elementwise=True,
        has_steps=True,
    ),
]
