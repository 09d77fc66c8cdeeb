"""Frameworks' dtype and device objects, as names. No framework is imported for it."""

import re
import sys

_FRAMEWORKS = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "paddle": "paddle"}


def framework_of(thing: object) -> str | None:
    return _FRAMEWORKS.get(type(thing).__module__.partition(".")[0])


def dtype_name(dtype: object) -> str:
    if isinstance(dtype, type):
        # Python's own types mean what they mean to NumPy and to torch alike.
        builtin = {float: "float64", int: "int64", complex: "complex128"}
        return builtin.get(dtype) or dtype.__name__
    return str(dtype)


def device_name(device: object) -> str:
    if isinstance(device, int):
        return f"gpu:{device}"
    if framework_of(device) == "jax":
        return f"{getattr(device, 'platform', device)}:{getattr(device, 'local_hardware_id', None) or 0}"
    return re.sub(r"^Place\((.*)\)$", r"\1", str(device))


def default_device(framework: str) -> str:
    """Where a tensor goes when a test names no device."""
    if framework == "torch":
        return str(getattr(sys.modules.get("torch"), "get_default_device", lambda: "cpu")())
    return "local"
