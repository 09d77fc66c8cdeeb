"""The catalogue's checker, called directly, with faults planted in entries that are right."""

import copy
import operator
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.opinfo.core import SampleInput

from dtypematrix_worker.runner.backends import CPU
from dtypematrix_worker.runner.frameworks.torch_adapter import TorchAdapter
from dtypematrix_worker.runner.opinfo.service import Catalogue
from dtypematrix_worker.runner.protocol import EntryJob, Judged, Pick, Raised
from dtypematrix_worker.runner.scripts import ScriptedCall
from dtypematrix_worker.runner.variations import contexts
from dtypematrix_worker.sources.reproducers import assembled


@pytest.fixture(scope="module")
def catalogue():
    return Catalogue(TorchAdapter())


@pytest.fixture
def wrong_cases(catalogue, monkeypatch):
    """The cases that are wrong, by name, once `fault(result, first_argument)` spoils an entry in one dtype."""

    def find(name, dtype, fault, *, backward=False, of_variations=False):
        right = catalogue.entries[name]

        def op(first, *args, **kwargs):
            result = right.op(first, *args, **kwargs)
            is_the_cell = getattr(first, "dtype", kwargs.get("dtype")) == getattr(torch, dtype)
            return fault(result, first) if is_the_cell else result

        faulty = copy.copy(right)
        faulty.op = op
        with monkeypatch.context() as patch:
            patch.setitem(catalogue.entries, name, faulty)
            job = EntryJob("replies", name, dtype, "backward" if backward else "forward", of_variations=of_variations)
            listed = catalogue.handle(job, lambda stage: None)
        pairs = zip(listed.cases, listed.replies, strict=True)
        return {
            name: reply.finding for (name, _), reply in pairs if isinstance(reply, Judged) and reply.finding.difference
        }

    return find


def unchanged(result, _):
    return result


@pytest.mark.parametrize(
    ("name", "dtype", "fault"),
    [
        ("mm", "int32", lambda result, _: torch.zeros_like(result)),
        ("neg", "int32", lambda result, _: 3 * result + 1),
        ("flip", "int32", lambda result, _: result + 1),
        ("amax", "int64", lambda result, _: result + 1),
        ("rsqrt", "bfloat16", lambda result, _: -result),
        ("sin", "float64", lambda result, _: result * (1 + 1e-9)),
        ("cumprod", "float64", lambda result, _: result * 1.001),
        ("sinh", "complex128", lambda result, _: result.conj()),
        ("t", "float8_e4m3fn", lambda result, _: (result.view(torch.uint8) ^ 1).view(result.dtype)),
        ("argsort", "float16", lambda result, _: result.flip(-1) if result.ndim else result),
        ("tril", "float32", lambda result, _: result[..., :1]),
        ("cos", "float16", lambda result, _: result.float()),
        ("randn", "float32", lambda result, _: result * 1.2),
        ("nn.functional.dropout", "float32", lambda result, first: first),
    ],
)
def test_a_planted_fault_is_found_in_an_ordinary_case(wrong_cases, name, dtype, fault):
    assert wrong_cases(name, dtype, unchanged) == {}
    found = wrong_cases(name, dtype, fault)
    assert [each for each in found.values() if each.is_a_fault] != []


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
def test_a_wrong_gradient_is_found(wrong_cases, dtype):
    def steeper(result, _):
        return result + (result - result.detach()) / 2

    assert wrong_cases("atan", dtype, unchanged, backward=True) == {}
    found = wrong_cases("atan", dtype, steeper, backward=True)
    assert "finite differences" in {each.reference.kind for each in found.values()}


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("name", ["amax", "max.reduction_no_dim", "norm.inf"])
def test_a_wrong_gradient_is_found_where_backward_looks_for_the_result_among_the_inputs(wrong_cases, name, dtype):
    def steeper(result, _):
        return result + (result - result.detach())

    assert wrong_cases(name, dtype, unchanged, backward=True) == {}
    assert wrong_cases(name, dtype, steeper, backward=True) != {}


def test_a_gradient_that_should_be_a_zero_tensor_without_storage_is_judged(wrong_cases):
    def with_a_slope(result, first):
        return result + first - first.detach()

    assert wrong_cases("sgn", "float32", unchanged, backward=True) == {}
    assert wrong_cases("sgn", "float32", with_a_slope, backward=True) != {}


def test_one_narrower_dtype_alone_cannot_convict_the_widest(wrong_cases):
    found = wrong_cases("linalg.inv", "complex128", lambda result, _: result * 2)
    assert {each.status for each in found.values()} == {"unknown"}


