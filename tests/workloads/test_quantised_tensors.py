"""Recording a program whose weights say that they have floats, and hold bytes."""

import pytest
import torch
import torch.nn.functional as F

from dtypematrix.reports.format import CaseResult
from dtypematrix.workload.forms import case_like
from dtypematrix.workload.operators import op_label
from workload_parts import call, tensor, workload_of


class Quantised(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, bytes_):
        return cls._make_wrapper_subclass(cls, bytes_.shape, dtype=torch.bfloat16)

    def __init__(self, bytes_):
        self.bytes_ = bytes_

    def __tensor_flatten__(self):
        return ["bytes_"], None

    def applied_to(self, x):
        return torch._weight_int8pack_mm(x, self.bytes_, torch.ones(len(self.bytes_), dtype=x.dtype))

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs=None):
        return cls(args[0].bytes_) if function is torch.ops.aten.t.default else args[1].applied_to(args[0])


class QuantisedWithFunctions(Quantised):
    @classmethod
    def __torch_function__(cls, function, types, args, kwargs=None):
        if function is F.linear:
            return args[1].applied_to(args[0])
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))


def program(kind):
    weight = kind(torch.ones(32, 32, dtype=torch.int8))
    assert (weight.dim(), weight.numel(), len(weight), weight.dtype) == (2, 1024, 32, torch.bfloat16)
    assert F.linear(torch.ones(2, 32, dtype=torch.bfloat16), weight).tolist() == [[32] * 32] * 2


@pytest.mark.parametrize("kind", [Quantised, QuantisedWithFunctions])
def test_the_product_that_really_runs_is_recorded(recorded, kind):
    ops = [op_label(each) for each in recorded(lambda: program(kind)).calls]
    assert ("weight_int8pack_mm" in ops, "linear" in ops) == (True, False)


def test_where_torch_cannot_show_that_product_the_call_is_not_taken_for_a_plain_one(recorded, monkeypatch):
    monkeypatch.setattr("dtypematrix.workload.recorder.mode.call_past_modes", None)
    (linear,) = [each for each in recorded(lambda: program(Quantised)).calls if op_label(each) == "linear"]
    assert [each.layout for each in linear.tensors] == [None, "quantised"]


@pytest.mark.parametrize(("terms", "columns", "name"), [(6, 5, "unaligned rows"), (16, 8, "groups of rows")])
def test_only_a_grouped_product_with_unaligned_rows_meets_their_refusal(terms, columns, name):
    statuses = {"groups of rows": "supported", "unaligned rows": "unsupported"}
    cases = [CaseResult(name=each, status=status, kind="ordinary") for each, status in statuses.items()]
    operands = tensor("bfloat16", 4, terms), tensor("bfloat16", 2, terms, columns)
    assert case_like(workload_of(call("_grouped_mm", *operands)).calls[0], "bfloat16", cases).name == name
