"""Facts about this machine that are the same under every framework."""

from __future__ import annotations

import contextlib
import importlib
import os
import platform
import re
import subprocess
from pathlib import Path

import numpy as np

from .channel import Message

# Variables that change which kernels run, or what they compute, in any framework.
_FLAGS = (
    "HSA_OVERRIDE_GFX_VERSION",
    "ONEDNN_MAX_CPU_ISA",
    "DNNL_MAX_CPU_ISA",
    "ONEDNN_DEFAULT_FPMATH_MODE",
    "MKL_ENABLE_INSTRUCTIONS",
    "MKL_CBWR",
)
# Best first: NumPy's name for a feature, and ours for the level.
_VECTOR_LEVELS = {
    "AVX512_SKX": "avx512",
    "AVX2": "avx2",
    "SSE2": "sse",
    "SVE": "sve",
    "ASIMD": "neon",
    "VSX": "vsx",
}
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def _output_of(*command: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.strip()
    return ""


def _text_of(path: str) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text().strip()
    return ""


def processor_name() -> str:
    if platform.system() == "Darwin":
        return _output_of("sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    found = re.search(r"^model name\s*:\s*(.+)", _text_of("/proc/cpuinfo"), re.MULTILINE)
    return found[1] if found else platform.machine()


def cpu_identity(level: str | None = None) -> Message:
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    features = importlib.import_module(core + "._multiarray_umath").__cpu_features__
    level = level or next((ours for theirs, ours in _VECTOR_LEVELS.items() if features.get(theirs)), "generic")
    machine = platform.machine().lower()
    return {
        "backend": "cpu",
        "device_name": processor_name(),
        "arch": f"{_MACHINES.get(machine, machine)}-{level}",
    }


def driver_details(backend: str) -> dict[str, str]:
    version = ""
    if backend == "cuda":
        version = _output_of("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    elif backend == "rocm":
        # An in-tree amdgpu has no version of its own; it is the kernel's.
        version = _text_of("/sys/module/amdgpu/version") or "linux " + platform.release().partition("-")[0]
    elif backend == "mps":
        version = "macOS " + platform.mac_ver()[0]
    return {"driver": version.splitlines()[0]} if version else {}


def flags(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in (*_FLAGS, *names) if os.environ.get(name)}
