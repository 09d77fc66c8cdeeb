"""The shipped answers about quantisation, attention backends and collectives, by the names that people type."""

import pytest

from dtypematrix.answering.questions import understand
from dtypematrix.errors import BadName
from dtypematrix.names.ops import lacks_a_probe, resolve_op
from dtypematrix.sources.report_set import ReportSet
from dtypematrix.workload.lookup import CheckRequest
from workload_parts import call, tensor, workload_of


@pytest.fixture(scope="module")
def reports():
    return ReportSet.shipped_and_own(print)


@pytest.mark.parametrize(
    ("typed", "dtype", "device", "version", "status"),
    [
        ("flash attention", "bf16", "t4", None, "unsupported"),
        ("SDPBackend.EFFICIENT_ATTENTION", "bf16", "t4", None, "unsupported"),
        ("sdpa.flash", "bf16", "cpu", None, "supported"),
        ("torch.nn.attention.flex_attention.flex_attention", "fp16", "cpu", None, "supported"),
        ("torch._weight_int8pack_mm", "bf16", "cpu", None, "supported"),
        ("aten._weight_int4pack_mm.default", "fp16", "a100", None, "unsupported"),
        ("torch.quantize_per_tensor", "bf16", "cpu", None, "unsupported"),
        ("torch._foreach_add_", "bf16", "cpu", None, "supported"),
        ("torch._foreach_exp_", "int32", "cpu", None, "unknown"),
        ("GradScaler", "bf16", "h100", None, "unsupported"),
        ("torch.nn.utils.clip_grad_norm_", "bf16", "cpu", None, "supported"),
        ("2:4", "fp32", "a100", None, "unsupported"),
        ("torch.distributed.all_reduce", "bf16", "cpu", "2.1", "unsupported"),
        ("dist.all_reduce", "bf16", "cpu", None, "supported"),
        ("allreduce", "bf16", "h100", None, "unknown"),
        (".numpy()", "bf16", "cpu", None, "unsupported"),
        ("Tensor.numpy", "fp16", "cpu", None, "supported"),
        ("torch.from_dlpack", "bool", "cpu", "2.1", "unsupported"),
        ("torch.save", "e4m3fn", "cpu", None, "supported"),
        ("jax.lax.psum", "bf16", "cpu", None, "supported"),
        ("lax.ragged_dot", "bf16", "cpu", None, "supported"),
        ("jax.nn.scaled_dot_general", "bf16", "cpu", None, "unsupported"),
        ("jax.lax.DotAlgorithmPreset.TF32_TF32_F32", "fp32", "cpu", None, "unsupported"),
        ("jax.random.categorical", "e4m3fn", "cpu", None, "incorrect"),
    ],
)
def test_shipped_answers(reports, typed, dtype, device, version, status):
    question = understand(reports.vocabulary, op=typed, dtype=dtype, device=device, version=version)
    assert reports.answer(question).status == status


def test_a_framework_does_not_take_the_records_of_another():
    assert lacks_a_probe("psum", "torch", "forward")
    with pytest.raises(BadName):
        resolve_op("jax.lax.broadcast")


@pytest.mark.parametrize(
    ("backends", "dtype", "status"),
    [
        (["flash"], "float16", "unsupported"),
        (["flash", "mem_efficient"], "bfloat16", "unsupported"),
        (["flash", "mem_efficient"], "float16", "unknown"),
    ],
)
def test_a_program_is_blocked_if_every_backend_that_it_allows_refuses(reports, backends, dtype, status):
    operands = [tensor(dtype, 1, 2, 8, 64)] * 3
    forced = call("nn.functional.scaled_dot_product_attention", *operands, attention_backends=backends)
    assert reports.check(CheckRequest(workload=workload_of(forced), device="t4")).status == status
