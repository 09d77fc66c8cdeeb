"""The records that JAX and Paddle are probed by beyond the core. Each reference is held to torch too."""

import subprocess
import sys
from dataclasses import replace

import pytest

from dtypematrix.names.ops import catalogue_names
from dtypematrix.names.recorded import LIST, recorded_ops
from dtypematrix_worker.execution.attempts import CaseTrier
from dtypematrix_worker.execution.targets import Target, opened
from dtypematrix_worker.ops import RECORDS, shared
from dtypematrix_worker.ops.shared import sampling
from dtypematrix_worker.output.repro import Place, script_for
from dtypematrix_worker.sources.trials import findings_for, planned_trials
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep
from in_scripts import script
from probing import probed_on

pytestmark = pytest.mark.usefixtures("warm_hosts")


def test_the_clients_list_is_up_to_date():
    assert LIST.read_text() == script("list-records.py").listing(), "run scripts/list-records.py"
    assert min(len(recorded_ops(each)) for each in ("jax", "paddle")) >= 250
    assert {op.name for op in shared.OPS} <= catalogue_names()


def ordinary_statuses(framework, ops, dtype, mode="forward"):
    statuses = {}
    with opened(Target(sys.executable, framework)) as runner:
        for op in (each for each in ops if each.has(framework, mode)):
            trials = [each for each in planned_trials(op, dtype, framework, mode) if not each.case.edge]
            findings = findings_for(CaseTrier(runner, 30), trials)
            statuses[op.name] = {"supported" if each.negligible else each.status for each in findings}
    return statuses


def those_with(status, statuses):
    return {name for name, found in statuses.items() if status in found}


@pytest.mark.parametrize(
    ("framework", "dtype", "mode", "step", "fewest_right"),
    [
        ("torch", "float64", "forward", 1, 265),
        ("torch", "bfloat16", "forward", 1, 230),
        ("torch", "int32", "forward", 1, 200),
        ("torch", "float64", "backward", 3, 70),
        ("paddle", "float32", "forward", 1, 250),
        # JAX compiles each call, so a sample has to do.
        ("jax", "float32", "forward", 5, 42),
    ],
)
def test_the_references_agree_with_the_frameworks(framework, dtype, mode, step, fewest_right):
    statuses = ordinary_statuses(framework, shared.OPS[::step], dtype, mode)
    really_wrong = {"matrix_exp"} if dtype == "bfloat16" else set()
    assert those_with("incorrect", statuses) == really_wrong
    assert len(those_with("supported", statuses)) >= fewest_right


def spoiled(op, fault):
    def with_the_fault(calls):
        return calls and {framework: fault.format(call) for framework, call in calls.items()}

    def cases(fmt):
        return [replace(case, calls=with_the_fault(case.calls)) for case in op.cases(fmt)]

    return replace(op, calls=with_the_fault(op.calls), cases=cases)


@pytest.mark.parametrize(("dtype", "fault"), [("float32", "({}) * 1.001"), ("bfloat16", "({}) * 1.5")])
def test_a_planted_error_is_found(dtype, fault):
    inexact = [op for op in shared.OPS if op.accuracy == "stepwise"]
    statuses = ordinary_statuses("torch", [spoiled(op, fault) for op in inexact], dtype)
    missed = those_with("supported", statuses) - those_with("incorrect", statuses)
    assert missed == set()


def test_a_real_result_may_not_drop_an_imaginary_part():
    assert ordinary_statuses("torch", [spoiled(RECORDS["flip"], "{}.real")], "complex64") == {"flip": {"incorrect"}}


def test_a_planted_error_in_a_gradient_is_found():
    steeper = "(lambda result: 1.5 * result - 0.5 * result.detach())({})"
    ops = [RECORDS[name] for name in ("tanh", "silu", "atan2", "var", "flip", "linalg.inv", "fft.rfft", "conv1d")]
    statuses = ordinary_statuses("torch", [spoiled(op, steeper) for op in ops], "float32", "backward")
    assert statuses == {op.name: {"incorrect"} for op in ops}


def probed(op, dtype, mode="forward"):
    with opened(Target(sys.executable, "torch")) as runner:
        return probed_on(CaseTrier(runner, 30), op, dtype, mode)


def test_a_gradient_that_is_wrong_only_at_edge_values_is_a_caveat():
    fault = "(lambda result: torch.where(x > 9, 2 * result - result.detach(), result))({})"
    assert probed(RECORDS["softplus"], "float32", "backward").caveats == []
    found = probed(spoiled(RECORDS["softplus"], fault), "float32", "backward")
    assert found.status == "supported"
    assert {each.name for each in found.serious_caveats} >= {"kinks", "many values"}


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("logsumexp", "float64"), ("amax", "float64"), ("kthvalue", "float64"), ("median", "float8_e5m2")],
)
def test_ties_and_large_inputs_do_not_make_a_right_gradient_wrong(cell, op, dtype):
    found = cell("paddle", "3.3.1", op, dtype, "backward")
    assert (found.status != "incorrect", found.serious_caveats) == (True, [])


def test_a_gradient_is_not_refused_because_jax_widens_the_output(cell):
    """The angle of a 0-dim float32 is a float64 there."""
    assert cell("jax", "0.10.2", "angle", "float32", "backward").status == "supported"


