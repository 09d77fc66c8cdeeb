"""A probe measures what a user gets who changes no setting."""

import re
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from dtypematrix_worker.execution import case_source
from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.ops import RECORDS
from dtypematrix_worker.runner.backends import BACKENDS
from dtypematrix_worker.runner.frameworks import ADAPTERS
from dtypematrix_worker.runner.judge import defaults
from dtypematrix_worker.sources.trials import planned_trials
from dtypematrix_worker.suites.selection import select
from dtypematrix_worker.suites.sweep import Limits, sweep


def test_a_dtype_that_jax_has_only_on_request_is_partial_and_the_others_are_probed_without_it(measure):
    cells = measure("jax", "0.10.2", "sum,argmax", "int64,float64,int8")
    for (_, dtype), cell in cells.items():
        assert cell.status == ("supported" if dtype == "int8" else "partial")
        assert ("jax_enable_x64" in (cell.reason or "")) == (dtype != "int8")
    plainest = planned_trials(RECORDS["sum"], "int8", "jax", "forward")[0]
    assert case_source.job(plainest).settings.endswith("False)")
    assert "int64" not in plainest.result_dtypes


def test_a_sum_that_threads_get_wrong_has_a_caveat_on_any_host(monkeypatch):
    def probed(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        return sweep(Target(sys.executable, "torch"), select(["sum,mean"], ["float16"]), Limits(1)).results

    total, mean = results = probed("1")
    assert [(each.name, each.observed) for each in total.serious_caveats] == [("terms that cancel", "nan")]
    assert total.traits["threads"] == "2"
    assert (mean.caveats, "terms that cancel" in [each.name for each in mean.cases]) == ([], True)
    assert probed("7") == results


@pytest.mark.parametrize(
    ("backend", "capability", "precision"),
    [
        ("cuda", "7.5", None),
        ("cuda", "9.0", "tf32"),
        ("rocm", "gfx90a", None),
        ("rocm", "gfx942", "tf32"),
        ("tpu", "", "bfloat16"),
        ("cpu", "", None),
    ],
)
def test_jax_is_held_to_its_default_precision_on_each_device(backend, capability, precision):
    switched_on = BACKENDS[backend].jax_loose_defaults(SimpleNamespace(compute_capability=capability))
    found = defaults.loose_default_for("matmul", "float32", switched_on)
    assert (found and found.precision) == precision
    assert defaults.loose_default_for("mul", "float32", switched_on) is None


def test_partial_sums_may_be_rounded_only_in_long_products():
    switched_on = [defaults.REDUCED_REDUCTION]
    assert defaults.promised_eps("torch.nn.functional.linear", "float16", switched_on, is_long=True) == 2**-7
    assert defaults.promised_eps("linear", "float16", switched_on, is_long=False) is None
    assert defaults.promised_eps("sum", "float16", switched_on, is_long=True) is None


def multiplies_at_the_default_precision(trial):
    namespace = {}
    exec("\n".join([ADAPTERS["jax"].preamble, trial.op.setup]), namespace)

    def call(tensors):
        traced = namespace | tensors
        exec("\n".join([case_source.preparation(trial), case_source.call(trial)]), traced)
        return traced["result"]

    tensors = {name: np.asarray(each.values, each.format.name) for name, each in trial.case.tensors.items()}
    try:
        program = jax.jit(call).lower(tensors).as_text()
    except (TypeError, ValueError, jax.errors.JAXIndexError, NotImplementedError):
        return False  # It needs values or another dtype, or has no gradient.
    return bool(re.search(r"stablehlo\.(dot_general|convolution)(?!.*(HIGHEST|algorithm))", program))


def test_every_jax_op_that_multiplies_at_the_default_precision_is_known_to():
    found = set()
    for op in RECORDS.values():
        for mode in ("forward", "backward"):
            can_be_traced = op.has("jax", mode) and op.has("jax", "compile")
            trials = planned_trials(op, "float32", "jax", mode) if can_be_traced else []
            if any(
                multiplies_at_the_default_precision(each)
                for each in trials[:1]
                if each.case.dtypes <= {"float32", "int64", "bool"}
            ):
                found.add(op.name)
    assert {"matmul", "conv2d"} <= found
    assert [
        name for name in sorted(found) if not defaults.loose_default_for(name, "float32", [defaults.BFLOAT16_PRODUCTS])
    ] == []
