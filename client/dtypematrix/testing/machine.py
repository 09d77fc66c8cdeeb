"""This machine's exact devices and installed versions, and probes of them. The worker does both, in a subprocess."""

import os
import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel, TypeAdapter

from dtypematrix.report import Environment, Result
from dtypematrix.testing.cache import Cache

# Variables that change which devices are seen, which framework is found, or what it computes.
_TELLING_VARIABLES = (
    *("CUDA", "NVIDIA", "HIP", "ROCR", "HSA", "ZE_", "ONEAPI", "XLA", "JAX", "TPU", "LIBTPU", "FLAGS_"),
    *("ATEN", "PYTORCH_MPS", "ONEDNN", "DNNL", "MKL_", "PYTHONPATH", "SLURM_JOB_ID"),
)


class LocalDevice(BaseModel):
    environment: Environment
    index: int


DEVICES = TypeAdapter(list[LocalDevice])


class Local(Protocol):
    """The `dtypematrix.local` entry point."""

    def devices(self, framework: str) -> Sequence[LocalDevice]:
        """Accelerators first, and the CPU last."""

    def revision(self, op: str) -> str: ...

    def probe(self, device: LocalDevice, op: str, dtype: str, mode: str) -> Result:
        """Raises BadName for an op that no suite has, and BadInput for one that has no such cell."""


@cache
def local() -> Local:
    (entry,) = entry_points(group="dtypematrix.local", name="prober")
    prober: Local = entry.load()()
    return prober


def is_installed(framework: str) -> bool:
    return framework in sys.modules or find_spec(framework) is not None


def _modified(*paths: Path) -> list[tuple[str, int]]:
    return [(str(path), path.stat().st_mtime_ns) for path in paths if path.exists()]


def _package(framework: str) -> Path:
    spec = find_spec(framework)
    return Path(spec.origin).parent if spec and spec.origin else Path(os.devnull)


def build_stamp(framework: str) -> object:
    """A framework built from source is rebuilt under the same version. For a release the version says it all."""
    package = _package(framework)
    return None if package.parent.name.endswith("-packages") else _modified(*sorted(package.glob("lib/*")))


def fingerprint(framework: str) -> object:
    """It changes whenever the devices or the framework might have, and costs no import."""
    package = _package(framework)
    # Installing anything, such as a plugin for an accelerator, changes the folder above the package.
    stamps: list[object] = [
        sys.executable,
        platform.node(),
        *_modified(package, package / "version.py", package.parent),
    ]
    with suppress(OSError):
        stamps.append(Path("/proc/sys/kernel/random/boot_id").read_text())
    with suppress(OSError):
        # A container is shown only its own GPUs.
        stamps.append(sorted(name for name in os.listdir("/dev") if name.startswith(("nvidia", "kfd", "dri"))))
    return stamps, sorted(item for item in os.environ.items() if item[0].startswith(_TELLING_VARIABLES))


def devices_of(framework: str, on_disk: Cache) -> list[LocalDevice]:
    key = ("devices", framework, fingerprint(framework))
    if (data := on_disk.read(key)) is None:
        on_disk.write(key, data := DEVICES.dump_json(list(local().devices(framework))))
    return DEVICES.validate_json(data)
