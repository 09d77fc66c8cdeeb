"""Seeing every kernel's result, in the backward pass and the optimiser too. A verdict never rests on such a run."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from ...workload.recorder.describing import layout_of
from ...workload.recorder.journal import CallJournal
from ...workload.recorder.places import calling_frame
from .blaming import CAST, Blame, Judgement, TensorStanding
from .models import ModuleName, name_of
from .own_error import Repetition, is_narrow, results_of, tensors_of
from .plan import RunPlan
from .profile import Profile
from .sites import CallSite, names_in
from .stored import Writer, read_all
from .summaries import FEW_BUCKETS, Summary, has_numbers, summarise
from .updates import UpdateLosses

# Each takes about 2 kB.
_MOST_RESULTS = 200_000
# They give memory that holds anything, or another handle on the same values.
_WITHOUT_VALUES = ("empty", "new_empty", "resize", "set", "_unsafe_view", "lift_fresh", "_local_scalar_dense")
# They take lists, and treat each position alone.
_OVER_LISTS = ("_foreach_", "_fused_adam", "_fused_sgd", "_fused_adagrad")
_CONVERSION = "conversion"


def _storage(tensor: Any) -> Any:
    """Views share it. A weak reference keeps its address from being used again."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return StorageWeakRef(tensor.untyped_storage()) if is_plain else None


