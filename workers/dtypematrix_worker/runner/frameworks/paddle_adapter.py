"""PaddlePaddle."""

from __future__ import annotations

from types import CodeType
from typing import Any, ClassVar

import numpy as np

from ..backends import Backend
from ..protocol import Identity, InputTensor, OutputTensor
from .adapter import Adapter, host_array, laid_out
from .builds import distribution_details, paddle_libraries

_FALLBACK_FLAG = "FLAGS_enable_api_kernel_fallback"
# Dtypes that NumPy cannot hand over as themselves. (Its uint16 becomes Paddle's bfloat16.)
_CARRIERS = {
    "bfloat16": "int16",
    "float8_e4m3fn": "int8",
    "float8_e5m2": "int8",
    "uint16": "int16",
    "uint32": "int32",
    "uint64": "int64",
}


class PaddleAdapter(Adapter):
    name = "paddle"
    distribution = "paddlepaddle"
    version_modules = ("paddle", "paddle.version")
    variables: ClassVar[dict[str, str | None]] = {"OMP_NUM_THREADS": "1"}  # That is Paddle's own default.
    preamble = (
        "import numpy as np\nimport paddle\nimport paddle.nn.functional as F\n\n"
        f"paddle.set_flags({{'{_FALLBACK_FLAG}': False}})"
    )
    functions = "paddle"
    mode_sources: ClassVar[dict[str, str]] = {
        "forward": "result = {call}",
        "backward": "for each in [{names}]:\n    each.stop_gradient = False\n"
        "output = {call}\n"
        # Paddle does not check that the two agree.
        "upstream = grad if grad.dtype == output.dtype else grad.astype(output.dtype)\n"
        "result = paddle.grad([output], [{names}], [upstream])",
    }
    dtype_source = "paddle.{}"
    in_place_source = "{first}.{function}_({others})"
    out_source = "paddle.{function}({arguments}, out=out)"
    from_values = Adapter.from_bits
    placed = "paddle.to_tensor({})"
    viewed = "paddle.to_tensor({}).view({dtype})"
    to_values = "{}.numpy()"
    narrow_to_values = "{}.astype('float64').numpy()"

    @staticmethod
    def device_source(backend: Backend) -> str:
        return f"paddle.set_device({backend.paddle_type!r})"

    @staticmethod
    def has_strides(dtype: str) -> bool:
        return dtype not in _CARRIERS

    def __init__(self) -> None:
        super().__init__()
        self.paddle = self._globals["paddle"]

    def version(self) -> str:
        return str(self.paddle.__version__)

    def devices(self, backend: Backend) -> list[Identity]:
        return backend.paddle_devices(self.paddle)

    def open(self, index: int) -> dict[str, str]:
        backend = self.backend
        self.paddle.set_device(f"{backend.paddle_type}:{index}" if backend.is_accelerator else backend.paddle_type)
        toolkit = backend.paddle_toolkit(self.paddle)
        return {"toolkit": toolkit} if toolkit else {}

    def build_details(self) -> dict[str, str]:
        details = distribution_details(self.paddle, self.distribution, "paddlepaddle_gpu")
        if not self.backend.is_accelerator:
            details |= paddle_libraries(self.paddle)
        return details

    def loose_defaults(self) -> list[str]:
        return self.backend.paddle_loose_defaults(self.paddle)

    def synchronise(self) -> None:
        if self.backend.is_accelerator:
            self.paddle.device.synchronize()

    def execute(self, code: CodeType, namespace: dict[str, Any]) -> str | None:
        try:
            return super().execute(code, namespace)
        except Exception as error:
            if not self.backend.is_accelerator or _FALLBACK_FLAG not in str(error):
                raise
        # Users have the flag on. For them this call works, on the CPU, and gives no sign of it.
        self.paddle.set_flags({_FALLBACK_FLAG: True})
        try:
            super().execute(code, namespace)
        finally:
            self.paddle.set_flags({_FALLBACK_FLAG: False})
        return f"it has no GPU kernel, and runs only with {_FALLBACK_FLAG}"

    def to_device(self, wire: InputTensor) -> Any:
        paddle = self.paddle
        name = wire.dtype
        if name not in _CARRIERS:
            return laid_out(paddle.to_tensor(host_array(wire, name)), wire, paddle.transpose)
        array = laid_out(host_array(wire, _CARRIERS[name]), wire, np.transpose)
        return paddle.to_tensor(array.copy()).view(self.dtype(name))

    def _name_of(self, dtype: Any) -> str:
        # `paddle.uint16` prints as "paddle.bfloat16", though it is another dtype.
        if dtype == getattr(self.paddle, "uint16", None) and dtype != self.paddle.bfloat16:
            return "uint16"
        return str(dtype).rpartition(".")[2].lower()

    def to_wire(self, output: Any) -> OutputTensor:
        return OutputTensor(self._name_of(output.dtype), tuple(output.shape), output.numpy().tobytes())

    def is_elsewhere(self, output: Any) -> bool:
        return self.backend.is_accelerator and not output.place.is_gpu_place()