def test_an_error_that_nobody_relies_on_is_negligible(wrong_cases):
    found = wrong_cases("sin", "float64", lambda result, _: result.float().double())
    assert {each.negligible for each in found.values()} == {True}


def last_element_doubled(result, first):
    if first.ndim == 2 and first.shape[1] == 65:
        result = torch.cat([result[:, :-1], 2 * result[:, -1:]], 1)
    return result


@pytest.mark.parametrize(
    ("name", "fault", "case"),
    [
        ("amax", lambda result, first: result * 2 if first.numel() > 2048 else result, "real sizes"),
        ("atan", lambda result, first: result if first.is_contiguous() else -result, "other layouts"),
        ("atan", lambda result, first: torch.where(first == 1000, 0, result), "every input"),
        ("atan", last_element_doubled, "kinks"),
        ("logsumexp", lambda result, _: result.nan_to_num(), "one NaN"),
        ("atan", lambda result, first: -result if first.storage_offset() == 1 else result, "other layouts"),
        ("atan", lambda result, _: -result if torch.get_num_threads() == 3 else result, "other threads"),
        ("amax", lambda result, _: -result if torch.get_num_threads() == 3 else result, "other threads"),
        ("mm", lambda result, _: result.where(result.isfinite(), torch.nan), "large values"),
        ("expm1", lambda result, first: torch.where(first > 12, 65504, result), "every input"),
        ("log2", lambda result, first: torch.where(first == 1 + 2**-10, result * 0.7, result), "every input"),
    ],
)
def test_a_fault_that_no_sample_shows_is_found_by_its_variation(wrong_cases, name, fault, case):
    assert case not in wrong_cases(name, "float16", unchanged, of_variations=True)
    assert case in wrong_cases(name, "float16", fault, of_variations=True)


@pytest.mark.parametrize(("left_over", "is_wrong"), [(0.05, False), (0.5, True)])
def test_equal_terms_that_cancel_may_leave_one_ulp_of_a_term(wrong_cases, left_over, is_wrong):
    def cancels_roughly(result, first):
        return result + left_over if (first == 1e6).all() else result

    found = wrong_cases("diff", "float32", cancels_roughly, of_variations=True)
    assert ("constant rows" in found) == is_wrong


@pytest.mark.parametrize(("at_nan", "status"), [(torch.nan, "supported"), (0.0, "incorrect")])
def test_a_polynomial_is_nan_at_nan_though_every_dtype_agrees_on_another_value(catalogue, monkeypatch, at_nan, status):
    name = "special.legendre_polynomial_p"
    right = catalogue.entries[name]

    def op(x, degree, **kwargs):
        return torch.where(x.isnan() & (degree >= 1), at_nan, right.op(x, degree, **kwargs))

    planted = copy.copy(right)
    planted.op = op
    monkeypatch.setitem(catalogue.entries, name, planted)
    listed = catalogue.handle(EntryJob("replies", name, "float32", "forward", of_variations=True), lambda stage: None)
    replies = {case: reply for (case, _), reply in zip(listed.cases, listed.replies, strict=True)}
    assert replies["non-finite"].finding.status == status


def test_a_row_of_masked_logits_excuses_no_error(wrong_cases):
    def zero_if_masked(result, first):
        return torch.zeros_like(result) if (first < -1e4).all() else result

    assert "constant rows" not in wrong_cases("nn.functional.softmin", "float16", unchanged, of_variations=True)
    assert "constant rows" in wrong_cases("nn.functional.softmin", "float16", zero_if_masked, of_variations=True)


@pytest.mark.parametrize("name", ["amax", "median", "tril", "full_like"])
def test_an_integer_that_went_through_float64_is_found(wrong_cases, name):
    def through_float64(result, _):
        if isinstance(result, tuple):
            return [each.double().long() for each in result]
        return result.double().long()

    assert wrong_cases(name, "int64", unchanged, of_variations=True) == {}
    assert "large integers" in wrong_cases(name, "int64", through_float64, of_variations=True)


def test_integers_that_saturate_where_they_should_wrap_are_found(catalogue, monkeypatch, wrong_cases):
    def saturating(first, second):
        return (
            (first.long() @ second.long()).clamp(-(2**15), 2**15 - 1).short()
            if first.dtype == torch.int16
            else first @ second
        )

    assert wrong_cases("mm", "int16", unchanged, of_variations=True) == {}
    assert "integers that wrap" in wrong_with(catalogue, monkeypatch, "mm", "int16", saturating)


