"""Advice, from the shipped measurements and from made-up ones."""

import re

import pytest

from advice_parts import STALL, speeds_with, sweep_of_the_models
from dtypematrix.advice.advising import with_speeds
from dtypematrix.advice.format import DtypeAdvice
from dtypematrix.advice.precisions import BFLOAT16, BFLOAT16_AUTOCAST, FP8
from dtypematrix.advice.speed import are_rough, speed_of
from dtypematrix.reports.format import CaseResult
from dtypematrix.workload.forms import applies_to
from support import H200, result
from workload_parts import call, tensor, workload_of


@pytest.fixture(scope="module")
def advice_on(shipped):
    return lambda device, version="": DtypeAdvice.model_validate(shipped.get("/advice", device=device, version=version))


def options_of(advice, model="transformer", task="training"):
    return {each.name: each for each in advice.use(model, task).options}


def test_the_recommendation_follows_the_speed(lite):
    lite.store(sweep_of_the_models(result(op="conv2d", dtype="bfloat16", mode="backward", caveats=[STALL])))
    advice = DtypeAdvice.model_validate(lite.get("/advice"))

    def recommended(ratios, model="transformer", task="training"):
        return with_speeds(advice, speeds_with(ratios)).use(model, task).recommendation

    untimed = advice.use("transformer", "training").recommendation
    assert (untimed.option, untimed.unknowns) == ("float32", ["Speed has not been measured here."])
    assert untimed.reason.endswith("emulates it. The same goes for float16 autocast.")
    emulated = recommended({"bfloat16": 6, "float16": 100})
    assert (emulated.option, emulated.unknowns) == ("float32", [])
    assert "bfloat16 autocast is 6.0 times slower than float32" in emulated.reason
    assert recommended({"bfloat16": 0.95, "float16": 1}).option == "float32"
    assert recommended({"bfloat16": 0.5, "float16": 0.4}).option == "bfloat16 autocast"
    assert recommended({"bfloat16": 0.5, "float16": 0.4}, task="inference").option == "bfloat16"
    assert recommended({"bfloat16": 2, "float16": 0.4}).headline.endswith("float16 autocast, with a GradScaler.")
    # No speed makes up for a wrong gradient of the convolutions.
    wrong = recommended({"bfloat16": 0.2}, model="cnn")
    assert wrong.option == "float32"
    assert "gives wrong numbers. The gradient of conv2d" in wrong.reason

    unsteady = speeds_with({"bfloat16": 0.5})
    assert not are_rough(unsteady)
    unsteady.timings[0] = unsteady.timings[0].model_copy(update={"is_steady": False})
    assert are_rough(unsteady)
    (doubt,) = with_speeds(advice, unsteady).use("transformer", "training").recommendation.unknowns
    assert "as on a busy machine, so the speeds are rough" in doubt


def test_each_option_has_the_traps_that_it_meets_with_their_remedies(advice_on, shipped):
    options = options_of(advice := advice_on("cpu", "2.13"))
    stall = next(each for each in options["bfloat16"].traps if "layer_norm" in each.title)
    assert stall.remedy.startswith("Use autocast")
    assert stall.title in shipped.http.get(stall.url).text
    assert sum("adamw" in each.title.lower() for each in options["float16"].traps) == 1
    assert options["float32"].traps == options["bfloat16 autocast"].traps == options["float16 autocast"].traps == []
    faults = shipped.get("/faults", device=advice.device, version=advice.version, limit=1000)["items"]
    traps = {trap.fault for use in advice.uses for option in use.options for trap in option.traps}
    assert traps - {None} <= {each["id"] for each in faults}


def test_an_old_version_names_its_blockers_and_the_way_out(advice_on):
    options = options_of(advice_on("cpu", "2.1"), task="inference")
    layer_norm = next(each for each in options["float16"].blockers if each.op == "layer_norm")
    assert re.search(r"with torch 2\.[34]\.", layer_norm.remedy)
    assert options["float16 autocast"].blockers[0].reason == "Autocast on cpu takes only bfloat16 in this version."
    assert (options["bfloat16"].standing, options["fp8"].standing) == ("runs", "blocked")


def test_a_dry_run_says_what_it_cannot_know(advice_on):
    advice = advice_on("t4")
    recommendation = advice.use("transformer", "training").recommendation
    assert recommendation.option == "float16 autocast"  # A T4 only emulates bfloat16.
    assert recommendation.unknowns[0] == "Speed has not been measured here."
    assert recommendation.unknowns[1].startswith("No real card has checked the values")
    assert (options_of(advice)["float32"].standing, options_of(advice)["fp8"].standing) == ("accepted", "blocked")


