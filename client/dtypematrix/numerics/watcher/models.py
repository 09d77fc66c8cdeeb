"""Finding the program's models, and the names of their parts."""

from __future__ import annotations

import gc
import inspect
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .containers import named_tensors

# On each module, so that a copy of a converted model is not taken for a new one.
_MARK = "_dtypematrix_name"


class ModuleName(NamedTuple):
    # The class of the model, the path to the module within it, and the module's own class.
    model: str = ""
    path: str = ""
    kind: str = ""


def name_of(module: Any) -> ModuleName:
    model, path = vars(module).get(_MARK, ("", ""))
    return ModuleName(model, path, type(module).__name__)


def is_known(module: Any) -> bool:
    return _MARK in vars(module)


def has_weights(module: Any) -> bool:
    return next(module.parameters(), None) is not None


class RunningMethod(NamedTuple):
    name: str
    takes_floats: bool


def outermost_method() -> RunningMethod | None:
    """Of a module, if one is running: a constructor may call a layer, and so does `generate`."""
    found = None
    frame: Any = sys._getframe()
    while frame:
        code = frame.f_code
        owner = frame.f_locals.get("self") if code.co_varnames[:1] == ("self",) else None
        if issubclass(type(owner), torch.nn.Module) and code.co_name not in ("_wrapped_call_impl", "__call__"):
            arguments = inspect.getargvalues(frame)
            values = [frame.f_locals.get(name) for name in (*arguments.args, arguments.varargs, arguments.keywords)]
            takes_floats = any(each.is_floating_point() for _, each in named_tensors(values))
            found = RunningMethod(f"{type(owner).__name__}.{code.co_name}", takes_floats)
        frame = frame.f_back
    return found


def _outermost_modules() -> list[Any]:
    # isinstance would wake the lazy objects of other libraries.
    modules = [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]
    modules = [each for each in modules if "_modules" in vars(each)]
    parts = {id(part) for each in modules for part in each._modules.values()}
    return [each for each in modules if id(each) not in parts]


class Models:
    def __init__(self) -> None:
        self._all: list[Any] = []
        # In the order of their first calls, which is the same in every run.
        self.called: list[Any] = []

    def new_ones(self, *, with_weights: bool) -> Iterator[Any]:
        """A model is a module that is part of no other."""
        for model in _outermost_modules():
            parts = [each for each in model.modules() if each._parameters] if with_weights else [model]
            is_new = not all(map(is_known, parts)) and (has_weights(model) or not with_weights)
            for path, module in model.named_modules():
                if is_new or (parts and not is_known(module)):
                    vars(module)[_MARK] = (type(model).__name__, path)
            if is_new:
                self._all.append(model)
                yield model

    def note_a_call(self, module: Any) -> bool:
        """Whether it is some model's first. The module may be a part of a model, or a wrapper around one."""
        parts = set(map(id, module.modules()))
        before = len(self.called)
        for model in self._all:
            if not any(model is each for each in self.called) and not parts.isdisjoint(map(id, model.modules())):
                self.called.append(model)
        return len(self.called) > before

    def never_called(self) -> list[str]:
        called = set(map(id, self.called))
        return sorted({type(each).__name__ for each in self._all if id(each) not in called})

    def weights(self) -> list[tuple[str, Any]]:
        return [each for model in self.called for each in model.named_parameters()]

    def names_of_weights(self) -> dict[int, str]:
        """By their ids. With a closure, an optimiser's step begins before its model is called."""
        return {id(each): name for model in self._all for name, each in model.named_parameters()}

    def weight_bytes(self) -> int:
        weights = {id(each): each for _, each in self.weights() if not torch.nn.parameter.is_lazy(each)}
        return sum(each.numel() * each.element_size() for each in weights.values())

    def buffers(self) -> list[tuple[str, Any]]:
        return [each for model in self.called for each in model.named_buffers()]
