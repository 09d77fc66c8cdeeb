"""PyTorch, on the CPU, CUDA, ROCm, XPU and MPS."""

from __future__ import annotations

import contextlib
import importlib
import re
from types import CodeType
from typing import Any, Callable, ClassVar

import numpy as np

from ..channel import Message
from ..identity import cpu_identity, driver_details, flags, processor_name
from .adapter import NUMPY_DTYPES, Adapter, array_wire, laid_out

# The major and minor parts of an Intel GPU's hardware version, which SYCL's architecture number contains.
_INTEL_ARCHS = {(12, 60): "pvc", (12, 61): "pvc", (12, 55): "acm", (12, 56): "acm", (12, 57): "acm"}
_INTEL_ARCHS.update({(20, 1): "bmg", (20, 2): "bmg"})
_CARRIERS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64"}


def cuda_identity(properties: Any, is_hip: bool) -> Message:
    if is_hip:
        # An MI250X reports capability 9.0, as an H100 does.
        arch = getattr(properties, "gcnArchName", "").partition(":")[0]
        return {"backend": "rocm", "device_name": properties.name, "arch": arch}
    return {
        "backend": "cuda",
        "device_name": properties.name,
        "arch": f"sm{properties.major}{properties.minor}",
    }


def xpu_identity(properties: Any) -> Message:
    hardware = getattr(properties, "architecture", 0) >> 8
    major, minor = hardware >> 22 & 0x3FF, hardware >> 14 & 0xFF
    arch = _INTEL_ARCHS.get((major, minor), f"xe{major}.{minor}" if hardware else "")
    details = {"driver": properties.driver_version}
    return {"backend": "xpu", "device_name": properties.name, "arch": arch, "details": details}


def mps_identity(name: str) -> Message:
    chip = re.search(r"\bM\d+\b", name)
    return {"backend": "mps", "device_name": name, "arch": chip[0].lower() if chip else ""}


