"""The torch function mode that sees each call at the level of Python, where names hold for any device and version."""

from __future__ import annotations

import sys
import threading
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from .calls import REFUSED, Calls
from .functions import OPERATORS, name_of, opened
from .hiding import Hiding, active_modes, is_compiling, remove, wrap
from .journal import CallJournal
from .origins import OF_THE_MODEL, Origins, tensors_in
from .places import call_from, frame_of_the_statement
from .quantised import call_past_modes, is_a_primitive, is_quantised
from .refusals import Refusals, is_a_refusal
from .surroundings import Surroundings
from .widening import Widening

# They give the same values under another handle, or on another device.
_HANDLES = {"__get__", "detach", "detach_", "requires_grad_", "cpu", "cuda", "pin_memory", "share_memory_"}
_HANDLES |= {"as_subclass", "__deepcopy__", "__set__", "set_", "new", "_make_subclass", "rename"}
_GIVE_NO_TENSOR = ("torch.ops.", "torch.Tensor.numpy", "torch.Tensor.__array__")


class _Function(NamedTuple):
    name: str
    opened: Any
    is_a_handle: bool
    # Otherwise it is recorded only if it returns a tensor.
    is_always_recorded: bool
    is_a_primitive: bool


def _function(function: Any) -> _Function:
    name = name_of(function)
    is_an_operator = name in OPERATORS or name.startswith(_GIVE_NO_TENSOR)
    is_a_handle = name.rpartition(".")[2] in _HANDLES or name.startswith("torch.ops.profiler.")
    return _Function(name, opened(function, name), is_a_handle, is_an_operator, is_a_primitive(function))


def _is_watched_by_others(types: Any) -> bool:
    """A subclass of Tensor or a mode of the program's must get its turn, which an opened function would not give."""
    has_a_mode = any(type(each).__name__ != "DeviceContext" for each in active_modes())
    return has_a_mode or any(each is not torch.Tensor for each in types)


