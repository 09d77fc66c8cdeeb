"""PaddlePaddle, on the CPU, CUDA and ROCm (Hygon DCU included). Its "xpu" is Kunlun's, not Intel's."""

from __future__ import annotations

from types import CodeType
from typing import Any, ClassVar

import numpy as np

from ..channel import Message
from ..identity import cpu_identity, driver_details, flags
from .adapter import Adapter, array_wire, host_array, laid_out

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


def paddle_identity(properties: Any, is_rocm: bool) -> Message:
    # On ROCm the capability looks like an NVIDIA one, and Paddle does not give the real architecture.
    arch = "" if is_rocm else f"sm{properties.major}{properties.minor}"
    return {"backend": "rocm" if is_rocm else "cuda", "device_name": properties.name, "arch": arch}


class PaddleAdapter(Adapter):
    name = "paddle"
    distribution = "paddlepaddle"
    variables: ClassVar[dict[str, str | None]] = {"OMP_NUM_THREADS": "1", "NVIDIA_TF32_OVERRIDE": "0"}
    preamble = (
        "import numpy as np\nimport paddle\nimport paddle.nn.functional as F\n\n"
        f"paddle.set_flags({{'{_FALLBACK_FLAG}': False}})"
    )
    programs: ClassVar[dict[str, str]] = {
        "forward": "result = {call}",
        "backward": "for each in [{names}]:\n    each.stop_gradient = False\n"
        "result = paddle.grad([{call}], [{names}], [grad])",
    }
    dtype_source = "paddle.{}"
    from_values = "paddle.to_tensor(np.array({numbers}, '{carrier}'){shaped})"
    from_bits = "paddle.to_tensor(np.array({numbers}, '{carrier}'){shaped}).view({dtype})"
    to_values = "result.numpy().ravel().tolist()"
    narrow_to_values = "result.astype('float64').numpy().ravel().tolist()"

    @staticmethod
    def device_source(backend: str) -> str:
        return f"paddle.set_device({'cpu' if backend == 'cpu' else 'gpu'!r})"

    @staticmethod
    def has_strides(dtype: str) -> bool:
        return dtype not in _CARRIERS

    def __init__(self) -> None:
        super().__init__()
        self.paddle = self._globals["paddle"]
        self._on_gpu = False

    def version(self) -> str:
        return str(self.paddle.__version__)

    def accelerators(self) -> list[Message]:
        paddle = self.paddle
        count = paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0
        cards = map(paddle.device.cuda.get_device_properties, range(count))
        return [{**paddle_identity(each, paddle.is_compiled_with_rocm()), "index": i} for i, each in enumerate(cards)]

    def open(self, backend: str, index: int) -> Message:
        self._on_gpu = backend != "cpu"
        self.paddle.set_device(f"gpu:{index}" if self._on_gpu else "cpu")
        identity = self.accelerators()[index] if self._on_gpu else cpu_identity()
        variant = flags("FLAGS_use_mkldnn", "FLAGS_use_onednn", "FLAGS_use_stride_kernel")
        if backend == "cuda":
            variant["toolkit"] = str(self.paddle.version.cuda())
        return {**identity, "variant": variant, "details": driver_details(backend)}

    def synchronise(self) -> None:
        if self._on_gpu:
            self.paddle.device.synchronize()

    def execute(self, code: CodeType, namespace: dict[str, Any], mode: str) -> str | None:
        try:
            return super().execute(code, namespace, mode)
        except Exception as error:
            if not self._on_gpu or _FALLBACK_FLAG not in str(error):
                raise
        # Users have the flag on. For them this call works, on the CPU, and gives no sign of it.
        self.paddle.set_flags({_FALLBACK_FLAG: True})
        try:
            super().execute(code, namespace, mode)
        finally:
            self.paddle.set_flags({_FALLBACK_FLAG: False})
        return f"it has no GPU kernel, and runs only with {_FALLBACK_FLAG}"

    def to_device(self, wire: Message) -> Any:
        paddle, name = self.paddle, wire["dtype"]
        if name not in _CARRIERS:
            return laid_out(paddle.to_tensor(host_array(wire, name)), wire, paddle.transpose)
        array = laid_out(host_array(wire, _CARRIERS[name]), wire, np.transpose)
        return paddle.to_tensor(array.copy()).view(self.dtype(name))

    def to_wire(self, output: Any) -> Message:
        name = str(output.dtype).rpartition(".")[2].lower()
        return {**array_wire(output.numpy(), name), "shape": tuple(output.shape)}

    def is_elsewhere(self, output: Any) -> bool:
        return self._on_gpu and not output.place.is_gpu_place()
