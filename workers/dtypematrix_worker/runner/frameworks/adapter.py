"""What the runner needs of a framework. Add a framework by writing one of these and listing it in adapters.py.

An adapter imports its framework only when it is constructed: the supervisor uses the class alone, to write the
source of calls and of repro scripts.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from types import CodeType
from typing import Any, Callable, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..channel import Message

NUMPY_DTYPES = frozenset(
    [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ]
)


class Adapter(ABC):
    name: ClassVar[str]
    distribution: ClassVar[str]
    # Environment variables to set, or with None to unset, before the import.
    variables: ClassVar[dict[str, str | None]] = {}
    # The first lines of a script. Calls are written in terms of what these import.
    preamble: ClassVar[str]
    # For each mode, statements that set `result` from a {call} on the tensors called {names}, and `grad`.
    programs: ClassVar[dict[str, str]]
    dtype_source: ClassVar[str]
    # For scripts. A tensor in one of the plain dtypes is written as its values, and any other as its bits in a
    # {carrier} dtype: a flat list of {numbers}, then {shaped}, then perhaps permuted.
    plain_dtypes: ClassVar[frozenset[str]] = NUMPY_DTYPES
    from_values: ClassVar[str]
    from_bits: ClassVar[str]
    permuted: ClassVar[str] = "{tensor}.transpose({axes})"
    # `result` as a flat list, if its dtype is plain and if not; and a statement to make a tensor of it.
    to_values: ClassVar[str]
    narrow_to_values: ClassVar[str]
    as_tensor: ClassVar[str] = ""

    @staticmethod
    @abstractmethod
    def device_source(backend: str) -> str:
        """A script's line that selects the device."""

    @staticmethod
    @abstractmethod
    def has_strides(dtype: str) -> bool:
        """Whether a tensor of this dtype reaches the op with its layout."""

    def __init__(self) -> None:
        self._globals: dict[str, Any] = {}
        exec(self.preamble, self._globals)

    def namespace(self) -> dict[str, Any]:
        return dict(self._globals)

    def has_dtype(self, name: str) -> bool:
        with contextlib.suppress(AttributeError):
            return self.dtype(name) is not None
        return False

    def dtype(self, name: str) -> Any:
        return eval(self.dtype_source.format(name), self._globals)

    def is_alive(self) -> bool:
        """After a device-side assert or an illegal access, everything on that device fails."""
        try:
            self.synchronise()
        except Exception:
            return False
        return True

    def execute(self, code: CodeType, namespace: dict[str, Any], mode: str) -> str | None:
        """Run a call to its end, since a device reports errors late. Say so if it ran on the CPU instead."""
        exec(code, namespace)
        self.synchronise()
        return None

    def preload(self, features: Message) -> None:  # noqa: B027
        """Import what sessions will need, once, before they are forked."""

    def catalogue(self, job: Message, enter: Callable[[str], None]) -> Message:
        raise NotImplementedError(f"{self.name} has no catalogue of ops")

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def accelerators(self) -> list[Message]:
        """The identity of each, with its `index`."""

    @abstractmethod
    def open(self, backend: str, index: int) -> Message:
        """Start using a device, at full precision. Return its identity with `variant` and `details`."""

    @abstractmethod
    def synchronise(self) -> None: ...

    @abstractmethod
    def to_device(self, wire: Message) -> Any:
        """Build a tensor from its bytes, without running any kernel in its dtype."""

    @abstractmethod
    def to_wire(self, output: Any) -> Message:
        """The `dtype`, `shape` and `data` of an output, read without running any kernel in its dtype."""

    @abstractmethod
    def is_elsewhere(self, output: Any) -> bool: ...


def laid_out(stored: Any, wire: Message, permute: Callable[[Any, Any], Any]) -> Any:
    """From the values as they lie in memory to the tensor that the op is given."""
    if wire["padded"]:
        return stored[..., :-1]
    return permute(stored, wire["permute"]) if wire["permute"] else stored


def host_array(wire: Message, dtype: Any) -> NDArray[Any]:
    return np.frombuffer(wire["data"], dtype).reshape(wire["shape"]).copy()


def array_wire(array: NDArray[Any], dtype: str | None = None) -> Message:
    return {"dtype": dtype or array.dtype.name, "shape": array.shape, "data": array.tobytes()}
