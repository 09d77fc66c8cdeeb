"""Converting the program. The lines that are run here are the very lines that a fix offers."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

import torch

from .containers import converted, named_tensors
from .plan import RunPlan

_FILE_OF_THE_LINES = "<dtypematrix>"


def _run(lines: str, **names: Any) -> None:
    exec(compile(lines, _FILE_OF_THE_LINES, "exec"), {"torch": torch, **names})


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _codes_in(each)


def _edit(path: str, text: str, line: int) -> None:
    """The file stays as it is, and the function that holds the line gets the code of the new text."""
    named = [each for each in _codes_in(compile(text, path, "exec", dont_inherit=True)) if each.co_name.isidentifier()]
    codes = {(each.co_name, each.co_firstlineno): each for each in named if each.co_firstlineno <= line}
    for function in gc.get_objects():
        if type(function) is FunctionType:
            code = codes.get((function.__code__.co_name, function.__code__.co_firstlineno))
            if code and os.path.abspath(function.__code__.co_filename) == path:
                function.__code__ = code


class Converter:
    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        # If this torch lacks it, the lines that convert the model raise.
        self._dtype = getattr(torch, plan.dtype, None)
        # The block that stays open from the model's call until the backward pass, and so holds the loss.
        self._open_block: Any = None

    def convert_a_model(self, model: Any) -> None:
        # The first call may be under inference mode, where weights that are converted could never be trained.
        with torch.inference_mode(any(each.is_inference() for each in model.parameters())):
            _run(self._plan.model_lines, model=model)
        if self._plan.edit:
            _edit(*self._plan.edit)

    def convert_an_optimiser(self, optimiser: Any) -> None:
        _run(self._plan.optimiser_lines, optimizer=optimiser)

    def run_the_backward_line(self, loss: Any) -> None:
        _run(self._plan.backward_line, loss=loss)

    def inputs_of_a_model(self, arguments: Any) -> Any:
        return converted(arguments, self._dtype) if self._plan.converts_inputs else arguments

    def inputs_of_another_module(self, module: Any, arguments: Any) -> Any:
        """A loss is converted with its target. A transform of the data is not, since it gets nothing of the model's."""
        if self._plan.converts_inputs and any(each.dtype == self._dtype for _, each in named_tensors(arguments)):
            module.to(self._dtype)
            return converted(arguments, self._dtype)
        return arguments

    def _autocast(self, device: str) -> Any:
        block = torch.autocast(device, dtype=self._dtype)
        # torch only warns.
        if not block._enabled:
            raise RuntimeError(f"Autocast does not take {self._plan.dtype} on {device} in this version of torch.")
        return block

    @contextmanager
    def around_a_call(self, device: str, *, is_in_its_own_autocast: bool) -> Iterator[None]:
        if not self._plan.uses_autocast:
            yield
            return
        is_trained = self._plan.has_a_backward_pass and torch.is_grad_enabled()
        if is_trained and not self._open_block and not is_in_its_own_autocast:
            self._open_block = self._autocast(device)
            self._open_block.__enter__()
        # The end of a block of the program's, as with `enabled=False`, may have switched the open one off.
        with self._autocast(device):
            yield

    def leave_autocast(self) -> None:
        if self._open_block:
            self._open_block.__exit__(None, None, None)
            self._open_block = None
