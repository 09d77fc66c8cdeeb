"""A record's elementwise results in a higher precision than the cell's, from which errors in ulps are measured."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dtypematrix_worker.records.number_formats import Array
from dtypematrix_worker.records.trial import Trial
from dtypematrix_worker.runner.judge.accuracy import Fields, accuracy_of
from dtypematrix_worker.runner.judge.expected import Output
from dtypematrix_worker.runner.variations.edges import SWEEP_KINDS

# On Windows and on Apple's processors, a long double is only a float64.
_HAS_LONG_DOUBLE = np.finfo(np.longdouble).eps < np.finfo(np.float64).eps
_PI = "3.14159265358979323846264338327950288"
_SELU_SCALE = "1.0507009873554804934193349852946"
_SELU_ALPHA = "1.6732632423543772848170429916717"


def _gelu(x: Array) -> Any:
    """Python's erfc has no long double, and the cast then raises as SciPy's functions do."""
    scaled = (-x / np.sqrt(2)).astype(np.float64, casting="safe")
    return x / 2 * np.fromiter(map(math.erfc, scaled.tolist()), np.float64)


def _sinc(x: Array) -> Any:
    """Whole turns are taken out before the product with pi is rounded."""
    pi = x.dtype.type(_PI)
    whole = np.rint(x)
    sign = 1 - 2 * (np.abs(whole) - 2 * np.floor(np.abs(whole) / 2))
    return np.where(x == 0, 1, sign * np.sin(pi * (x - whole)) / pi / x)


def _tanhshrink(x: Array) -> Any:
    """Near zero, x cosh(x) - sinh(x) is a series whose terms do not cancel."""
    series = np.zeros_like(x)
    for n in range(10, 0, -1):
        series = series * x * x + x.dtype.type(2 * n) / math.factorial(2 * n + 1)
    return np.where(np.abs(x) < 1, x * x * x * series / np.cosh(x), x - np.tanh(x))


def _selu(x: Array) -> Any:
    return x.dtype.type(_SELU_SCALE) * np.where(x > 0, x, x.dtype.type(_SELU_ALPHA) * np.expm1(x))


# These ops' own references cancel, or have a constant in float64. That is enough for a verdict, but not for a figure.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "deg2rad": lambda x: x * (x.dtype.type(_PI) / 180),
    "gelu": _gelu,
    "hardsigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
    "rad2deg": lambda x: x * (180 / x.dtype.type(_PI)),
    "selu": _selu,
    "sinc": _sinc,
    "tanhshrink": _tanhshrink,
}


@np.errstate(all="ignore")
def precise_results(trial: Trial) -> Array | None:
    """None if the reference cannot compute in a precision that is high enough."""
    wide = np.longdouble if trial.format.bits == 64 else np.float64
    if wide is np.longdouble and not _HAS_LONG_DOUBLE:
        return None
    case = trial.case
    reference = case.reference or _FORMULAS.get(trial.op.name, trial.op.reference)
    try:
        results = reference(**{**case.args, **{name: each.values.astype(wide) for name, each in case.tensors.items()}})
    except Exception:
        return None  # SciPy has no long double, and a user's reference may need numbers that carry a bound.
    if callable(results):
        return np.ma.asarray(results(trial.format), wide)  # Such a result is a value of the format itself.
    return np.ma.asarray(results) if np.result_type(results) == wide else None


def accuracy_in(trial: Trial, decoded: Iterable[Output]) -> Fields | None:
    """For the call on every input, or on many, whose operands and result are all in the cell's float dtype."""
    fmt = trial.format
    tensors = trial.case.tensors.values()
    if trial.case.name not in SWEEP_KINDS or trial.checks_gradients or fmt.kind != "float" or fmt.packed:
        return None
    outputs = list(decoded)
    if [each.numbers.name for each in outputs] != [fmt.name] or any(each.format is not fmt for each in tensors):
        return None
    exact = precise_results(trial)
    if exact is None:
        return None
    reference = f"NumPy or SciPy in {'long double' if fmt.bits == 64 else 'float64'}"
    return accuracy_of(
        [each.values for each in tensors], outputs[0], np.ma.getdata(exact), reference, np.ma.getmaskarray(exact)
    )
