"""The records beyond the core suite, against real versions of torch and against planted faults."""

import pytest

from dtypematrix_worker import ops
from dtypematrix_worker.execution.targets import Target
from dtypematrix_worker.ops import BEYOND_CORE, CORE
from dtypematrix_worker.records.number_formats import FORMATS
from dtypematrix_worker.sources.trials import planned_trials
from dtypematrix_worker.suites.selection import chosen_ops, select
from dtypematrix_worker.suites.sweep import Limits, sweep
from probing import run_all, script_of_a_right_case, source_of
from support import with_startup_code

pytestmark = pytest.mark.usefixtures("warm_hosts")

FAMILIES = (ops.assignment, ops.grouped_mm, ops.int_mm, ops.optimisers, ops.recurrent, ops.scaled_mm_recipes)
TRAINING_OPS = {op.name: op for family in FAMILIES for op in family.OPS}
EVERY_OP = ",".join(TRAINING_OPS)
FLOATS = ("float64", "float32", "float16", "bfloat16")
DTYPES = ",".join([*FLOATS, "complex64", "int8"])


@pytest.fixture
def forward(measure):
    return measure("torch", "2.13.0", EVERY_OP, DTYPES)


def test_they_are_probed_in_the_full_suite_or_by_name():
    assert chosen_ops(select(), []) == list(CORE)
    assert set(BEYOND_CORE) <= set(chosen_ops(select(full=True), []))
    assert chosen_ops(select(["torch.optim.AdamW", "nn.LSTM", "x[i] = v"]), []) == [
        "__setitem__",
        "optim.adamw",
        "lstm",
    ]


def test_a_comma_in_brackets_does_not_end_a_name():
    asked = select(["x[i, j] = v,optim.Adam(parameters, betas=(1, 2), fused=True), gru"])
    assert chosen_ops(asked, []) == ["__setitem__", "optim.adam.fused", "gru"]


def test_the_only_wrong_cells_are_those_of_the_fused_sgd_that_skips_its_step(forward):
    wrong = {key: each.status for key, each in forward.items() if each.status not in ("supported", "unsupported")}
    for dtype in ("float32", "float16", "bfloat16"):
        assert wrong.pop(("grouped_mm", dtype)) == "partial"
    assert wrong == {("optim.sgd.fused", "bfloat16"): "incorrect", ("optim.sgd.fused", "float16"): "incorrect"}


@pytest.mark.parametrize(
    ("version", "op", "dtype", "status"),
    [
        ("2.13.0", "int_mm", "int8", "supported"),
        ("2.13.0", "int_mm", "float32", "unsupported"),
        ("2.13.0", "grouped_mm", "bfloat16", "partial"),
        ("2.13.0", "grouped_mm", "float64", "unsupported"),
        ("2.13.0", "optim.adam", "complex64", "supported"),
        ("2.13.0", "optim.adam.fused", "complex64", "unsupported"),
        ("2.13.0", "lstm", "float16", "supported"),
        ("2.1.2", "lstm", "float16", "unsupported"),
        ("2.1.2", "optim.adamw.foreach", "bfloat16", "supported"),
        # These are a function that is absent, an option that is absent, and an option that needs a GPU.
        ("2.1.2", "grouped_mm", "bfloat16", "unsupported"),
        ("2.1.2", "optim.sgd.fused", "float32", "unsupported"),
        ("2.1.2", "optim.adam.fused", "float32", "unsupported"),
    ],
)
def test_known_answers(measure, version, op, dtype, status):
    assert measure("torch", version, EVERY_OP, DTYPES)[op, dtype].status == status


def test_a_grouped_product_of_4x6_by_2x6x5_is_refused(forward):
    """pytorch#172440"""
    refused = [each for each in forward["grouped_mm", "bfloat16"].cases if each.status == "unsupported"]
    assert [(each.name, "multiple of 16 bytes" in each.reason) for each in refused if each.kind == "ordinary"] == [
        ("unaligned rows", True)
    ]


