"""JAX."""

from __future__ import annotations

import importlib
import re
from types import CodeType
from typing import Any, ClassVar

import numpy as np

from ..backends import Backend
from ..protocol import Identity, InputTensor, OutputTensor
from .adapter import NUMPY_DTYPES, Adapter, array_wire, host_array, laid_out
from .builds import distribution_details

# Nearly every call compiles a program, and JAX keeps them all.
_CALLS_BETWEEN_CLEARING = 500


class JaxAdapter(Adapter):
    name = "jax"
    distribution = "jax"
    version_modules = ("jax", "jax.version", "jaxlib")
    variables: ClassVar[dict[str, str | None]] = {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # It would take three quarters of the GPU's memory.
        "JAX_DISABLE_JIT": None,
        "JAX_DEFAULT_MATMUL_PRECISION": None,
        "JAX_DEBUG_NANS": None,
        "JAX_DEBUG_INFS": None,
        "JAX_NUMPY_DTYPE_PROMOTION": None,
        "JAX_NUMPY_RANK_PROMOTION": None,
    }
    preamble = "import jax\nimport jax.numpy as jnp\nimport numpy as np"
    functions = "jnp"
    mode_sources: ClassVar[dict[str, str]] = {
        "forward": "result = {call}",
        # JAX leaves out the conjugations that torch and Paddle apply to complex gradients.
        # Unlike them it takes `grad` only in the output's dtype, which may be wider than the one that we expect.
        "backward": "output, pull_back = jax.vjp(lambda {names}: {call}, {names})\n"
        "gradients = pull_back(grad.conj().astype(output.dtype))\n"
        "if gradients[0].dtype == jax.dtypes.float0:\n"
        "    raise TypeError('JAX does not differentiate this dtype: its gradient is float0')\n"
        "result = [each.conj() for each in gradients]",
    }
    compile_source = "jax.jit({})"
    cast_source = "{}.astype({})"
    full_source = "jnp.full({shape}, {value}, {dtype})"
    dtype_source = "jnp.{}"
    switch_source = "jax.config.update('jax_enable_x64', {})"
    narrowed_by_default: ClassVar[dict[str, str]] = {
        "float64": "float32",
        "complex128": "complex64",
        "int64": "int32",
        "uint64": "uint32",
    }
    compiles_each_shape = True
    # Arithmetic other than `and` and `or` treats booleans as integers.
    bool_results = ("bool", "int32", "int64")
    plain_dtypes = NUMPY_DTYPES | {"bfloat16", "uint16", "uint32", "uint64"}
    from_values = "np.array({numbers}, {dtype})"
    placed = "jnp.asarray({})"
    viewed = "jnp.asarray({}.view({dtype}))"
    to_values = "np.asarray({})"
    narrow_to_values = to_values

    @staticmethod
    def device_source(backend: Backend) -> str:
        return f"jax.config.update('jax_default_device', jax.devices({backend.name!r})[0])"

    @staticmethod
    def has_strides(dtype: str) -> bool:
        return False

    def __init__(self) -> None:
        super().__init__()
        self.jax = self._globals["jax"]
        self._calls = 0

    def version(self) -> str:
        return str(self.jax.__version__)

    def devices(self, backend: Backend) -> list[Identity]:
        return backend.jax_devices(self.jax)

    def open(self, index: int) -> dict[str, str]:
        if not self.backend.is_accelerator:
            self.jax.config.update("jax_platforms", self.backend.name)  # Or it would start the accelerators too.
        self.device = self.jax.local_devices(backend=self.backend.name)[index]
        self.jax.config.update("jax_default_device", self.device)
        runtime = re.sub(r"\s+", " ", self.device.client.platform_version)
        return {"jaxlib": self.jax.lib.__version__, "runtime": runtime}

    def build_details(self) -> dict[str, str]:
        """The kernels are in jaxlib, which does not say what libraries it was built with."""
        return distribution_details(importlib.import_module("jaxlib"), "jaxlib")

    def loose_defaults(self) -> list[str]:
        return self.backend.jax_loose_defaults(self.device)

    def free_bytes(self) -> int:
        # Only one process at a time can have a TPU.
        statistics = self.device.memory_stats() if self.device.platform == "gpu" else None
        return int((statistics or {}).get("bytes_limit", 0))

    def synchronise(self) -> None:
        """JAX can wait only for a particular array, which `execute` does."""

    def is_alive(self) -> bool:
        try:
            if self.device is not None:
                (self.jax.numpy.zeros(1) + 1).block_until_ready()
        except Exception:
            return False
        return True

    def _count_a_call(self) -> None:
        self._calls += 1
        if self._calls % _CALLS_BETWEEN_CLEARING == 0:
            self.jax.clear_caches()

    def execute(self, code: CodeType, namespace: dict[str, Any]) -> str | None:
        self._count_a_call()
        exec(code, namespace)
        self.jax.block_until_ready(namespace["result"])
        return None

    def to_device(self, wire: InputTensor) -> Any:
        # JAX's arrays have no strides, so the layout is undone here.
        array = laid_out(host_array(wire, self.dtype(wire.dtype)), wire, np.transpose)
        return self.jax.device_put(array.copy(), self.device).block_until_ready()

    def to_wire(self, output: Any) -> OutputTensor:
        return array_wire(np.asarray(output))

    def is_elsewhere(self, output: Any) -> bool:
        return isinstance(output, self.jax.Array) and output.devices() != {self.device}
