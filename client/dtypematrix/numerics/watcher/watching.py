"""Following a run through its steps: converting it on the way, having it observed, and stopping it."""

from __future__ import annotations

import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, Callable

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ...workload.recorder.describing import dtype_name
from ...workload.recorder.functions import opened
from ...workload.recorder.hiding import wrap
from ...workload.recorder.journal import CallJournal
from ...workload.recorder.places import calling_frame, place_of
from .containers import named_tensors
from .converting import Converter
from .costs import Meter
from .draws import draw_as_in_float32, seed
from .eager import run_eagerly
from .failures import CallWatcher, described_failure
from .models import Models, has_weights, is_known, outermost_method
from .observing import Observer
from .plan import RunPlan
from .stopping import StoppingPoint
from .tracing import Tracer

# A program that has an optimiser may evaluate its model, or gather gradients, for a long time before it uses it.
_MOST_CALLS_IN_A_STEP = 200
_OF_SEVERAL_PROCESSES = "Several processes called a model. All were converted, and the first was measured."
_OF_A_METHOD = "The program calls {}, and not the model. Each module that this calls had its inputs converted."


def _is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def _is_the_first_process(folder: str) -> bool:
    """Of those that call a model. The others are converted and stopped alike, and not measured."""
    if _is_distributed() and torch.distributed.get_rank():
        return False
    try:
        os.mkdir(os.path.join(folder, "claimed"))
    except FileExistsError:
        return False
    return True


def _dtype_of_its_own_autocast(device: str) -> str | None:
    empty = torch.empty(0, 0, dtype=torch.float32, device=device)
    dtype = (empty @ empty).dtype
    return None if dtype == torch.float32 else dtype_name(dtype)


