"""Facts about this machine that are the same under every framework."""

from __future__ import annotations

import contextlib
import importlib
import platform
import re
import subprocess
from pathlib import Path

import numpy as np

from .protocol import Identity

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


def output_of(*command: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.strip()
    return ""


def text_of(path: str) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text().strip()
    return ""


def processor_name() -> str:
    if platform.system() == "Darwin":
        return output_of("sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    found = re.search(r"^model name\s*:\s*(.+)", text_of("/proc/cpuinfo"), re.MULTILINE)
    return found[1] if found else platform.machine()


def _vector_level() -> str:
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    features = importlib.import_module(core + "._multiarray_umath").__cpu_features__
    for feature, level in _VECTOR_LEVELS.items():
        if features.get(feature):
            return level
    return "generic"


def cpu_identity(level: str | None = None) -> Identity:
    """Pass the level of vector instructions if the framework has chosen its own."""
    machine = platform.machine().lower()
    machine = _MACHINES.get(machine, machine)
    return Identity("cpu", processor_name(), f"{machine}-{level or _vector_level()}")
