"""Frameworks' own objects, in place of names."""

import functools
import sys

import jax
import jax.numpy as jnp
import pytest
import torch
import torch.nn.functional as F

from dtypematrix import BadName, requires, supports
from dtypematrix.errors import BadInput
from dtypematrix.names.ops import catalogue_names, resolve_op
from dtypematrix.names.recorded import recorded_ops
from dtypematrix.shipped.files import REPORTS
from dtypematrix.testing import api
from dtypematrix.testing.arguments import sort_out
from dtypematrix.testing.op_objects import op_name

NAMED = [
    (torch.linalg.inv, "torch.linalg.inv"),
    (torch.add, "torch.add"),
    (torch.Tensor.add_, "torch.Tensor.add_"),
    (torch.Tensor.T, "torch.Tensor.T"),
    (F.pad, "torch.nn.functional.pad"),
    (F.logsigmoid, "torch.nn.functional.logsigmoid"),
    (F.max_pool2d, "torch.nn.functional.max_pool2d"),
    (torch.nn.LayerNorm, "torch.nn.LayerNorm"),
    (torch.nn.LayerNorm(2), "torch.nn.LayerNorm"),
    (torch.ops.aten.add, "torch.ops.aten.add"),
    (torch.ops.aten.add.Tensor, "torch.ops.aten.add.Tensor"),
    (torch.fft.fft, "torch.fft.fft"),
    (torch.special.log_ndtr, "torch.special.log_ndtr"),
    (torch.sparse.mm, "torch.sparse.mm"),
    (jnp.tanh, "jax.numpy.tanh"),
    (jnp.add, "jax.numpy.add"),
    (jax.nn.swish, "jax.nn.silu"),
    (jax.lax.max, "jax.lax.max"),
]


@pytest.fixture
def without_sources(monkeypatch):
    monkeypatch.setenv("DTYPEMATRIX_SOURCES", "none")
    api.sources.cache_clear()
    yield
    api.sources.cache_clear()


@pytest.mark.parametrize(("thing", "name"), NAMED, ids=[name for _, name in NAMED])
def test_an_op_object_is_the_name_that_a_user_would_type(thing, name):
    assert sort_out([thing, torch.half, "cpu"], None, None) == ([name], torch.half, "cpu")
    assert sort_out(["mul", thing, [thing]], "half", None).ops == ["mul", name, name]


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_function_of_each_record_means_what_its_name_means(framework):
    import jax.scipy.linalg  # noqa: F401
    import torch.nn.attention.flex_attention  # noqa: F401

    functions = [each.function for each in recorded_ops(framework).values() if each.function]
    of_one_op = [name for name in functions if functions.count(name) == 1]
    by_object = [resolve_op(op_name(eval(name)), catalogue_names()) for name in of_one_op]
    assert len(by_object) > 30
    assert by_object == [resolve_op(name, catalogue_names()) for name in of_one_op]


def test_a_function_of_a_framework_is_not_taken_for_the_test(without_sources):
    @requires(F.layer_norm)
    def test(dtype, device):
        return "ran"

    @requires
    def bare(dtype, device):
        return "ran too"

    assert (test("half", "meta"), bare("half", "meta")) == ("ran", "ran too")


def test_an_op_object_shows_the_framework(without_sources):
    answer = supports(jax.lax.max, "half", "meta")
    assert (answer.framework, answer.op) == ("jax", "maximum")


class OwnNorm(torch.nn.LayerNorm):
    pass


@pytest.mark.parametrize("thing", [OwnNorm, OwnNorm(2), functools.partial(torch.add, alpha=2), lambda x: x])
def test_a_users_own_subclass_or_wrapper_is_not_taken_for_an_op(thing):
    with pytest.raises(BadInput, match="is not one of a framework's own ops"):
        supports(thing, dtype="half")


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(torch.qint8, "qint8"), (torch.bits8, "bits8"), (jnp.int2, "int2"), (torch.HalfTensor, "float16")],
)
def test_a_real_dtype_is_never_a_typo(without_sources, dtype, name):
    answer = supports("add", dtype, "meta")
    assert (answer.dtype, answer.status, answer.action) == (name, "unknown", "run")


def test_an_object_that_is_no_dtype_is_still_an_error(without_sources):
    with pytest.raises(BadName, match="Unknown dtype 'cpu'"):
        supports("add", dtype=torch.device("cpu"), device="meta")


def test_naming_an_object_imports_nothing():
    before = set(sys.modules)
    for thing, _ in NAMED:
        op_name(thing)
    assert set(sys.modules) == before


def test_a_function_with_variants_and_a_backward_kernel_mean_what_they_do_elsewhere(monkeypatch):
    monkeypatch.setenv("DTYPEMATRIX_SOURCES", "snapshot")
    monkeypatch.setenv("DTYPEMATRIX_SNAPSHOT", str(next(REPORTS.glob("torch-2.13.0-x86_64-*"))))
    api.sources.cache_clear()
    pad = supports(F.pad, torch.bool, "cpu")
    gradient = supports(torch.ops.aten.gelu_backward.default, torch.bool, "cpu")
    api.sources.cache_clear()
    assert (pad.op, len(pad.variants), gradient.op, gradient.mode) == ("pad", 5, "gelu", "backward")
