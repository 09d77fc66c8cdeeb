"""A call's arguments in words, for a report."""

from __future__ import annotations

from typing import Any

from ..judge.calls import Call, Form, Layout
from .arguments import Arguments, unarranged, with_tensors
from .tensors import as_array, name_of

_VALUES_SHOWN = 4
_LONGEST = 2000
_FORMS = {Form.IN_PLACE: "in place: ", Form.OUT: "with out=: ", Form.STRIDED_OUT: "with a strided out=: "}


class Verbatim(str):
    """Text that appears without quotes inside a printed list."""

    def __repr__(self) -> str:
        return str(self)


def argument_list(arguments: Arguments) -> str:
    args, kwargs = arguments
    return ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])


def _operand(call: Call, position: int, dtype: Any, row: int | None) -> str:
    operand = call.operands[position]
    if operand.same_as is not None:
        return "the same tensor"
    tensor = unarranged(call, position, dtype)
    values = as_array(tensor).ravel()
    if row is not None:
        return f"{values[row].item()!r} ({name_of(tensor.dtype)})"
    shown = [repr(each) for each in values[:_VALUES_SHOWN].tolist()]
    if operand.size > _VALUES_SHOWN:
        shown.append("...")
    details = [name_of(tensor.dtype), f"shape {'x'.join(map(str, operand.shape)) or '0-dim'}"]
    if operand.layout is not Layout.CONTIGUOUS:
        details.append(operand.layout.name.lower().replace("_", " "))
    return f"[{', '.join(shown)}] ({', '.join(details)})"


def describe(call: Call, dtype: Any, row: int | None = None) -> str:
    """Given a row of an elementwise call, only that row's inputs."""
    operands = [Verbatim(_operand(call, position, dtype, row)) for position in range(len(call.operands))]
    threads = {None: "", 1: "in one thread: "}.get(call.threads, f"in {call.threads} threads: ")
    text = threads + _FORMS.get(call.form, "") + argument_list(with_tensors(call, operands, dtype))
    return text[:_LONGEST]