def wrong_with(catalogue, monkeypatch, name, dtype, op=None, mode="forward", of_variations=True):
    """The names of the cases that are wrong or refused, with `op` in the place of the entry's own."""
    entry = copy.copy(catalogue.entries[name])
    entry.op = op or entry.op
    monkeypatch.setitem(catalogue.entries, name, entry)
    listed = catalogue.handle(EntryJob("replies", name, dtype, mode, of_variations=of_variations), lambda stage: None)
    pairs = zip(listed.cases, listed.replies, strict=True)
    return {
        name
        for (name, _), each in pairs
        if isinstance(each, Raised) or (isinstance(each, Judged) and each.finding.difference)
    }


def in_bfloat16(fault, right):
    return lambda x, *args, **kwargs: (fault if x.dtype == torch.bfloat16 else right)(x, *args, **kwargs)


def rounds_only_in_the_tail(x, threshold, value):
    is_last = torch.arange(x.numel()).reshape(x.shape) % 65 == 64
    return torch.where(torch.where(is_last, x > threshold, x.float() > threshold), x, value)


def with_a_positive_beta(x, beta=1, threshold=20):
    return F.softplus(x, abs(beta), threshold)


def ignoring_dtype(x, *args, dtype=None, **kwargs):
    return torch.cumprod(x, *args, **kwargs)


@pytest.mark.parametrize(
    ("name", "op", "case"),
    [
        ("nn.functional.softplus", in_bfloat16(with_a_positive_beta, F.softplus), "boundary scalars"),
        ("nn.functional.threshold", in_bfloat16(rounds_only_in_the_tail, F.threshold), "scalars that round"),
        ("cumprod", in_bfloat16(ignoring_dtype, torch.cumprod), "optional arguments"),
    ],
)
def test_a_fault_that_needs_an_argument_is_found(catalogue, monkeypatch, name, op, case):
    assert case not in wrong_with(catalogue, monkeypatch, name, "bfloat16")
    assert case in wrong_with(catalogue, monkeypatch, name, "bfloat16", op)


def test_a_draw_at_an_end_that_is_excluded_is_found(wrong_cases):
    found = wrong_cases("rand", "bfloat16", lambda result, _: result.where(result < 0.995, 1))
    assert found["distribution tails"].difference.allowed == ("0", "0")
    found = wrong_cases("bernoulli", "bfloat16", lambda result, _: result.where(torch.rand(result.shape) > 1e-4, 1))
    assert set(found) == {"impossible draws, from zeros"}


def test_what_goes_wrong_only_under_autocast_is_found(catalogue, monkeypatch):
    def needs_one_dtype(first, second):
        return torch.mm(first, second) * (1 if first.dtype == second.dtype else 2)

    assert wrong_with(catalogue, monkeypatch, "mm", "bfloat16", None, "autocast", of_variations=False) == set()
    found = wrong_with(catalogue, monkeypatch, "mm", "bfloat16", needs_one_dtype, "autocast", of_variations=False)
    assert {each.partition(":")[0] for each in found} == {"first in the dtype", "first in float32"}


def test_autocast_that_chooses_the_other_16_bit_dtype_is_found(catalogue, monkeypatch):
    def prefers_float16(first, second):
        result = torch.mm(first, second)
        return result.half() if result.dtype == torch.bfloat16 else result

    found = wrong_with(catalogue, monkeypatch, "mm", "bfloat16", prefers_float16, "autocast", of_variations=False)
    assert "in float32" in {each.partition(":")[0] for each in found}
    assert wrong_with(catalogue, monkeypatch, "half", "bfloat16", None, "autocast", of_variations=False) == set()


def test_autocast_meets_sparse_operands_in_float32_and_a_kernels_own_faults(catalogue, monkeypatch):
    refused = wrong_with(catalogue, monkeypatch, "sparse.sampled_addmm", "bfloat16", None, "autocast", False)
    assert {each.partition(":")[0] for each in refused} == {"in the dtype", "first in the dtype", "first in float32"}
    assert "large values" in wrong_with(catalogue, monkeypatch, "linalg.cross", "float16", None, "autocast")


def test_a_function_that_only_hands_on_its_arguments_gets_its_kernels_options(catalogue):
    job = EntryJob("inputs", "nn.functional.max_pool2d", "bfloat16", "forward", "optional arguments")
    assert catalogue.handle(job, lambda stage: None).described != []


def miscompiling(old, new):
    def backend(graph, _):
        for node in graph.graph.nodes:
            if node.target == old:
                node.op, node.target = "call_function", new
        graph.recompile()
        return graph

    return backend


def remembering(graph, _):
    first = []
    return lambda *tensors: (first.append(graph(*tensors)), first[0])[1]