class Watcher:
    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        self._journal = CallJournal(plan.folder)
        self._stack = ExitStack()
        self._models = Models()
        self._converter = Converter(plan)
        self._meter = Meter()
        self._calls = None if plan.passes_over is None else CallWatcher(plan)
        self._has_begun = False
        # Only in the process that is measured.
        self._observer: Observer | None = None
        # Those that are being called, outermost first.
        self._modules: list[Any] = []
        self._is_in_a_model = False
        self._is_in_a_backward_pass = False
        self._has_an_optimiser = False
        self._stopping_point = StoppingPoint(plan.steps)
        self._step = 1
        self._step_has_a_backward_pass = False
        self._calls_in_the_step: Counter[int] = Counter()
        self._updates_in_the_step: set[int] = set()

    def start(self) -> None:
        seed()
        draw_as_in_float32(self._stack, self._journal)
        run_eagerly(self._stack, self._journal)
        wrap(self._stack, torch.nn.Module, "_call_impl", self._call_a_module)
        wrap(self._stack, torch.nn.parallel.DistributedDataParallel, "__init__", self._distribute)
        wrap(self._stack, torch.optim.Optimizer, "__init__", self._make_an_optimiser)
        wrap(self._stack, torch.autograd, "backward", self._go_backward)
        register_optimizer_step_pre_hook(self._before_an_update)
        register_optimizer_step_post_hook(self._after_an_update)
        if self._calls:
            self._calls.start()

    def finish(self, error: BaseException | None) -> None:
        """The error is what ended the program."""
        if self._calls:
            self._calls.finish(error)
        if error is not None:
            self._journal.write({"failure": described_failure(error, self._calls)})
        self._note_the_end_of_a_step()
        if self._observer and self._is_measured:
            self._observer.at_the_end()

    @property
    def _is_measured(self) -> bool:
        """A fork has its parent's observer."""
        return self._observer is not None and self._observer.pid == os.getpid()

    @property
    def _tracer(self) -> Tracer | None:
        return self._observer.tracer if self._observer else None

    def _look(self, look: Callable[..., None], *args: Any) -> None:
        """With a method of the observer's, in our own time, and unseen by any mode."""
        if not self._observer or not self._is_measured:
            return
        with self._meter.paused(), torch._C._DisableTorchDispatch(), torch.no_grad():
            self._journal.guarded("a model", look, self._observer, *args)
        # Other ranks would wait for ever for one that had stopped alone.
        if self._observer.is_broken and self._plan.stops_at_once and not _is_distributed():
            self._stop()

    def _stop(self) -> None:
        """At once, since the program's own ending might publish a model of a few steps."""
        self._journal.write({"was_stopped": True})
        if self._observer and self._is_measured:
            self._observer.at_the_end()
        if self._calls:
            self._calls.finish(None)
        for child in multiprocessing.active_children():
            child.kill()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(0)

    def _note_the_end_of_a_step(self) -> None:
        if self._is_measured and (seconds := self._meter.end_the_step()) is not None:
            step = {
                "seconds": seconds,
                "peak_bytes": self._meter.peak_bytes(),
                "weight_bytes": self._models.weight_bytes(),
                "has_a_backward_pass": self._step_has_a_backward_pass,
            }
            self._journal.write({"step": step, "last_step": self._stopping_point.last_step})
        self._look(Observer.after_a_step)

    def _is_the_last_step(self) -> bool:
        if not self._plan.is_the_first:
            return self._step >= self._plan.steps
        # Ranks must stop together, and their clocks differ.
        return self._stopping_point.is_reached_after(self._step, may_look_ahead=not _is_distributed())

    def _end_the_step(self) -> None:
        self._note_the_end_of_a_step()
        if self._is_the_last_step():
            self._stop()
        self._step += 1
        self._step_has_a_backward_pass = False
        self._calls_in_the_step.clear()
        self._updates_in_the_step.clear()
        self._look(Observer.begin_a_step, self._step)

    def _begin(self) -> None:
        self._has_begun = True
        if not _is_the_first_process(self._plan.folder):
            self._journal.note("note", _OF_SEVERAL_PROCESSES)
            return
        self._observer = Observer(self._plan, self._journal, self._models, self._modules)
        if self._tracer:
            self._tracer.__enter__()

    def _convert_new_models(self) -> None:
        if not self._has_begun:
            self._begin()
        with self._meter.paused():
            for model in self._models.new_ones(with_weights=not self._plan.has_no_weights):
                self._look(Observer.before_a_conversion, model)
                with self._tracer.converting() if self._tracer else nullcontext():
                    self._converter.convert_a_model(model)

    def _is_a_model(self, module: Any) -> bool:
        method = outermost_method()
        if torch.utils.data.get_worker_info() or (method and method.name.endswith(".__init__")):
            return False
        if has_weights(module) or self._plan.has_no_weights:
            return True
        self._journal.note("calls_a_weightless_module", "yes")
        return False

    @contextmanager
    def _noting_a_failure(self) -> Iterator[None]:
        """The program may catch it, and then end with no traceback."""
        try:
            yield
        except Exception as error:
            self._journal.write({"raised": described_failure(error, self._calls)})
            raise

    def _call_a_module(self, original: Any, module: Any, /, *args: Any, **options: Any) -> Any:
        # Reading a weight that has a parametrisation calls a module.
        is_a_weight = type(module).__name__ == "ParametrizationList"
        is_inner = self._is_in_a_model or self._is_in_a_backward_pass or is_a_weight
        if not is_inner and self._is_a_model(module):
            return self._call_a_model(original, module, (args, options))
        if not is_inner:
            args, options = self._converter.inputs_of_another_module(module, (args, options))
        if not self._tracer:
            return original(module, *args, **options)
        self._modules.append(module)
        try:
            return original(module, *args, **options)
        finally:
            self._modules.pop()

    def _call_a_model(self, original: Any, module: Any, arguments: Any) -> Any:
        most_calls = _MOST_CALLS_IN_A_STEP if self._has_an_optimiser else 1
        if self._updates_in_the_step or self._calls_in_the_step[id(module)] >= most_calls:
            self._end_the_step()
        if not is_known(module):
            self._convert_new_models()
        self._calls_in_the_step[id(module)] += 1
        tensors = (*module.parameters(), *(each for _, each in named_tensors(arguments)))
        device = next((each.device for each in tensors if not each.is_meta), torch.device("cpu"))
        if not self._models.called:
            self._meter.start_on(device)
        with self._meter.paused(), torch._C._DisableTorchDispatch():
            if self._models.note_a_call(module):
                self._stopping_point.note_a_new_model(self._step)
            own_autocast = _dtype_of_its_own_autocast(device)
        self._journal.note("device", device.type)
        if own_autocast and self._plan.is_as_written:
            self._journal.note("autocast", own_autocast)

        method = outermost_method()
        # Within `generate`, which takes tokens, any float32 tensor is one that the model has made itself.
        is_given_data = method is None or method.takes_floats
        if method and method.takes_floats:
            self._journal.note("note", _OF_A_METHOD.format(method.name))
        if is_given_data and any(each.is_floating_point() for _, each in named_tensors(arguments)):
            self._journal.note("takes_floats", "yes")

        self._meter.begin_work()
        with (
            self._noting_a_failure(),
            self._converter.around_a_call(device.type, is_in_its_own_autocast=bool(own_autocast)),
        ):
            args, options = self._converter.inputs_of_a_model(arguments) if is_given_data else arguments
            self._is_in_a_model = True
            try:
                result = self._call_a_module(original, module, *args, **options)
            finally:
                self._is_in_a_model = False
        self._meter.end_work()
        self._look(Observer.after_a_call, module, arguments, result)
        return result

    def _distribute(self, original: Any, *args: Any, **options: Any) -> None:
        """It lays out its buckets by the weights' dtypes, so they are converted first."""
        self._convert_new_models()
        original(*args, **options)

    def _make_an_optimiser(self, original: Any, optimiser: Any, /, *args: Any, **options: Any) -> None:
        """Its state is made in the weights' dtypes, so they are converted first."""
        original(optimiser, *args, **options)
        self._has_an_optimiser = True
        self._convert_new_models()
        self._converter.convert_an_optimiser(optimiser)
        if self._is_measured:
            frame = calling_frame()
            self._journal.write({"optimiser": {"where": place_of(frame), "path": frame.f_code.co_filename}})

    def _go_backward(self, original: Any, tensors: Any, *args: Any, **options: Any) -> None:
        if self._calls:
            # Or torch would hand the call to the mode, and the mode back to us.
            original = opened(original, "backward")
        if self._is_in_a_backward_pass or self._is_in_a_model or not self._models.called:
            original(tensors, *args, **options)
            return
        self._converter.leave_autocast()
        self._journal.note("has_a_backward_pass", "yes")
        self._step_has_a_backward_pass = True
        is_a_loss = isinstance(tensors, torch.Tensor) and tensors.numel() == 1
        if is_a_loss:
            self._look(Observer.before_a_backward_pass, tensors)
        self._is_in_a_backward_pass = True
        try:
            with self._noting_a_failure():
                if self._plan.backward_line and is_a_loss:
                    self._converter.run_the_backward_line(tensors)
                else:
                    original(tensors, *args, **options)
        finally:
            self._is_in_a_backward_pass = False
        self._meter.end_work()
        if not self._has_an_optimiser:
            self._stopping_point.note_training(self._step)
            self._look(Observer.after_a_backward_pass)

    def _before_an_update(self, optimiser: Any, *_: Any) -> None:
        self._converter.leave_autocast()
        if id(optimiser) in self._updates_in_the_step:
            self._end_the_step()
        self._look(Observer.before_an_update, optimiser)

    def _after_an_update(self, optimiser: Any, *_: Any) -> None:
        self._meter.end_work()
        self._updates_in_the_step.add(id(optimiser))
        self._stopping_point.note_training(self._step)
        self._look(Observer.after_an_update, optimiser)