def test_adams_eps_is_lost_in_float16_unless_it_is_fused(forward):
    caveats = {each.name: each for each in forward["optim.adam", "float16"].caveats}
    assert (caveats["zero gradients"].observed, caveats["zero gradients"].severity) == ("nan", "serious")
    assert forward["optim.adam.fused", "float16"].caveats == forward["optim.adam", "bfloat16"].caveats == []


def test_gradients_are_right(measure):
    results = measure("torch", "2.13.0", "lstm,gru,__setitem__,grouped_mm", "float32,bfloat16", "backward")
    statuses = {(op, each.status) for (op, _), each in results.items()}
    assert statuses == {
        ("lstm", "supported"),
        ("gru", "supported"),
        ("__setitem__", "supported"),
        ("grouped_mm", "partial"),
    }


def test_the_script_of_every_case_that_is_right_passes(forward, tmp_path):
    fmt = FORMATS["bfloat16"]
    for op in TRAINING_OPS.values():
        right = {case.name for case in forward[op.name, fmt.name].cases if case.status == "supported"}
        source = source_of(op, fmt.name)
        for trial in planned_trials(op, fmt.name, "torch", "forward"):
            if trial.case.name in right:
                (tmp_path / f"{op.name} {trial.case.name}.py").write_text(
                    script_of_a_right_case(source, trial.case.name)
                )
    assert len(list(tmp_path.iterdir())) >= 110
    done = run_all(tmp_path)
    assert done.returncode == 0, done.stderr[-1500:]


WRONG_VALUES = """
import torch
from torch import nn, optim

def with_options(kind, **forced):
    return lambda parameters, **options: kind(parameters, **{**options, **forced})

optim.SGD = with_options(optim.SGD, nesterov=False)
optim.Adam = with_options(optim.Adam, amsgrad=False)
optim.AdamW = with_options(optim.AdamW, weight_decay=0)
optim.Adagrad = with_options(optim.Adagrad, lr_decay=1)
optim.RMSprop = with_options(optim.RMSprop, momentum=0)
adamax = optim.Adamax
optim.Adamax = lambda parameters, **options: adamax(parameters[:1], **options)

lstm, gru = nn.LSTM.forward, nn.GRU.forward
nn.LSTM.forward = lambda self, x, state=None: lstm(self, x, state and state[::-1])
nn.GRU.forward = lambda self, x, state=None: gru(self, x)

assign, grouped_mm, int_mm = torch.Tensor.__setitem__, torch._grouped_mm, torch._int_mm
torch.Tensor.__setitem__ = lambda x, index, value: assign(x, index, value.flip(0) if torch.is_tensor(value) else value)
torch._grouped_mm = lambda x, y, **options: grouped_mm(x, y.flip(0), **options)
torch._int_mm = lambda x, y: int_mm(x, y) | 1
"""

WRONG_GRADIENTS = """
import torch
from torch import nn

def with_half_its_gradient(x):
    return x.detach() + (x - x.detach()) / 2 if torch.is_tensor(x) else x

lstm, gru = nn.LSTM.forward, nn.GRU.forward
nn.LSTM.forward = lambda self, x, state=None: lstm(self, x, state and (state[0], with_half_its_gradient(state[1])))
nn.GRU.forward = lambda self, x, state=None: gru(self, with_half_its_gradient(x), state)

assign, grouped_mm = torch.Tensor.__setitem__, torch._grouped_mm
torch.Tensor.__setitem__ = lambda x, index, value: assign(x, index, with_half_its_gradient(value))
torch._grouped_mm = lambda x, y, **options: grouped_mm(x, with_half_its_gradient(y), **options)
"""


@pytest.mark.parametrize(
    ("faults", "mode", "cells"),
    [(WRONG_VALUES, "forward", 81), (WRONG_GRADIENTS, "backward", 15)],
    ids=["values", "gradients"],
)
def test_planted_faults_are_found_wherever_the_op_runs(tmp_path, faults, mode, cells):
    python = with_startup_code(tmp_path, faults)
    report = sweep(Target(str(python), "torch"), select([EVERY_OP], [*FLOATS, "int8"], [mode]), Limits())
    ran = {(each.op, each.dtype): each.status for each in report.results if each.status != "unsupported"}
    assert ran == dict.fromkeys(ran, "incorrect")
    assert len(ran) == cells
