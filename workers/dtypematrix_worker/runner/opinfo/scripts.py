"""A call of an entry as the lines of a repro script."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from ..frameworks.torch_adapter import TorchAdapter
from ..judge import distributions
from ..judge.calls import Call, Context, Form, Layout
from ..scripts import literal, narrowing, tensor_source, wrapped
from .arguments import CARRIERS, LAYOUT_SOURCES, build, plain, unarranged
from .evaluation import Subject
from .modules import ModuleEntry
from .settings import CallSource
from .tensors import as_array, name_of, outputs_in, whole_storage, wide_of, widened

_AS_A_LIST = "[torch.as_tensor(each) for each in torch.utils._pytree.tree_flatten(result)[0] if each is not None]"
_GRADIENTS = (
    "result = [each for each in torch.autograd.grad({}, inputs, upstream, allow_unused=True) if each is not None]"
)
_UNEVEN_UPSTREAM = "(2.0 ** (torch.arange({0}.numel()) % 3 - 1)).reshape({0}.shape)"
_EVEN_UPSTREAM = "torch.ones({0}.shape)"
_CATALOGUE = "from torch.testing._internal.common_methods_invocations import op_db"


def _tensor_source(tensor: Any, repeats: tuple[int, ...] | None = None) -> str:
    if tensor.layout != torch.strided:
        blocks = f", blocksize={tuple(tensor.values().shape[-2:])}" if "sparse_b" in str(tensor.layout) else ""
        return f"{_tensor_source(widened(tensor).to(tensor.dtype))}.to_sparse(layout={tensor.layout}{blocks})"
    name = name_of(tensor.dtype)
    stored = tensor if repeats else whole_storage(tensor)
    is_plain = name in TorchAdapter.plain_dtypes
    numbers = as_array(stored) if is_plain else stored.view(CARRIERS[tensor.element_size()]).numpy()
    source = tensor_source(TorchAdapter, name, numbers, repeats)
    if stored is tensor:
        return source
    return f"{source}.as_strided({list(tensor.shape)}, {list(tensor.stride())}, {tensor.storage_offset()})"


def _operand_lines(call: Call, position: int, dtype: Any) -> Iterator[str]:
    name = f"x{position}"
    operand = call.operands[position]
    if operand.same_as is not None:
        yield f"{name} = x{operand.same_as}"
        return
    tensor = unarranged(call, position, dtype)
    yield wrapped(f"{name} = {_tensor_source(tensor, operand.repeats)}")
    is_a_lone_row = operand.layout is Layout.PADDED_ROWS and len(operand.values) == 1
    if operand.layout is not Layout.CONTIGUOUS and not is_a_lone_row:
        laid_out = f"{name} = {LAYOUT_SOURCES[operand.layout].format(name)}"
        if name_of(tensor.dtype) in TorchAdapter.plain_dtypes:
            yield laid_out
        else:
            yield f"{name} = {name}.view({CARRIERS[tensor.element_size()]})\n{laid_out}.view({tensor.dtype})"


def _spellings(name: str, form: Form) -> Iterator[str]:
    """Ways to write the op that need only torch. Many entries wrap their op, so each has to be tried."""
    function = name if name.startswith("torch.") else f"torch.{name}"
    if form is Form.IN_PLACE:
        yield f"torch.Tensor.{name}_"
        yield f"(lambda *args, **kwargs: {function}(*args, **kwargs, inplace=True))"
        return
    yield function
    yield f"torch.Tensor.{name}"
    yield f"torch.Tensor.{name}_"
    yield f"torch.ops.aten.{name}"
    yield f"(lambda x: x.{name})"


def _results(function: Any, call: Call, dtype: Any, via: Any) -> list[Any]:
    args, kwargs = build(call, dtype, via=via)
    torch.default_generator.manual_seed(0)
    return [(each.shape, as_array(each).tobytes()) for each in outputs_in(function(*args, **kwargs))]


def _spelling(subject: Subject, call: Call, dtype: Any) -> str | None:
    wanted = subject.info.inplace_variant if call.form is Form.IN_PLACE else subject.info.op
    example = plain(call, keeps_aliases=False)
    for spelling in _spellings(subject.info.name, call.form):
        with contextlib.suppress(Exception):
            function = eval(spelling, {"torch": torch})
            if function is wanted:
                return spelling
            for wide in (wide_of(dtype), torch.float64):
                with contextlib.suppress(Exception):
                    if _results(function, example, wide, dtype) == _results(wanted, example, wide, dtype):
                        return spelling
    return None


def _function_lines(subject: Subject, call: Call, dtype: Any) -> tuple[list[str], str]:
    if isinstance(subject.info, ModuleEntry):
        return [subject.info.source], "call_module"
    spelling = _spelling(subject, call, dtype)
    if spelling is not None:
        return [], spelling
    info = subject.info
    key = (info.name, info.variant_test_name)
    lookup = f"entry = next(each for each in op_db if (each.name, each.variant_test_name) == {key})"
    return [_CATALOGUE, lookup], "entry.inplace_variant" if call.form is Form.IN_PLACE else "entry.op"


def _lines_for_one_tensor(source: CallSource, function: str) -> Iterator[str]:
    if source.call.form in (Form.OUT, Form.STRIDED_OUT):
        shape, view = (
            ("(*result.shape, 2)", "[..., 0]") if source.call.form is Form.STRIDED_OUT else ("result.shape", "")
        )
        yield f"out = torch.ones({shape}).to(result){view}"
        # What the call returns may be right though `out` is not.
        yield f"{function}({source.arguments}, out=out)"
        yield "result = out"
    if source.subject.backward:
        yield f"upstream = {_upstream(source).format('result')}.to(result)"
        yield _GRADIENTS.format("result")


def _lines_for_any_result(source: CallSource, function: str) -> Iterator[str]:
    if source.call.form in (Form.OUT, Form.STRIDED_OUT):
        shape, view = ("(*each.shape, 2)", "[..., 0]") if source.call.form is Form.STRIDED_OUT else ("each.shape", "")
        yield f"rooms = [torch.ones({shape}).to(each){view} for each in {_AS_A_LIST}]"
        yield f"{function}({source.arguments}, out=rooms[0] if torch.is_tensor(result) else tuple(rooms))"
        yield "result = rooms"
    yield f"result = {_AS_A_LIST}"
    if source.subject.backward:
        yield "outputs = [each.to_dense() for each in result if each.requires_grad]"
        yield f"upstream = [{_upstream(source).format('each')}.to(each) for each in outputs]"
        yield _GRADIENTS.format("outputs")


def _upstream(source: CallSource) -> str:
    return _EVEN_UPSTREAM if source.subject.is_elementwise else _UNEVEN_UPSTREAM


def _call_lines(source: CallSource, gives_one_tensor: bool) -> Iterator[str]:
    subject, call, names = source.subject, source.call, source.names
    if subject.backward:
        wanted = [name for name, each in zip(names, call.seed.tensors) if each.requires_grad]
        yield f"inputs = [each.requires_grad_() for each in [{', '.join(wanted)}]]"
        if call.form is Form.IN_PLACE:
            aliases = [name for name, each in zip(names, call.operands) if each.same_as == 0]
            yield " = ".join(["x0", *aliases, "x0.clone()"])
    lookup, function = _function_lines(subject, call, source.dtype)
    yield from lookup
    yield from (f"from {each.__module__} import {each.__name__}" for each in source.types)
    yield from (f"{name} = {literal(each)}" for name, each in source.scalars.items())
    yield replace(source, function=function).statements()
    if call.context is Context.CAST_AFTER and source.result and not source.result.is_integral:
        yield narrowing(TorchAdapter, source.result)
    yield from (_lines_for_one_tensor if gives_one_tensor else _lines_for_any_result)(source, function)


def lines_of(source: CallSource, draws_many: bool, gives_one_tensor: bool) -> list[str]:
    """They leave the outputs in the list `result`. A forward call that is known to give one tensor leaves that."""
    call = source.call
    passed = [position for position, each in enumerate(call.operands) if not each.is_made_inside]
    lines = [line for position in passed for line in _operand_lines(call, position, source.dtype)]
    lines += [f"torch.set_num_threads({call.threads})"] if call.threads else []
    lines += _call_lines(source, gives_one_tensor)
    if not draws_many:
        return lines
    body = [f"    {part}" for line in lines for part in line.splitlines()]
    loop = ["draws = []", f"for _ in range({distributions.CALLS}):", *body, "    draws.append(result[0].cpu())"]
    return [*loop, "result = [torch.stack(draws)]"]