def test_a_complex_output_gets_a_complex_upstream_gradient(cell):
    """Paddle 3.0 would pass a real one through as it is."""
    assert cell("paddle", "3.0.0", "deg2rad", "complex64", "backward").status == "supported"


def test_the_gradient_of_a_gather_is_checked_at_a_real_size():
    """float16 stops counting at 2,048."""
    (caveat,) = probed(RECORDS["take"], "float16", "backward").serious_caveats
    assert (caveat.name, caveat.observed) == ("real sizes", "2048.0")
    assert probed(RECORDS["take"], "float32", "backward").caveats == []


def test_a_planted_error_in_a_distribution_is_found():
    statuses = ordinary_statuses("torch", [spoiled(op, "({}) * 1.5") for op in sampling.OPS], "float32")
    assert statuses == {op.name: {"incorrect"} for op in sampling.OPS}


@pytest.mark.parametrize("chance", ["x + 0.0625", "x - 0.0625"])
def test_a_discrete_distribution_with_the_right_values_in_the_wrong_shares_is_found(chance):
    biased = spoiled(RECORDS["bernoulli"], f"torch.bernoulli({chance})")
    assert ordinary_statuses("torch", [biased], "float32") == {"bernoulli": {"incorrect"}}


def test_a_torch_cell_gets_the_calls_of_its_record_and_of_its_entry(monkeypatch):
    def probed_in_full(op):
        (result,) = sweep(Target(sys.executable, "torch"), select([op], ["float32"], full=True), Limits(1)).results
        return result

    assert {(each.name.startswith("OpInfo: "), each.kind) for each in probed_in_full("sum").cases} == {
        (False, "ordinary"),
        (False, "edge"),
        (True, "edge"),
    }
    right = probed_in_full("flip")
    assert right.status == "supported"
    assert right.reference == "NumPy for plain calls, and for the others torch in float64 on the CPU"
    monkeypatch.setitem(RECORDS, "flip", spoiled(RECORDS["flip"], "{}.flip(0)"))
    wrong = probed_in_full("flip")
    assert (wrong.status, wrong.reference) == ("incorrect", "NumPy")
    script = script_for(select(["flip"], ["float32"]), "against NumPy: matrix", Place("torch", device="cpu"))
    assert (
        "AssertionError: expected"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def test_every_exemption_has_its_reason():
    assert {len(op.without[kind]) > 10 for op in RECORDS.values() for kind in op.without} == {True}


def test_a_cast_that_flushes_only_from_float64_says_so(cell):
    assert cell("jax", "0.10.2", "cast", "bfloat16").traits["subnormals"] == "flushed"


def test_the_kinds_of_special_value_share_one_shape_where_each_shape_is_compiled():
    def shapes(framework):
        trials = planned_trials(RECORDS["mul"], "float32", framework, "forward")
        return {each.case.shape_of_repeating_rows for each in trials} - {None}

    assert (len(shapes("jax")), len(shapes("torch"))) == (1, 5)


def test_another_default_is_asked_away(cell):
    """JAX's var divides by n unless it is told otherwise, and the others by n - 1."""
    assert cell("jax", "0.10.2", "var", "float32").status == cell("paddle", "3.3.1", "var", "float32").status
    assert cell("jax", "0.10.2", "var", "float32").status == "supported"


@pytest.mark.parametrize(
    ("framework", "version", "op", "dtype", "status"),
    [
        ("jax", "0.10.2", "linalg.qr", "bfloat16", "unsupported"),
        ("paddle", "3.0.0", "adaptive_avg_pool2d", "float16", "unsupported"),
        ("paddle", "3.3.1", "adaptive_avg_pool2d", "float16", "supported"),
        ("paddle", "3.3.1", "scatter", "uint8", "partial"),
        ("paddle", "3.3.1", "deg2rad", "int8", "incorrect"),
        ("paddle", "3.3.1", "remainder", "bool", "partial"),
        ("jax", "0.10.2", "sub", "bool", "partial"),
        ("jax", "0.10.2", "linalg.det", "bfloat16", "partial"),
        ("jax", "0.10.2", "linalg.slogdet", "bfloat16", "partial"),
        ("jax", "0.10.2", "logsigmoid", "uint8", "incorrect"),
    ],
)
def test_the_status(cell, framework, version, op, dtype, status):
    assert cell(framework, version, op, dtype).status == status


@pytest.mark.parametrize(
    ("framework", "version", "op", "dtype", "mode", "case"),
    [
        ("jax", "0.10.2", "log_softmax", "float16", "backward", "real sizes"),
        ("jax", "0.10.2", "randn", "bfloat16", "forward", "distribution tails"),
        ("paddle", "3.3.1", "log_softmax", "float32", "forward", "large values"),
    ],
)
def test_a_serious_caveat_has_a_script_that_fails(cell, framework, version, op, dtype, mode, case):
    assert case in [each.name for each in cell(framework, version, op, dtype, mode).serious_caveats]
    script = script_for(select([op], [dtype], [mode]), case, Place(framework, device="cpu"))
    assert "AssertionError" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("op", "dtype", "status"),
    # Paddle's mean of integers loses its fraction.
    [("einsum", "float64", "supported"), ("mse_loss", "int32", "incorrect"), ("mse_loss", "int64", "incorrect")],
)
def test_an_overflow_in_the_reference_is_no_caveat(cell, op, dtype, status):
    result = cell("paddle", "3.3.1", op, dtype)
    assert (result.status, result.caveats) == (status, [])
