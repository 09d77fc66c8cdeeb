"""Settings that are on for users, and let a device compute some ops with fewer digits than their dtype has."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

_CONVOLUTIONS = r"conv(_transpose)?\dd|convolution|lstm|gru|rnn(_tanh|_relu)?"
_PRODUCTS = (
    r"\w*matmul_*|mm|bmm|mv|add(b?mm|mv)|baddbmm|linear|bilinear|einsum|v?dot|vecdot|inner|tensordot|multi_dot"
    r"|matrix_power|cov|corrcoef|scaled_dot_product_attention|qr|ragged_dot"
)
# Both factors of a product may be cut to TF32's ten bits, or to bfloat16's seven.
_IN_TF32 = {"float32": 2.0**-9, "complex64": 2.0**-9}
_IN_BFLOAT16 = {"float32": 2.0**-6, "complex64": 2.0**-6}
# A long sum may be split in dozens of parts, each of which is rounded. That adds up to about eight roundings.
_SUMMED_IN_PARTS = {"float16": 8 * 2.0**-10, "bfloat16": 8 * 2.0**-7}


@dataclass(frozen=True)
class LooseDefault:
    # What a result says of it, in the trait `precision`.
    precision: str
    # A pattern for the last word of the functions that it affects.
    functions: str
    # By dtype, the epsilon that it promises.
    eps: dict[str, float]
    only_in_long_sums: bool = False


TF32_CONVOLUTIONS = "TF32 in convolutions and RNNs"
TF32_PRODUCTS = "TF32 in matrix products"
BFLOAT16_PRODUCTS = "bfloat16 in matrix products and convolutions"
REDUCED_REDUCTION = "reduced-precision reduction"

_BY_NAME = {
    TF32_CONVOLUTIONS: LooseDefault("tf32", _CONVOLUTIONS, _IN_TF32),
    TF32_PRODUCTS: LooseDefault("tf32", _PRODUCTS, _IN_TF32),
    BFLOAT16_PRODUCTS: LooseDefault("bfloat16", f"{_PRODUCTS}|{_CONVOLUTIONS}", _IN_BFLOAT16),
    REDUCED_REDUCTION: LooseDefault(REDUCED_REDUCTION, _PRODUCTS, _SUMMED_IN_PARTS, only_in_long_sums=True),
}


def loose_default_for(function: str, dtype: str, switched_on: Iterable[str]) -> LooseDefault | None:
    for default in map(_BY_NAME.__getitem__, switched_on):
        if dtype in default.eps and re.fullmatch(default.functions, function.rpartition(".")[2]):
            return default
    return None


def promised_eps(function: str, dtype: str, switched_on: Iterable[str], is_long: bool) -> float | None:
    """None if the call owes its dtype's full precision."""
    default = loose_default_for(function, dtype, switched_on)
    if default is None or (default.only_in_long_sums and not is_long):
        return None
    return default.eps[dtype]