def _at(position: int, arguments: Sequence[Any]) -> list[Any]:
    return [each[position : position + 1] if isinstance(each, (list, tuple)) else each for each in arguments]


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, plan: RunPlan, journal: CallJournal, modules: Sequence[Any]) -> None:
        """`modules` is kept up to date with those that are being called."""
        super().__init__()
        assert plan.trace is not None
        self._journal = journal
        self._modules = modules
        self._noticeable = plan.limits["outputs"] / 4
        self._writer = Writer(plan.trace) if plan.is_as_written else None
        self._originals = {} if plan.is_as_written else read_all(plan.trace)
        self._counts: Counter[object] = Counter()
        self._results = 0
        self._standings: dict[Any, TensorStanding] = {}
        # By the numbers of the nodes that they made for the backward pass.
        self._forward_sites: dict[int, CallSite] = {}
        self._names: dict[tuple[object, int], dict[str, str]] = {}
        self._calls: dict[CallSite, list[dict[str, Any]]] = {}
        self._weights: set[Any] = set()
        self._phase: str | None = None
        # A fork, such as a DataLoader's worker, keeps the mode.
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._updates = UpdateLosses()
        self.profile = Profile(getattr(torch, plan.dtype, torch.float32))
        self.step = 1
        self.blamed: CallSite | None = None

    @contextmanager
    def converting(self) -> Iterator[None]:
        self._phase = _CONVERSION
        try:
            yield
        finally:
            self._phase = None

    def begin_an_update(self, weights: Sequence[Any]) -> None:
        self._weights = set(map(_storage, weights))

    def end_an_update(self) -> None:
        self._weights = set()

    def _site(self, op: str) -> CallSite:
        node = torch._C._current_autograd_node()
        # A checkpoint calls its modules again within the backward pass.
        if node is not None and not torch.is_grad_enabled() and node._sequence_nr() in self._forward_sites:
            forward = self._forward_sites[node._sequence_nr()]
            return forward._replace(op=op, phase="backward", forward_op=forward.op)
        frame = calling_frame()
        module = name_of(self._modules[-1]) if self._modules else ModuleName()
        phase = "forward" if self._modules else "backward" if node else "optimiser" if self._weights else "program"
        site = CallSite(frame.f_code, frame.f_lineno or 0, module, op, self._phase or phase)
        self._forward_sites.setdefault(torch._C._autograd._get_sequence_nr() - 1, site)
        if not self._writer and (site.code, site.line) not in self._names:
            self._names[site.code, site.line] = names_in(frame)
        return site

    def _original(self, site: CallSite, result: Any, got: Summary) -> Summary | None:
        """The same op on the same line, for the same time. A cast may do nothing in one run, so it has no match."""
        if site.op == CAST:
            return None
        place = (self.step, site.code.co_name, site.line, site.module.path, site.op, site.phase, tuple(result.shape))
        self._counts[place] += 1
        if self._writer:
            self._writer.add((place, self._counts[place]), got)
        original: Summary | None = self._originals.pop((place, self._counts[place]), None)
        return original

    def _standing_in(self, site: CallSite, tensor: Any) -> TensorStanding | None:
        """What went wrong in converting a weight is told at the line that uses it."""
        standing = self._standings.get(_storage(tensor))
        if standing is None or standing.rounded_at.phase != _CONVERSION:
            return standing

        def moved(blame: Blame | None) -> Blame | None:
            return blame and blame._replace(site=site, values={**blame.values, "is_of_a_weight": True})

        blames = {name: moved(getattr(standing, name)) for name in ("blame", "nonfinite", "zeros")}
        return standing._replace(rounded_at=site, is_a_weight=True, **blames)  # type: ignore[arg-type]

    def _keep(self, result: Any, standing: TensorStanding) -> None:
        storage = _storage(result)
        if storage is None:
            return
        earlier = self._standings.get(storage)
        is_a_part = result.numel() * result.element_size() < result.untyped_storage().nbytes()
        if not (is_a_part and earlier and (earlier.gravity, earlier.error) > (standing.gravity, standing.error)):
            self._standings[storage] = standing

    def _note(self, name: str, op: Any, arguments: Any, returned: Any, repetition: Repetition | None) -> None:
        site = self._site(name)
        tensors = tensors_of(arguments)
        # copy_ and fill_ keep nothing of what was there.
        sources = tensors[1:] if name in ("copy", "fill", "zero") else tensors
        inputs = [standing for each in sources if (standing := self._standing_in(site, each))]
        for number, result in enumerate(results_of(op, arguments[0], arguments[1], returned)):
            if not has_numbers(result):
                continue
            self._results += 1
            got = summarise(result, FEW_BUCKETS)
            original = self._original(site, result, got)
            if repetition is None:
                continue
            exact = partial(repetition.exact, number, result)
            judgement = Judgement(site, result, (got, original), inputs, repetition, exact)
            standing = judgement.standing(self._noticeable)
            if _storage(result) in self._weights:
                self._updates.note(site, repetition.operands_like(result)[0], judgement.exact, got, inputs)
            if standing.blame and standing.blame.site == site:
                self._calls[site] = [layout_of(each) for each in tensors[:8]]
            self._keep(result, standing)
            if original:
                self.profile.note(
                    self.step, site, self._modules, got, original, inputs, is_narrow=is_narrow(result.dtype)
                )

    def _call(self, name: str, op: Any, args: Any, options: Any) -> Any:
        repetition = None if self._writer else Repetition(op, args, options)
        returned = op(*args, **options)
        # Each device's backward pass has a thread of its own.
        with self._lock:
            self._journal.guarded(name, self._note, name, op, (args, options), returned, repetition)
        return returned

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        name = op.overloadpacket.__name__.rstrip("_")
        if op.is_view or name.startswith(_WITHOUT_VALUES) or self._results > _MOST_RESULTS or self._pid != os.getpid():
            return op(*args, **options)
        if not name.startswith(_OVER_LISTS) or any(isinstance(each, torch.Tensor) and each.dim() for each in args):
            return self._call(name, op, args, options)
        # One weight at a time, so that each has its own blame, and few copies are held.
        name = name.replace("_foreach_", "")
        parts = [self._call(name, op, _at(position, args), options) for position in range(len(args[0]))]
        return None if op._schema.is_mutable else [part[0] for part in parts]

    def _described(self, blame: Blame) -> dict[str, Any]:
        self.blamed = blame.site
        last = blame.magnifier if blame.magnifier and blame.magnifier.code is blame.site.code else blame.site
        names = {**self._names.get((last.code, last.line), {}), **self._names.get(blame.site[:2], {})}
        return {
            "cause": blame.cause,
            "site": blame.site.described(),
            "magnifier": blame.magnifier and blame.magnifier.described(),
            "names": names,
            "operands": self._calls.get(blame.site, []),
            **blame.values,
        }

    def fault_of(self, tensor: Any) -> dict[str, Any] | None:
        # The tensor may be a weight that no call has used.
        frame = calling_frame()
        here = CallSite(frame.f_code, frame.f_lineno or 0, ModuleName(), "", "program")
        standing = self._standing_in(here, tensor)
        if standing is None:
            return None
        # An error too small to notice in logits may be large in their probabilities.
        last_rounding = Blame("lost digits", standing.rounded_at, {"exact": standing.largest, "error": standing.error})
        return self._described(standing.blame or standing.nonfinite or last_rounding)

    def fault_of_the_updates(self, error: float) -> dict[str, Any] | None:
        blame = self._updates.blame_for(error)
        return self._described(blame) if blame else None
