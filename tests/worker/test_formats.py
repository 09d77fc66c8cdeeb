import ml_dtypes
import numpy as np
import pytest
from gfloat import round_ndarray

from dtypematrix.names.dtypes import DTYPES
from dtypematrix.names.op_lists import CORE_OPS, FULL_SUITE_RECORDS
from dtypematrix_worker.ops import BEYOND_CORE, CORE, RECORDS, jax_products
from dtypematrix_worker.records.inputs import factors, summable
from dtypematrix_worker.records.number_formats import FORMATS
from dtypematrix_worker.runner.frameworks.adapter import in_full
from dtypematrix_worker.sources.trials import planned_trials

NARROW = [each for each in FORMATS.values() if each.bits <= 16 and hasattr(ml_dtypes, each.name)]
FLOATS = [each for each in FORMATS.values() if each.kind == "float"]


def test_the_worker_has_every_name_that_the_server_knows():
    assert (list(FORMATS), CORE.keys()) == (list(DTYPES), CORE_OPS.keys())
    assert {name for name, op in BEYOND_CORE.items() if not op.is_in_catalogue} == FULL_SUITE_RECORDS.keys()
    assert {name for name in ml_dtypes.__all__ if name.startswith("float")} <= FORMATS.keys()


@pytest.mark.parametrize("fmt", NARROW, ids=str)
def test_every_bit_pattern_agrees_with_ml_dtypes(fmt):
    codes = np.arange(2**fmt.bits, dtype="u2" if fmt.bits == 16 else "u1")
    with np.errstate(invalid="ignore"):
        theirs = codes.view(getattr(ml_dtypes, fmt.name)).astype(np.float64)
    ours = fmt.decode(codes.tobytes())
    np.testing.assert_array_equal(ours, theirs)
    numbers = ~np.isnan(theirs)
    assert fmt.encode(ours[numbers]) == codes[numbers].tobytes()


@pytest.mark.parametrize("fmt", [each for each in NARROW if each.kind == "float" and each.precision > 1], ids=str)
def test_rounding_agrees_with_ml_dtypes_at_and_around_every_tie(fmt):
    ties = (fmt.finite_values[1:] + fmt.finite_values[:-1]) / 2
    values = np.concatenate([ties, ties * (1 + 2**-40), ties * (1 - 2**-40)])
    np.testing.assert_array_equal(fmt.round(values), values.astype(getattr(ml_dtypes, fmt.name)).astype(np.float64))


@pytest.mark.parametrize("fmt", [each for each in NARROW if each.kind == "float" and each.has_zero], ids=str)
def test_rounding_agrees_with_gfloat_over_the_whole_range(fmt):
    magnitudes = np.geomspace(fmt.smallest / 8, fmt.max, 5000)
    values = np.concatenate([magnitudes, -magnitudes])
    assert fmt.round(values).tobytes() == round_ndarray(fmt.info, values).tobytes()
    assert fmt.round([2 * fmt.max, -1e308, np.inf]).tolist() == [np.inf, -np.inf, np.inf]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        # Table 1 of "FP8 Formats for Deep Learning" (arXiv 2209.05433)
        ("float8_e4m3fn", {0x00: 0, 0x7E: 448, 0x08: 2**-6, 0x07: 0.875 * 2**-6, 0x01: 2**-9}),
        ("float8_e5m2", {0x00: 0, 0x7B: 57344, 0x04: 2**-14, 0x03: 0.75 * 2**-14, 0x01: 2**-16}),
    ],
)
def test_the_published_float8_encodings(name, values):
    assert FORMATS[name].decode(bytes(values)).tolist() == list(values.values())
    assert FORMATS[name].decode(bytes(code | 0x80 for code in values)).tolist() == [-v for v in values.values()]


@pytest.mark.parametrize("fmt", FORMATS.values(), ids=str)
def test_every_case_has_its_own_name_and_inputs_that_its_format_holds(fmt):
    for op in RECORDS.values():
        for framework in op.calls:
            trials = planned_trials(op, fmt.name, framework, "forward")
            names = [each.case.name for each in trials]
            assert len(set(names)) == len(names), op.name
            may_have_none = not op.probes(framework) or (op in jax_products.OPS and fmt.kind != "float")
            assert (may_have_none and not trials) or not all(each.case.edge for each in trials), op.name
            for tensor in {tensor for each in trials for tensor in each.case.tensors.values()}:
                decoded = tensor.format.decode(in_full(tensor.wire).data)
                np.testing.assert_array_equal(decoded, tensor._as_stored(tensor.in_full()).ravel(), err_msg=op.name)


@pytest.mark.parametrize("fmt", [each for each in FLOATS if each.has_zero], ids=str)
def test_partial_sums_of_ordinary_inputs_are_exact_in_any_order(fmt):
    lines, other, _ = factors(fmt, (1, 35), (35,))
    for terms in (summable(fmt, (131,)).values, lines.values[0] * other.values):
        assert np.count_nonzero(terms) >= 3
        for order in (np.sort(terms), np.sort(terms)[::-1], terms):
            np.testing.assert_array_equal(fmt.round(order.cumsum()), order.cumsum())
