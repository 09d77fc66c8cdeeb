"""JAX's CUDA plugin, compiling for a card that is not there."""

from __future__ import annotations

import importlib
import importlib.metadata
import os
import re
from types import CodeType
from typing import Any, Callable

import numpy as np

from ..backends import Backend
from ..dry_run import cards
from ..dry_run.stand_in import CannotDryRun
from ..protocol import Accepted, Identity, InputTensor
from .adapter import host_array, laid_out
from .jax_adapter import JaxAdapter

_VARIABLES = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "-1", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
# How a compiled program names a call of each library.
_LIBRARIES = {'"__cublas': "cuBLAS", '"__cudnn': "cuDNN", '"cusolver': "cuSOLVER"}
# With a real card the compiler chooses other layouts and tries several kernels, and may meet no other error.
_HAS_NO_CODE_FOR_IT = re.compile(r"^UNIMPLEMENTED|failed to legalize operation")


def _plugin() -> str:
    names = (each.name.replace("_", "-") for each in importlib.metadata.distributions())
    for name in names:
        if re.fullmatch(r"jax-cuda\d+-pjrt", name):
            return name
    raise CannotDryRun("it has no CUDA plugin for JAX. Install one there, with pip install 'jax[cuda13]'.")


class JaxDryRun(JaxAdapter):
    is_a_dry_run = True

    def __init__(self, arch: str) -> None:
        self._plugin = _plugin()
        os.environ.update(_VARIABLES)
        super().__init__()
        self._identity = Identity("cuda", f"{arch} dry run", arch)
        self._sharding: Any = None
        # The libraries that each program calls, by its text.
        self._compiled: dict[str, set[str]] = {}
        self._reached: set[str] = set()

    def devices(self, backend: Backend) -> list[Identity]:
        return [self._identity]

    def open(self, index: int) -> dict[str, str]:
        description = cards.described_for_xla(self._identity.device_name, int(self._identity.arch[2:]))
        topologies = importlib.import_module("jax.experimental.topologies")
        topology = topologies.get_topology_desc(platform="cuda", target_config=description, topology="1x1x1")
        self._sharding = self.jax.sharding.SingleDeviceSharding(topology.devices[0])
        return {"jaxlib": self.jax.lib.__version__, "plugin": self._plugin}

    def driver(self) -> str:
        return ""

    def free_bytes(self) -> int:
        return 0

    def to_device(self, wire: InputTensor) -> Any:
        """Only its shape and dtype are used."""
        return np.asarray(laid_out(host_array(wire, self.dtype(wire.dtype)), wire, np.transpose))

    def _compile(self, equation: Any) -> None:
        def step(*operands: Any) -> Any:
            bound = equation.primitive.get_bind_params(equation.params)
            functions, options = bound if isinstance(bound, tuple) else ((), bound)
            return equation.primitive.bind(*functions, *operands, **options)

        shapes = [
            self.jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=self._sharding, weak_type=each.weak_type)
            for each in (variable.aval for variable in equation.invars)
        ]
        lowered = self.jax.jit(step, out_shardings=self._sharding).lower(*shapes)
        text = lowered.as_text()
        if text not in self._compiled:
            program = lowered.compile().as_text()
            self._compiled[text] = {library for mark, library in _LIBRARIES.items() if mark in program}
        self._reached |= {"XLA", *self._compiled[text]}

    def execute(self, code: CodeType, namespace: dict[str, Any]) -> str | None:
        """Each step of the call is compiled by itself, as it is when JAX runs the call."""

        def call(tensors: dict[str, Any]) -> Any:
            traced = namespace | tensors
            exec(code, traced)
            return traced["result"]

        self._count_a_call()
        tensors = {name: each for name, each in namespace.items() if isinstance(each, np.ndarray)}
        for equation in self.jax.make_jaxpr(call)(tensors).eqns:
            self._compile(equation)
        return None

    def dry_call(self, call: Callable[[], object]) -> Accepted:
        self._reached = set()
        try:
            call()
        except Exception as error:
            needs_a_value = type(error).__name__.startswith(("Tracer", "Concretization"))
            is_the_compilers = isinstance(error, self.jax.errors.JaxRuntimeError)
            if not needs_a_value and (not is_the_compilers or _HAS_NO_CODE_FOR_IT.search(str(error))):
                raise
            return Accepted(None, ["XLA"], f"{type(error).__name__}: {error}")
        return Accepted(None, sorted(self._reached))
