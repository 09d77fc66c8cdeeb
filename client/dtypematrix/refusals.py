"""The messages by which frameworks say that they have no kernel. An exception's class is no guide."""

import re


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# The device cannot hold a tensor of the dtype at all.
NO_SUCH_DTYPE = any_of(
    r"does not have support for that dtype|doesn't support float64|Required aspect fp64",
    r"is not supported on (MPS|TPU)|INVALID_ARGUMENT.*(F6E|Unknown NumPy dtype)|Invalid XLA PrimitiveType",
)
NO_KERNEL = any_of(
    NO_SUCH_DTYPE.pattern,
    r"not implemented for '|Could not run 'aten::|Low precision dtypes not supported|Promotion for",
    r"not currently implemented for the (MPS|XPU) device",
    r"_scaled_mm is only supported on|only supports per-tensor scaling|dtype argument is not supported",
    r"Jiterator is only supported on|of floating point (and complex )?dtype can require gradients",
    r"Expected a floating point or complex tensor|requires a complex-valued input",
    r"does not accept dtype|Unsupported dtype|UNIMPLEMENTED|does not differentiate this dtype",
    r"translation rule for primitive .* not found",
    r"\(NotFound\) The kernel.* is not registered",
)