def _graphs_compiled() -> int:
    utilities = sys.modules.get("torch._dynamo.utils")
    return int(utilities.counters.get("stats", {}).get("unique_graphs", 0)) if utilities else 0


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, folder: str, widening: Widening | None, *, keeps_ranges: bool) -> None:
        super().__init__()
        self.journal = CallJournal(folder)
        self._origins = Origins()
        self._hiding = Hiding(self, self.journal)
        self._surroundings = Surroundings(self._origins, self.journal, self._hiding)
        self._calls = Calls(self.journal, self._origins, self._surroundings, keeps_ranges=keeps_ranges)
        self._refusals = Refusals(self.journal)
        self._widening = widening
        self._functions: dict[Any, _Function] = {}
        self._stack = ExitStack()
        self._graphs_at_the_start = _graphs_compiled()
        # A thread that began while we recorded keeps the mode afterwards.
        self._is_on = False

    def start(self) -> None:
        self._surroundings.watch(self._stack)
        wrap(self._stack, threading.Thread, "_bootstrap_inner", self._in_a_new_thread)
        wrap(self._stack, BaseProcess, "_bootstrap", self._in_a_new_process)
        self._hiding.watch(self._stack)
        self.__enter__()
        self._is_on = True

    def stop(self) -> None:
        self._is_on = False
        remove(self)
        self._stack.close()

    def finish(self, error: BaseException | None) -> None:
        """The error is what ended the program or the block."""
        self._refusals.note_the_end(error)
        # torch.compile may have been applied before we began.
        if _graphs_compiled() > self._graphs_at_the_start and not self._hiding.has_met_unseen_code:
            self.journal.note("gap", "Some code was compiled, so its calls are not seen.")
        self.journal.close()

    def _in_a_new_thread(self, run: Any, thread: Any) -> None:
        report_its_error = thread._invoke_excepthook

        def note_its_error(*args: Any) -> None:
            self._refusals.note_the_end(sys.exc_info()[1])
            report_its_error(*args)

        thread._invoke_excepthook = note_its_error
        with self:
            run(thread)

    def _in_a_new_process(self, bootstrap: Any, process: Any, /, *args: Any, **options: Any) -> Any:
        """multiprocessing catches the error that ends it."""
        run = process.run

        def run_and_note_its_error() -> None:
            try:
                run()
            except Exception as error:
                self._refusals.note_the_end(error)
                raise

        process.run = run_and_note_its_error
        return bootstrap(process, *args, **options)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        if is_compiling() or not self._is_on:
            return func(*args, **options)
        statement = frame_of_the_statement(func)
        function = self._known(func)
        # While torch.jit traces, our look at a shape would become part of the trace.
        if function is None or torch._C._get_tracing_state():
            return call_from(statement, func, args, options)
        if function.opened and not _is_watched_by_others(types):
            return self._run_opened(func, function, (args, options), statement)
        if not function.is_a_handle and (function.is_a_primitive or any(map(is_quantised, (*args, *options.values())))):
            # Some methods, such as `dim`, list a subclass that has had its turn and switched itself off.
            if torch._C._is_torch_function_enabled() and any(each is not torch.Tensor for each in types):
                return NotImplemented  # torch then asks the subclass, with our mode on.
            if call_past_modes:
                with self:
                    return call_past_modes(func, types, args, options)

        passed_over = None
        try:
            if self._widening and not function.is_a_handle:
                result, passed_over = self._widening.call(
                    func, (args, options), is_an_operator=function.name in OPERATORS
                )
            else:
                result = call_from(statement, func, args, options)
        except Exception as error:
            self.journal.guarded(function.name, self._note_an_error, func, function, (args, options), error, statement)
            raise
        self.journal.guarded(function.name, self._note, func, function, (args, options), result, passed_over, statement)
        return result

    def _known(self, func: Any) -> _Function | None:
        try:
            return self._functions.get(func) or self._functions.setdefault(func, _function(func))
        except Exception as error:
            self.journal.note_a_failure("an unknown function", error)
            return None

    def _note(
        self, func: Any, function: _Function, arguments: Any, result: Any, passed_over: Any, statement: FrameType
    ) -> None:
        self._origins.extend_a_loan(result, statement)
        self._calls.note_uses(arguments, result)
        if function.is_a_handle:
            self._hand_on(arguments[0], result)
        elif result is not NotImplemented and (function.is_always_recorded or any(True for _ in tensors_in(result))):
            number = self._calls.record(func, function.name, arguments, result, statement)
            if passed_over and number is not None:
                self.journal.amend(number, refused=passed_over)

    def _note_an_error(
        self, func: Any, function: _Function, arguments: Any, error: Exception, statement: FrameType
    ) -> None:
        if function.is_always_recorded and is_a_refusal(error):
            number = self._calls.record(func, function.name, arguments, REFUSED, statement)
            if number is not None:
                self._refusals.note(number, "forward", error)

    def _note_an_error_of_a_backward_pass(self, error: Exception) -> None:
        number = self._calls.in_the_backward_pass
        # One that is known came from a call in a hook or in the program's own backward function.
        if number is not None and is_a_refusal(error) and not self._refusals.is_known(error):
            self._refusals.note(number, "backward", error)

    def _run_opened(self, func: Any, function: _Function, arguments: Any, statement: FrameType) -> Any:
        is_a_backward_pass = func in (torch.autograd.grad, torch.autograd.backward)
        if is_a_backward_pass:
            self._calls.in_the_backward_pass = None
        try:
            with self:
                result = call_from(statement, function.opened, *arguments)
        except Exception as error:
            if is_a_backward_pass:
                self.journal.guarded(function.name, self._note_an_error_of_a_backward_pass, error)
            raise
        if func is torch.autograd.grad:
            for gradient in tensors_in(result):
                self._origins.set(gradient, OF_THE_MODEL)
        return result

    def _hand_on(self, args: Any, result: Any) -> None:
        if args and isinstance(result, torch.dtype):
            self._calls.note_a_read_of_the_dtype(args[0])
        elif args:
            self._origins.pass_on(args[0], result)