class TorchAdapter(Adapter):
    name = distribution = "torch"
    variables: ClassVar[dict[str, str | None]] = {
        # With these a missing kernel runs on the CPU, a compiler's failure is hidden, or float32 is not float32.
        "PYTORCH_ENABLE_MPS_FALLBACK": None,
        "PYTORCH_ENABLE_XPU_FALLBACK": None,
        "TORCHDYNAMO_DISABLE": None,
        "TORCH_COMPILE_DISABLE": None,
        "TORCHDYNAMO_SUPPRESS_ERRORS": None,
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": None,
        "TORCH_SHOW_CPP_STACKTRACES": None,
        "PYTORCH_DEBUG_XPU_FALLBACK": "1",
        # How work is split between threads changes the order of sums, and so the result on another host.
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    preamble = "import torch\nimport torch.nn.functional as F"
    programs: ClassVar[dict[str, str]] = {
        "forward": "result = {call}",
        "backward": "inputs = [each.requires_grad_() for each in [{names}]]\n"
        "result = torch.autograd.grad({call}, inputs, grad)",
        "compile": "result = torch.compile(lambda {names}: {call})({names})",
    }
    dtype_source = "torch.{}"
    plain_dtypes = NUMPY_DTYPES | {"bfloat16"}
    from_values = "torch.tensor({numbers}, dtype={dtype}, device=device){shaped}"
    from_bits = "torch.tensor({numbers}, dtype=torch.{carrier}).view({dtype}){shaped}.to(device)"
    permuted = "{tensor}.permute({axes})"
    to_values = "result.to_dense().flatten().tolist()"
    narrow_to_values = to_values
    as_tensor = "result = torch.as_tensor(result)"

    @staticmethod
    def device_source(backend: str) -> str:
        source = f"device = {backend.replace('rocm', 'cuda')!r}"
        return source + "\ntorch.backends.cudnn.allow_tf32 = False" * (backend == "cuda")

    @staticmethod
    def has_strides(dtype: str) -> bool:
        return True

    def __init__(self) -> None:
        super().__init__()
        self.torch = self._globals["torch"]
        self.device = self.torch.device("cpu")
        self._catalogue: Any = None

    def version(self) -> str:
        return str(self.torch.__version__)

    def accelerators(self) -> list[Message]:
        torch, found = self.torch, []
        if torch.cuda.is_available():
            cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
            found += [{**cuda_identity(each, bool(torch.version.hip)), "index": i} for i, each in enumerate(cards)]
        if hasattr(torch, "xpu") and torch.xpu.is_available():
            cards = map(torch.xpu.get_device_properties, range(torch.xpu.device_count()))
            found += [{**xpu_identity(each), "index": i} for i, each in enumerate(cards)]
        if torch.backends.mps.is_available():
            found.append({**mps_identity(getattr(torch.backends.mps, "get_name", processor_name)()), "index": 0})
        return found

    def open(self, backend: str, index: int) -> Message:
        torch = self.torch
        torch.set_warn_always(True)  # A fallback would otherwise warn only the first time.
        # The public switches are locked once torch.testing has been imported.
        torch._C._set_cublas_allow_tf32(False)
        torch._C._set_cudnn_allow_tf32(False)
        variant = flags("ATEN_CPU_CAPABILITY", "PYTORCH_MPS_FAST_MATH", "PYTORCH_MPS_PREFER_METAL")
        if backend == "cpu":
            level = torch.backends.cpu.get_cpu_capability().lower()
            identity = cpu_identity(level if level.startswith("avx") else None)
        else:
            identity = next(d for d in self.accelerators() if (d["backend"], d["index"]) == (backend, index))
            identity["details"] = {**driver_details(backend), **identity.get("details", {})}
            self.device = torch.device("cuda" if backend == "rocm" else backend, index)
            if backend != "mps":
                getattr(torch, self.device.type).set_device(index)
                variant["toolkit"] = str(getattr(torch.version, "hip" if backend == "rocm" else backend, None))
            # A build for another card, or a lost device, fails here and not in the name of some op.
            (torch.ones(2, device=self.device) + 1).cpu()
        self._globals["device"] = self.device
        return {**identity, "variant": variant}

    def preload(self, features: Message) -> None:
        if features.get("catalogue"):
            # If it fails here it fails again in a session, which can report the error.
            with contextlib.suppress(Exception):
                self._load_catalogue()

    def _load_catalogue(self) -> Any:
        if self._catalogue is None:
            self._catalogue = importlib.import_module("..opinfo.service", __package__).Catalogue(self)
        return self._catalogue

    def catalogue(self, job: Message, enter: Callable[[str], None]) -> Message:
        reply: Message = self._load_catalogue().handle(job, enter)
        return reply

    def synchronise(self) -> None:
        if self.device.type != "cpu":
            getattr(self.torch, self.device.type).synchronize()

    def execute(self, code: CodeType, namespace: dict[str, Any], mode: str) -> str | None:
        if mode == "compile":
            # After a few recompilations of one function, dynamo would quietly run it eagerly.
            importlib.import_module("torch._dynamo").reset()
        return super().execute(code, namespace, mode)

    def to_device(self, wire: Message) -> Any:
        torch, dtype = self.torch, self.dtype(wire["dtype"])
        if wire["data"]:
            # The clone gives it the alignment that torch's own allocations have.
            flat = torch.frombuffer(bytearray(wire["data"]), dtype=torch.uint8).clone().view(dtype)
        else:
            flat = torch.empty(0, dtype=dtype)
        return laid_out(flat.view(wire["shape"]).to(self.device), wire, torch.permute).detach()

    def to_wire(self, output: Any) -> Message:
        torch = self.torch
        if not isinstance(output, torch.Tensor):
            return array_wire(np.asarray(output))
        tensor, name = output.detach(), str(output.dtype).removeprefix("torch.")
        if tensor.layout != torch.strided:
            tensor = tensor.to_dense()
        tensor = tensor.resolve_conj().resolve_neg()
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor)
        carrier = getattr(torch, _CARRIERS[tensor.element_size()])
        return {**array_wire(tensor.view(carrier).cpu().numpy(), name), "shape": tuple(output.shape)}

    def is_elsewhere(self, output: Any) -> bool:
        return isinstance(output, self.torch.Tensor) and output.device.type != self.device.type
