"""Quantisation, attention backends, training steps, collectives and exports, in real frameworks."""

import subprocess
import sys
from dataclasses import replace

import pytest

from dtypematrix_worker import ops
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.execution.discovery import Place, find_targets
from dtypematrix_worker.execution.targets import Target, opened
from dtypematrix_worker.ops import RECORDS
from probing import probed_on, script_of_a_right_case, source_of
from support import python_for

FAMILIES = (ops.quantised_products, ops.quantising, ops.attention, ops.foreach, ops.training_step, ops.collectives)
FAMILIES += (ops.exporting, ops.jax_products)
NEED_A_GPU = {"weight_int4pack_mm", "convert_weight_to_int4pack", "to_sparse_semi_structured", "scaled_dot_general"}
NEED_A_GPU |= {
    "scaled_dot_product_attention.efficient",
    "scaled_dot_product_attention.cudnn",
    "scaled_dot_general.nvfp4",
}
# Tracing takes seconds, and one algorithm stands for all.
LEFT_OUT = {"flex_attention", *(name for name in RECORDS if name.startswith("dot_algorithm.") and "f32_x6" not in name)}


def trier_of(target):
    with opened(target) as runner:
        yield CaseTrier(runner, 60)


@pytest.fixture(scope="module")
def on_torch():
    yield from trier_of(Target(sys.executable, "torch"))


@pytest.fixture(scope="module")
def on_jax():
    yield from trier_of(Target(sys.executable, "jax"))


@pytest.fixture(scope="module")
def on_old_torch():
    yield from trier_of(Target(python_for("torch", "2.1.2"), "torch"))


@pytest.fixture(scope="module")
def on_a_t4():
    (target,) = find_targets(Place("torch", python_for("torch", "2.14.1-cuda"), "t4", is_a_dry_run=True))
    yield from trier_of(target)


def reversed_result(op, framework):
    """As an edge case, since a wrong ordinary one costs a new runner."""

    def cases(fmt):
        case = next(iter(op.cases(fmt)))
        call = (case.calls or op.calls)[framework]
        spoilt = f"torch.as_tensor({call}).flatten().flip(0).view({call}.shape) * 1.25 + 1"
        yield replace(case, edge=True, calls={framework: f"{call}[::-1]" if framework == "jax" else spoilt})

    return replace(op, cases=cases)


@pytest.mark.parametrize("name", [op.name for each in FAMILIES for op in each.OPS if op.name not in LEFT_OUT])
def test_each_is_right_where_a_cpu_runs_it_and_a_planted_fault_is_found(request, name):
    op = RECORDS[name]
    (framework,) = op.calls
    trier = request.getfixturevalue(f"on_{framework}")
    dtype = "int32" if name.startswith("convert") else "float32"
    assert probed_on(trier, op, dtype).status == ("unsupported" if name in NEED_A_GPU else "supported")
    if name not in NEED_A_GPU:
        assert [each.status for each in probed_on(trier, reversed_result(op, framework), dtype).caveats] == [
            "incorrect"
        ]


@pytest.mark.parametrize("name", ["fake_quantize_per_channel_affine", "scaled_dot_product_attention.flash"])
def test_gradients_are_right(on_torch, name):
    assert probed_on(on_torch, RECORDS[name], "bfloat16", "backward").status == "supported"


@pytest.mark.parametrize(
    ("name", "dtype", "status", "words"),
    [
        ("distributed.all_reduce", "bfloat16", "unsupported", "Invalid scalar type"),  # pytorch#111131
        ("distributed.all_reduce", "float16", "supported", ""),
        ("distributed.reduce_scatter", "float32", "unsupported", "does not support reduce_scatter"),
        ("numpy", "bfloat16", "unsupported", "Got unsupported ScalarType BFloat16"),  # pytorch#110285
        ("scaled_dot_product_attention.flash", "bfloat16", "supported", ""),
        ("scaled_dot_product_attention.cudnn", "float16", "unsupported", "has no attribute"),
        ("weight_int8pack_mm", "bfloat16", "unsupported", "has no attribute '_weight_int8pack_mm'"),
        ("foreach_norm", "complex32", "incorrect", "wrong value"),
    ],
)
def test_known_answers_of_torch_2_1(on_old_torch, name, dtype, status, words):
    result = probed_on(on_old_torch, RECORDS[name], dtype)
    assert (result.status, words in (result.reason or "")) == (status, True)


@pytest.mark.parametrize(
    ("name", "dtype", "verdict", "words"),
    [
        ("scaled_dot_product_attention.flash", "bfloat16", "unsupported", "Attempting to run on a sm 7.5 gpu"),
        ("scaled_dot_product_attention.efficient", "bfloat16", "unsupported", "of dtype: {Half, Float}"),
        ("scaled_dot_product_attention.efficient", "float16", "accepted", ""),
        ("grad_scaler.unscale", "bfloat16", "unsupported", "not implemented for 'BFloat16'"),
        ("to_sparse_semi_structured", "float16", "accepted", ""),
        ("distributed.all_reduce", "bfloat16", "unknown", "NCCL needs two real cards"),
    ],
)
def test_a_dry_run_of_a_t4(on_a_t4, name, dtype, verdict, words):
    result = probed_on(on_a_t4, RECORDS[name], dtype)
    assert (result.verdict, words in (result.reason or "")) == (verdict, True)


def test_a_forced_backend_does_not_outlast_its_case(on_torch):
    assert probed_on(on_torch, RECORDS["scaled_dot_product_attention.efficient"], "float32").status == "unsupported"
    choice = "x * torch._fused_sdp_choice(*[torch.ones(1, 1, 8, 8)] * 3)"  # Flash attention is number 1.
    assert probed_on(on_torch, replace(RECORDS["numpy"], calls={"torch": choice}), "float32").status == "supported"


def test_clipping_in_float16_zeroes_gradients_whose_norm_overflows(on_torch):
    (caveat,) = probed_on(on_torch, RECORDS["clip_grad_norm"], "float16").serious_caveats
    assert (caveat.name, caveat.observed) == ("large gradients", "0.0")


def test_a_rank_that_dies_is_not_taken_for_a_refusal(on_torch):
    dying = "ranks.run('out = x; dist.get_rank() and __import__(\"os\")._exit(1); dist.all_reduce(x)', x, y)"
    result = probed_on(on_torch, replace(RECORDS["distributed.all_reduce"], calls={"torch": dying}), "float16")
    assert (result.status, "did not fare alike" in result.reason) == ("unknown", True)


def test_a_collectives_script_starts_its_own_second_process():
    script = script_of_a_right_case(source_of(RECORDS["distributed.all_reduce"], "float16"), "two ranks")
    done = subprocess.run([python_for("torch", "2.1.2"), "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-1500:]


def test_categorical_in_bfloat16_draws_too_few_unlikely_categories(on_jax):
    results = [probed_on(on_jax, RECORDS["categorical"], dtype) for dtype in ("float32", "bfloat16")]
    assert [(each.status, len(each.caveats)) for each in results] == [("supported", 0), ("supported", 1)]


def test_an_integer_for_a_result_with_a_fraction_is_incorrect(measure):
    """Paddle#52338: the mean of 1, 2, 4 and 7 is 3."""
    results = measure("paddle", "3.3.1", "mean,mse_loss,div", "int64")
    assert {op: each.status for (op, _), each in results.items()} == {
        "mean": "incorrect",
        "mse_loss": "incorrect",
        "div": "supported",
    }
