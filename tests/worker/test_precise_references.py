"""The references behind the figures in ulps, held to mpmath."""

import mpmath as mp
import numpy as np
import pytest

from dtypematrix_worker.ops import RECORDS
from dtypematrix_worker.records.number_formats import FORMATS
from dtypematrix_worker.references.precise import precise_results
from dtypematrix_worker.runner.variations.edges import SWEEP_KINDS
from dtypematrix_worker.sources.trials import planned_trials

SELU_SCALE = "1.0507009873554804934193349852946"
SELU_ALPHA = "1.6732632423543772848170429916717"


def softplus(x):
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def ndtri(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), -mp.sqrt(-2 * mp.log(p)) if p < 0.1 else 0)


NAMESAKES = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp expm1 log log10 log1p sqrt atan2 hypot"
IN_LONG_DOUBLE = {name: getattr(mp, name) for name in NAMESAKES.split()} | {
    "div": lambda x, y: x / y,
    "pow": lambda x, y: x**y,
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "deg2rad": mp.radians,
    "rad2deg": mp.degrees,
    "sinc": mp.sincpi,
    "sigmoid": mp.sigmoid,
    "logit": lambda x: mp.log(x / (1 - x)),
    "logaddexp": lambda x, y: max(x, y) + softplus(-abs(x - y)),
    "softplus": softplus,
    "logsigmoid": lambda x: -softplus(-x),
    "silu": lambda x: x * mp.sigmoid(x),
    "mish": lambda x: x * mp.tanh(softplus(x)),
    "celu": lambda x: x if x > 0 else 2 * mp.expm1(x / 2),
    "selu": lambda x: mp.mpf(SELU_SCALE) * (x if x > 0 else mp.mpf(SELU_ALPHA) * mp.expm1(x)),
    "hardsigmoid": lambda x: min(max(x + 3, 0), 6) / mp.mpf(6),
    "hardswish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "tanhshrink": lambda x: x**3 / 3 if abs(x) < 1e-15 else x - mp.tanh(x),
}
ONLY_IN_FLOAT64 = {
    "erf": mp.erf,
    "erfc": mp.erfc,
    "erfinv": mp.erfinv,
    "gelu": lambda x: x * mp.ncdf(x),
    "lgamma": lambda x: mp.loggamma(x).real,
    "digamma": mp.digamma,
    "i0": lambda x: mp.besseli(0, x),
    "special.i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
    "special.ndtr": mp.ncdf,
    "special.ndtri": ndtri,
    "special.log_ndtr": lambda x: mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x)),
    "special.xlog1py": lambda x, y: x * mp.log1p(y),
}


def sweep_of(op, dtype):
    return next(
        each for each in planned_trials(RECORDS[op], dtype, "torch", "forward") if each.case.name in SWEEP_KINDS
    )


@pytest.mark.parametrize(
    ("op", "dtype"),
    [*((op, "float64") for op in IN_LONG_DOUBLE), *((op, "float32") for op in IN_LONG_DOUBLE | ONLY_IN_FLOAT64)],
)
@mp.workprec(200)
def test_a_reference_is_within_a_fiftieth_of_an_ulp(op, dtype):
    fmt = FORMATS[dtype]
    trial = sweep_of(op, dtype)
    results = np.ma.filled(precise_results(trial), np.nan)
    normal = np.flatnonzero((np.abs(results) >= fmt.smallest_normal) & (np.abs(results) <= fmt.max))
    assert len(normal) > 500
    for index in normal[:: len(normal) // 60]:
        operands = [mp.mpf(each.values[index]) for each in trial.case.tensors.values()]
        exact = (IN_LONG_DOUBLE | ONLY_IN_FLOAT64)[op](*operands)
        numerator, denominator = results[index].as_integer_ratio()
        assert abs(mp.mpf(numerator) / denominator / exact - 1) < fmt.eps / 100, operands


@pytest.mark.parametrize("op", ONLY_IN_FLOAT64)
def test_float64_has_no_reference_without_a_higher_precision(op):
    assert precise_results(sweep_of(op, "float64")) is None
