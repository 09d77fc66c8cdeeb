"""How errors in ulps are counted, and what real frameworks give."""

import math

import numpy as np
import pytest

from dtypematrix.reports.accuracy import Accuracy
from dtypematrix_worker.records.number_formats import FORMATS
from dtypematrix_worker.runner.judge.accuracy import accuracy_of
from dtypematrix_worker.runner.judge.expected import Output

INF, NAN = math.inf, math.nan
EPS = 2.0**-10


def measured(*rows, dtype="float16", is_free=False):
    """Each row is an input, its exact result and the observed one."""
    inputs, exact, observed = np.array(rows, float).T
    fields = accuracy_of([inputs], Output(observed, FORMATS[dtype].numbers), exact, "a table", is_free)
    return fields and Accuracy(**fields)


@pytest.mark.parametrize(
    ("exact", "observed", "ulps"),
    [
        (1, 1, 0),
        (1 + EPS / 2, 1, 0.5),
        (1 + EPS * 0.50001, 1, 0.501),
        (-3, -3 - 6 * EPS, 3),
        (1 - EPS / 4, 1 + EPS, 2.5),
        (65519, 65504, 0.469),
    ],
)
def test_an_ulp_is_the_gap_at_the_exact_result_and_the_figure_is_rounded_up(exact, observed, ulps):
    assert measured((3, exact, observed)).ulps == ulps


def test_subnormals_and_zeros_have_a_figure_of_their_own():
    flushed_input, flushed_result, not_zero = (2**-20, 1, 1 + 4 * EPS), (4, 2**-15, 0), (8, 0, 2**-22)
    found = measured((2, 1, 1 + EPS), (-4, 0, 0), flushed_input, flushed_result, not_zero, (2**-24, -16, -INF))
    assert (found.ulps, found.input, found.inputs, found.non_finite) == (1, ["2.0"], 2, 0)
    assert (found.subnormal.ulps, found.subnormal.input, found.subnormal.non_finite) == (512, ["4.0"], 1)
    assert list(found.profile.bands()) == [(-1, 2, 3, 0), (1, 1, 2, 1)]


def test_wrong_infinities_and_nans_are_counted_and_right_ones_are_no_error():
    right = [(1, 1, 1), (2, NAN, NAN), (3, 1e9, INF), (4, -INF, -INF)]
    wrong = [(5, 1, NAN), (6, 1, INF), (7, NAN, 1), (8, 1e9, 65504), (9, INF, -INF)]
    found = measured(*right, *wrong)
    assert (found.ulps, found.non_finite, found.non_finite_input) == (0, 5, ["5.0"])
    assert measured(*wrong) is None


def test_results_that_the_op_or_the_dtype_does_not_define_are_left_out():
    assert measured((1, 1, 1), (2, 1, 9), is_free=np.array([False, True])).ulps == 0
    found = measured((1, 1, 1), (2, 1e9, 448), (3, 1e9, NAN), dtype="float8_e4m3fn")
    assert (found.inputs, found.non_finite) == (1, 0)


def test_torchs_figures_are_those_that_others_have_found(measure):
    """ulpwise's survey has logit's error, and the input of erfcx's is near its -8.44."""
    cells = measure("torch", "2.13.0", "logit,special.erfcx,special.bessel_j1", "float16,float32,float64,int8")
    logit = cells["logit", "float16"].accuracy
    assert (logit.ulps, logit.input, logit.is_exhaustive) == (512, ["0.499755859375"], True)
    wide = cells["logit", "float64"].accuracy
    assert wide.inputs > 30_000
    assert not wide.is_exhaustive
    assert "long double" in wide.reference
    erfcx = cells["special.erfcx", "float32"].accuracy
    assert 30 < erfcx.ulps < 70
    assert -9.4 < float(erfcx.input[0]) < -8
    # Further out, SciPy's own phase is lost.
    assert abs(float(cells["special.bessel_j1", "float32"].accuracy.input[0])) < 1e9
    assert cells["special.erfcx", "float64"].accuracy is None
    assert cells["logit", "int8"].accuracy is None


def test_jax_has_the_figures_that_it_publishes_and_its_flushing_is_kept_apart(measure):
    cells = measure("jax", "0.10.2", "exp2,sqrt", "bfloat16,float8_e4m3fn")
    assert cells["exp2", "bfloat16"].ulps == 101
    root = cells["sqrt", "bfloat16"].accuracy
    assert root.ulps <= 0.5
    assert root.subnormal.ulps > 100
    assert cells["sqrt", "float8_e4m3fn"].ulps <= 0.5


def test_paddle_has_figures_and_a_gradient_has_none(cell):
    assert cell("paddle", "3.3.1", "mul", "float64").ulps == 0.5
    assert cell("paddle", "3.3.1", "mul", "float32", "backward").accuracy is None
