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

from .channel import Message


class Adapter(ABC):
    name: ClassVar[str]
    distribution: ClassVar[str]
    # Environment variables to set, or with None to unset, before the import.
    variables: ClassVar[dict[str, str | None]] = {}
    # The first lines of a script. Calls are written in terms of what these import.
    preamble: ClassVar[str]
    # How to ask for a device in a script, given its {backend} and {index}.
    choose_device: ClassVar[str]
    # For each mode, statements that set `result` from a {call} on the tensors called {names}, and `grad`.
    programs: ClassVar[dict[str, str]]
    dtype_source: ClassVar[str]
    # Expressions for a script: a flat tensor from {values} or from {bits} of a {carrier} dtype, the same
    # {tensor} with other axes, and a result as a flat list of values or of bytes.
    from_values: ClassVar[str]
    from_bits: ClassVar[str]
    permuted: ClassVar[str]
    to_values: ClassVar[str]
    to_bytes: ClassVar[str]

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

    def preload(self, features: list[str]) -> None:  # noqa: B027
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