def test_a_dry_run_accepts_the_mixed_float8_product_of_training(advice_on):
    """CUDA refuses e5m2 by e5m2, which training never asks for."""
    assert [options_of(advice_on(each))["fp8"].standing for each in ("h800", "h100")] == ["accepted", "runs"]


def test_a_version_that_was_not_measured_gets_the_nearests_advice_and_none_of_its_own(advice_on):
    recommendation = advice_on("rtx4090", "2.8").use("transformer", "training").recommendation
    assert (recommendation.option, recommendation.headline[:15]) == (None, "It is not known")
    assert recommendation.reason.endswith("the nearest version that has been, the answer is bfloat16 autocast.")


def test_a_measured_gpu_is_no_dry_run(advice_on):
    advice = advice_on("h200")
    assert not advice.is_a_dry_run
    assert {advice.use(each.model, "training").recommendation.option for each in advice.uses} == {"bfloat16 autocast"}
    assert options_of(advice, "cnn")["bfloat16 autocast"].traps == []
    slow = with_speeds(advice, speeds_with({"bfloat16": 3, "float16": 3}, on=H200))
    assert slow.use("cnn", "training").recommendation.option == "float32"


def test_speed_alone_recommends_nothing_whose_values_are_unknown(lite):
    advice = with_speeds(
        DtypeAdvice.model_validate(lite.get("/advice", device="mi355x")), speeds_with({"bfloat16": 0.1})
    )
    recommendation = advice.use("transformer", "training").recommendation
    assert recommendation.option is None
    assert "10 times faster than float32, but has not been checked here" in recommendation.reason
    assert recommendation.unknowns[0].startswith("In float32, nothing is known of ")


def test_a_models_speed_needs_each_of_its_ops_and_keeps_a_lower_bound():
    speeds = speeds_with({"bfloat16": 1, "float8_e4m3fn": 0.1})
    assert speed_of(speeds, "transformer", "training", FP8).ratio == pytest.approx((3 * 0.1 + 6) / 9)
    assert speed_of(speeds, "cnn", "training", FP8) is None
    speeds.timings[0] = speeds.timings[0].model_copy(update={"seconds": 10, "was_stopped": True})
    stopped = speed_of(speeds, "transformer", "training", BFLOAT16)
    assert (stopped.in_words, stopped.slower_ops) == ("over 4.0 times slower than", ["linear"])
    emulated = speed_of(speeds_with({"bfloat16": 2}), "transformer", "training", BFLOAT16_AUTOCAST)
    assert emulated.slower_ops == ["linear", "attention"]
    del speeds.timings[0]
    assert speed_of(speeds, "transformer", "training", BFLOAT16) is None


def attention(length):
    return call("nn.functional.scaled_dot_product_attention", *[tensor("bfloat16", 4, 12, length, 64)] * 3)


def pool(size):
    return call("nn.functional.adaptive_avg_pool2d", tensor("bfloat16", 16, 32, 56, 56), size)


def loss(labels):
    return call("nn.functional.cross_entropy", tensor("bfloat16", labels, 1000), tensor("int64", labels))


def indexing(index):
    return call("Tensor.__getitem__", tensor("bfloat16", 512, 128), index)


@pytest.mark.parametrize(
    ("caveat", "meeting_it", "missing_it"),
    [
        ({"input": "(bfloat16, shape 1x2x65555x2)", "observed": "4800.0"}, attention(8192), attention(512)),
        ({"input": "(bfloat16, shape 1x2x4100x2)"}, attention(512), attention(64)),
        ({"input": "[1.0] (bfloat16, shape 1x1x2x2), (4100, 2)"}, pool(600), pool(1)),
        ({"input": "(bfloat16, shape 70000x2), [1, 0] (int64, shape 70000)"}, loss(2048), loss(16)),
        ({"input": "(bfloat16, shape 3x1), [2] (int64, shape 4096)"}, indexing(tensor("int64", 900)), indexing(None)),
    ],
)
def test_a_call_meets_a_long_sums_fault_only_if_that_sum_of_its_own_is_long(caveat, meeting_it, missing_it):
    calls = workload_of(meeting_it, missing_it).calls
    assert [applies_to(CaseResult(**STALL | caveat), each, "bfloat16", None) for each in calls] == [True, False]