@pytest.mark.parametrize(
    ("backend", "cases"),
    [
        ("eager", set()),
        (miscompiling("to", lambda x, dtype: 2 * x.to(dtype)), {"cast before", "cast after"}),
        (miscompiling(operator.neg, torch.abs), {"between other ops"}),
        (miscompiling(torch.full, lambda shape, _, **rest: torch.zeros(shape, **rest)), {"constants in the graph"}),
        (remembering, {"called again"}),
    ],
)
def test_what_a_compiler_gets_wrong_around_a_call_is_found(catalogue, monkeypatch, backend, cases):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    assert wrong_with(catalogue, monkeypatch, "atan", "bfloat16", mode="compile") == cases


def test_a_comparison_that_falls_otherwise_when_compiled_is_found(catalogue, monkeypatch):
    unrounded = miscompiling(torch.eq, lambda x, y: torch.eq(x.float(), y))
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=unrounded))
    assert wrong_with(catalogue, monkeypatch, "eq", "bfloat16", mode="compile") == {"scalars that round"}


def test_a_gradient_that_refuses_dtypes_which_its_op_takes_is_listed(catalogue, monkeypatch):
    def refuses_later(first, second, **options):
        result = torch.atan2(first, second)
        if first.dtype != second.dtype and result.requires_grad:
            result.register_hook(lambda _: first.flatten() @ second.flatten())
        return result

    assert "another dtype" not in wrong_with(catalogue, monkeypatch, "atan2", "float32", mode="backward")
    assert "another dtype" in wrong_with(catalogue, monkeypatch, "atan2", "float32", refuses_later, "backward")


def test_the_script_of_an_out_argument_fails_if_only_the_returned_value_is_right(catalogue, monkeypatch):
    job = EntryJob("script", "atan2", "float32", "forward", "out argument", pick=Pick(), wants_checks=True)
    reply = catalogue.handle(job, lambda stage: None)
    script = assembled([], "torch", "float32", CPU, [ScriptedCall(reply.lines, True, reply.checks)])
    right = torch.atan2
    monkeypatch.setattr(torch, "atan2", lambda x, y, out=None: right(x, y))
    with pytest.raises(AssertionError):
        exec(script, {})


def test_the_scripts_of_right_cases_pass(catalogue, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    cases = ("other forms", "kinks", "real sizes", "other layouts", "in place", "out argument", "one tensor twice")
    jobs = [EntryJob("script", "atan2", "bfloat16", "forward", case) for case in cases]
    jobs += [EntryJob("script", "atan2", "float32", "backward", case) for case in ("kinks", "in place")]
    jobs += [EntryJob("script", "flip", "complex64", "forward", "other layouts")]
    jobs += [EntryJob("script", "t", "float8_e4m3fn", "forward", "real sizes")]
    jobs += [EntryJob("script", "uniform", "float16", "forward", "distribution")]
    jobs += [
        EntryJob("script", "add", "bfloat16", "compile", case)
        for case in (*contexts.BY_KIND, contexts.CONSTANTS, "scalars that round")
    ]
    jobs += [EntryJob("script", "addmm", "float16", "forward", case) for case in ("boundary scalars", "other threads")]
    jobs += [EntryJob("script", "rnn", "bfloat16", "autocast", "first in the dtype: 3-D, tensors, training=False")]
    replies = [catalogue.handle(replace(job, pick=Pick(), wants_checks=True), lambda stage: None) for job in jobs]
    assert all({"value", "distribution"} & {check.kind for check in each.checks} for each in replies)
    calls = [ScriptedCall(each.lines, True, each.checks) for each in replies]
    script = assembled([], "torch", "bfloat16", CPU, calls).replace(
        "compile(function)", "compile(function, backend='eager')"
    )
    done = subprocess.run([sys.executable, "-"], input=script, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("error", "is_wrong"), [(1e-7, False), (1e-5, True)])
def test_a_loss_near_zero_may_have_the_error_of_a_sum_near_one(catalogue, wrong_cases, monkeypatch, error, is_wrong):
    name = "nn.functional.cross_entropy"
    sure = copy.copy(catalogue.entries[name])

    def samples(info, device, dtype, requires_grad, **_):
        logits = torch.tensor([[10.0, 1.0, 0.5], [0.25, 11.0, 1.5]], dtype=dtype, requires_grad=requires_grad)
        yield SampleInput(logits, torch.tensor([0, 1]))

    sure.sample_inputs_func = samples
    sure.reference_inputs_func = None
    sure.name = "sure.cross_entropy"
    monkeypatch.setitem(catalogue.entries, sure.name, sure)
    assert bool(wrong_cases(sure.name, "float32", lambda result, _: result + error)) == is_wrong
