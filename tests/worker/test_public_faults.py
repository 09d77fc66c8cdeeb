"""Faults from torch's issue tracker, each flagged by a kind of call or check that every op gets."""

import pytest

pytestmark = pytest.mark.usefixtures("warm_hosts")


def caveat(result, name):
    return next(each for each in result.caveats if each.name == name)


@pytest.fixture
def in_float16(measure):
    return measure("torch", "2.8.0", "logit,conv_transpose2d,multinomial", "float16", full=True)


def test_199867_logit_is_half_of_what_it_should_be_near_its_zero(in_float16):
    found = caveat(in_float16["logit", "float16"], "every input")
    assert (found.input, found.expected, found.observed) == (
        "0.499755859375 (float16)",
        "-0.0009765625",
        "-0.00048828125",
    )


def test_153700_a_transposed_convolution_that_overflows_gives_nan(in_float16):
    found = caveat(in_float16["conv_transpose2d", "float16"], "large values")
    assert (found.observed, found.severity) == ("nan", "serious")


def test_192812_multinomial_draws_a_category_that_is_impossible(in_float16):
    assert caveat(in_float16["multinomial", "float16"], "impossible draws, of one category").severity == "serious"


def test_189518_a_compiled_cumsum_of_constants_ignores_its_dtype(measure):
    found = caveat(measure("torch", "2.13.0", "cumsum", "bool", "compile")["cumsum", "bool"], "constants in the graph")
    assert (found.expected, found.observed) == ("bfloat16", "int64")


@pytest.mark.parametrize(("version", "is_refused"), [("2.4.1", True), ("2.8.0", False)])
def test_132613_an_encoder_layer_in_eval_mode_under_autocast(measure, version, is_refused):
    (result,) = measure("torch", version, "transformer_encoder_layer", "bfloat16", "autocast", True).values()
    refused = {each.name for each in result.cases if each.status == "unsupported"}
    assert ("first in the dtype: 3-D, tensors, training=False" in refused) == is_refused
    assert "first in the dtype: 3-D, tensors, training=True" not in refused


def test_a_dtype_that_autocast_does_not_take_is_refused_and_not_run_in_float32(measure):
    results = measure("torch", "2.1.2", "linear,softmax", "", "autocast")
    assert {cell: each.status for cell, each in results.items()} == {
        ("linear", "float16"): "unsupported",
        ("softmax", "float16"): "unsupported",
        ("linear", "bfloat16"): "supported",
        ("softmax", "bfloat16"): "supported",
    }
    assert "real sizes" in {each.name for each in results["softmax", "bfloat16"].cases}
    assert results["linear", "bfloat16"].traits["result of float32 operands"] == "bfloat16"
