"""Looking at a run between the calls of its model, and writing down how far it is from the original."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from ...workload.recorder.describing import dtype_name
from ...workload.recorder.journal import CallJournal
from ...workload.recorder.places import calling_frame, place_of
from .comparing import Comparer, RunComparison, Tensors, holds_logits
from .containers import named_tensors
from .models import Models, name_of
from .plan import RunPlan
from .summaries import has_numbers
from .tracing import Tracer


class Observer:
    def __init__(self, plan: RunPlan, journal: CallJournal, models: Models, modules: Sequence[Any]) -> None:
        """`modules` is kept up to date with those that are being called."""
        self._plan = plan
        self._journal = journal
        self._models = models
        self._comparer = Comparer(plan)
        self._step = 1
        # By the ids of the modules.
        self._steps_with_calls: dict[int, set[int]] = {}
        self._open_to_updates_by_hand: Tensors = []
        self.pid = os.getpid()
        self.is_broken = False
        self.tracer = Tracer(plan, journal, modules) if plan.trace else None

    def begin_a_step(self, step: int) -> None:
        self._step = step
        if self.tracer:
            self.tracer.step = step

    def _note(self, comparison: RunComparison | None, tensors: Tensors) -> None:
        if comparison is None:
            return
        entry: dict[str, Any] = {"measure": {**comparison._asdict(), "where": place_of(calling_frame())}}
        is_the_first_to_break = comparison.is_broken and not self.is_broken and not self._plan.is_as_written
        if is_the_first_to_break and self.tracer:
            if comparison.what == "updates" and not comparison.nonfinite:
                entry["fault"] = self.tracer.fault_of_the_updates(comparison.error or 0)
            else:
                entry["fault"] = self.tracer.fault_of(tensors[comparison.position][1])
        self._journal.write(entry)
        self.is_broken |= is_the_first_to_break

    def _compare(self, what: str, tensors: Tensors, *, has_a_limit: bool = True) -> None:
        tensors = [(name, each) for name, each in tensors if has_numbers(each)]
        comparison = self._comparer.compare(self._step, what, tensors)
        if comparison and not has_a_limit:
            comparison = comparison._replace(error=None, limit=None)
        self._note(comparison, tensors)

    def _compare_gradients(self, weights: Tensors) -> None:
        self._compare("gradients", [(name, each.grad) for name, each in weights if each.grad is not None])

    def _weights_of(self, optimiser: Any) -> Tensors:
        names = self._models.names_of_weights()
        weights = [each for group in optimiser.param_groups for each in group["params"] if has_numbers(each)]
        return [(names.get(id(each), f"weight {number}"), each) for number, each in enumerate(weights)]

    def before_a_conversion(self, model: Any) -> None:
        weights = {name: each for name, each in model.named_parameters() if has_numbers(each)}
        dtypes: Counter[str] = Counter()
        for each in weights.values():
            dtypes[dtype_name(each.dtype)] += each.numel()
        described = {
            "name": type(model).__name__,
            "dtypes": dtypes,
            "weights": {name: each.numel() for name, each in weights.items()},
            "modules": [path for path, _ in model.named_modules()],
        }
        self._journal.write({"model": described})

    def after_a_call(self, module: Any, arguments: Any, result: Any) -> None:
        name = name_of(module)
        self._comparer.note_a_call(self._step, name.path, arguments)
        dtypes = {dtype_name(each.dtype) for _, each in self._models.weights()}
        if self._plan.converts_inputs and dtypes and self._plan.dtype not in dtypes:
            self._journal.note("gap", "The program undoes the conversion: it sets its weights' dtype later on.")
        whose = f"the result of {name.path or name.kind}"
        tensors = [(f"{key} in {whose}" if key else whose, each) for key, each in named_tensors(result)]
        # On the way to another model, only NaN counts. A sampler's last outputs may be far out, and its picture right.
        steps = self._steps_with_calls.setdefault(id(module), set())
        steps.add(self._step)
        is_on_the_way = len(steps) > self._plan.asked_steps and not self._comparer.has_updated
        compare = partial(self._compare, has_a_limit=not is_on_the_way)
        compare("outputs", [(key, each) for key, each in tensors if each.dim()])
        compare("probabilities", [(key, each) for key, each in tensors if holds_logits(key, each)])
        compare("loss", [(key, each) for key, each in tensors if not each.dim()])

    def before_a_backward_pass(self, loss: Any) -> None:
        self._compare("loss", [("the loss", loss)])

    def _begin_an_update(self, optimiser: Any, weights: Tensors) -> None:
        self._comparer.note_the_first_weights(optimiser, weights)
        if self.tracer:
            self.tracer.begin_an_update([each for _, each in weights])

    def _end_an_update(self, optimiser: Any, weights: Tensors) -> None:
        if self.tracer:
            self.tracer.end_an_update()
        buffers = [(name, each) for name, each in self._models.buffers() if has_numbers(each)]
        for comparison in self._comparer.compare_weights(self._step, optimiser, weights, buffers):
            self._note(comparison, [*weights, *buffers])

    def after_a_backward_pass(self) -> None:
        """For a program with no optimiser, which may update its weights by hand before the step ends."""
        weights = [(name, each) for name, each in self._models.weights() if has_numbers(each) and each.requires_grad]
        self._compare_gradients(weights)
        self._begin_an_update(None, weights)
        self._open_to_updates_by_hand = weights

    def after_a_step(self) -> None:
        weights, self._open_to_updates_by_hand = self._open_to_updates_by_hand, []
        if weights:
            self._end_an_update(None, weights)

    @property
    def _updates_only_one_weight(self) -> bool:
        return self._plan.traced_weight is not None and self._step == self._plan.steps

    def _begin_to_update_one_weight(self, tracer: Tracer, weights: Tensors) -> None:
        for name, each in weights:
            if name != self._plan.traced_weight:
                each.grad = None
        tracer.begin_an_update([each for _, each in weights])

    def _end_the_update_of_one_weight(self, tracer: Tracer, weights: Tensors) -> None:
        """The others have not moved, so there is nothing to compare with the original."""
        tracer.end_an_update()
        named = [each for name, each in (*weights, *self._models.buffers()) if name == self._plan.traced_weight]
        spoilt = [each for each in named if not each.isfinite().all()]
        if spoilt and not self.is_broken and not self._plan.is_as_written:
            self._journal.write({"fault": tracer.fault_of(spoilt[0])})
            self.is_broken = True

    def before_an_update(self, optimiser: Any) -> None:
        weights = self._weights_of(optimiser)
        if self.tracer and self._updates_only_one_weight:
            self._begin_to_update_one_weight(self.tracer, weights)
        else:
            self._begin_an_update(optimiser, weights)

    def after_an_update(self, optimiser: Any) -> None:
        """The gradients too, since a closure may have made them within the step."""
        weights = self._weights_of(optimiser)
        # With the fix that makes them, these gather the updates that are too small for the weights.
        copies = getattr(optimiser, "float32_copies", {})
        updated = [(name, copies.get(each, each)) for name, each in weights]
        if self.tracer and self._updates_only_one_weight:
            self._end_the_update_of_one_weight(self.tracer, updated)
        else:
            self._compare_gradients(weights)
            self._end_an_update(optimiser, updated)

    def at_the_end(self) -> None:
        if self.tracer and not self._plan.is_as_written:
            self._journal.write({"profile": self.tracer.profile.described(self.tracer.blamed)})
        ending = {"parting": self._comparer.parting, "has_nan": self._comparer.has_nonfinite_originals}
        self._journal.write({**ending, "never_called": self._models.never_called()})
