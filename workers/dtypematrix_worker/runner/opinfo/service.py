"""The jobs that the supervisor sends for the catalogue."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any

import torch

from ..protocol import (
    CatalogueJob,
    Checked,
    Difference,
    EnterStage,
    Entries,
    EntryJob,
    ListEntries,
    Raised,
    Ran,
    Reply,
    Samples,
    Stage,
)
from ..session import fell_back
from .checking import Check
from .evaluation import Call
from .loading import catalogue_module
from .samples import Sample, chosen_samples, generating_dtypes
from .scripts import describe_arguments, script_parts
from .tensors import leaves

# Names that differ from another op's only in case take those of their kernels.
_RENAMED = {"T": "numpy_t", "H": "matrix_h"}
# In which to repeat a call after an error that is not a recognised refusal.
_CONTROLS = (torch.float64, torch.float32, torch.complex128, torch.int64, torch.bool)


def _name(info: Any) -> str:
    name = _RENAMED.get(info.name, info.name)
    return f"{name}.{info.variant_test_name}" if info.variant_test_name else name


def _use_a_cheap_seed() -> None:
    """Random ops' entries seed every kind of device on each call, recording a stack trace for each absent one."""
    if not (
        torch.cuda.is_available()
        or torch.backends.mps.is_available()
        or (hasattr(torch, "xpu") and torch.xpu.is_available())
    ):
        torch.manual_seed = torch.default_generator.manual_seed


class Catalogue:
    def __init__(self, adapter: Any) -> None:
        self._adapter = adapter
        entries = catalogue_module().op_db
        _use_a_cheap_seed()
        self._entries = {_name(info): info for info in entries}
        self._samples: dict[tuple[str, Any, bool], list[Sample]] = {}

    def handle(self, job: CatalogueJob, enter: EnterStage) -> Reply:
        if isinstance(job, ListEntries):
            return Entries({name: bool(info.supports_autograd) for name, info in self._entries.items()})
        assert isinstance(job, EntryJob)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always" if self._adapter.device.type != "cpu" else "ignore")
            dtype = getattr(torch, job.dtype)
            backward = job.backward
            samples = self._samples_for(job.entry, dtype, backward)
            calls = {each.name: Call(self._entries[job.entry], each, backward) for each in samples}
            cases = [(each.name, each.edge) for each in samples]
            if job.want == "cases":
                return Samples(cases)
            if job.want == "cell":
                return Samples(cases, [self._try(call, dtype, caught) for call in calls.values()])
            assert job.case is not None
            call = calls[job.case]
            if job.want == "control":
                return self._control(call, dtype)
            if job.want == "script":
                return script_parts(call, dtype)
            return self._run(call, dtype, enter, caught)

    def _samples_for(self, entry: str, dtype: Any, backward: bool) -> list[Sample]:
        if any(key[0] != entry for key in self._samples):
            self._samples.clear()
        for source in generating_dtypes(dtype, backward):
            key = (entry, source, backward)
            if key not in self._samples:
                found = chosen_samples(self._entries[entry], source, backward)
                self._samples[key] = [each for each in found if not backward or any(each.differentiated())]
            if self._samples[key]:
                return self._samples[key]
        return []

    def _try(self, call: Call, dtype: Any, caught: list[Any]) -> Reply:
        stages: list[Stage] = ["setup"]
        try:
            return self._run(call, dtype, stages.append, caught)
        except Exception as error:
            if not self._adapter.is_alive():
                raise
            return Raised.of(error, stages[-1])

    def _run(self, call: Call, dtype: Any, enter: EnterStage, caught: list[Any]) -> Checked:
        device = self._adapter.device
        on_cpu = device.type == "cpu"
        arguments = call.sample.arguments(dtype, None if on_cpu else device)
        self._adapter.synchronise()
        caught.clear()
        enter("call")
        outputs = call(arguments)
        self._adapter.synchronise()
        fallback = fell_back(caught)
        enter("read")
        verdict = Check(call, dtype, outputs, on_cpu).verdict()
        wrong = Difference(**verdict["wrong"]) if verdict.get("wrong") else None
        described = describe_arguments(call, dtype) if wrong else ""
        shortcut = not call.backward and _is_shortcut(arguments, outputs)
        return Checked(fallback, verdict["reference"], wrong, described, shortcut)

    def _control(self, call: Call, dtype: Any) -> Ran:
        device = self._adapter.device
        for control in _CONTROLS:
            if control != dtype:
                with contextlib.suppress(Exception):
                    call(call.sample.arguments(control, device, via=dtype))
                    self._adapter.synchronise()
                    return Ran(fallback=None)
        raise RuntimeError("it works in no dtype")


def _is_shortcut(arguments: Any, outputs: list[Any]) -> bool:
    """It was given a zero tolerance, or handed back its input or nothing, so it may have reached no kernel."""
    if any(key.endswith("tol") and isinstance(each, (int, float)) and not each for key, each in arguments[1].items()):
        return True
    inputs = [each for each in leaves(arguments) if isinstance(each, torch.Tensor) and each.layout == torch.strided]
    first = outputs[0] if outputs else None
    if first is None or first.layout != torch.strided:
        return False
    return not first.numel() or any(
        (first.dtype, first.shape) == (each.dtype, each.shape) and _bytes(first) == _bytes(each) for each in inputs[:1]
    )


def _bytes(tensor: Any) -> bytes:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    carrier = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[parts.element_size()]
    data: bytes = parts.view(carrier).cpu().numpy().tobytes()
    return data
