"""A dtype's bits, range and special values."""

from dataclasses import dataclass

from gfloat import FormatInfo

from dtypematrix.layouts import FLOAT_LAYOUTS
from dtypematrix.names.dtypes import DTYPES


@dataclass(frozen=True)
class Description:
    # Each field's name and its number of bits, most significant first.
    fields: list[tuple[str, int]]
    facts: dict[str, str]


def _float(info: FormatInfo) -> Description:
    fields = [("sign", info.signBits), ("exponent", info.expBits), ("mantissa", info.tSignificandBits)]
    facts = {
        "Largest value": f"{info.max:.8g}",
        "Smallest normal": f"{info.smallest_normal:.8g}",
        "Smallest subnormal": f"{info.smallest_subnormal:.8g}" if info.has_subnormals else "none",
        "Epsilon": f"{2.0 ** (1 - info.precision):.8g}",
        "Exponent bias": str(info.bias),
        "Zero": "+0 and \u22120" if info.has_nz else "one, without a sign" if info.has_zero else "none",
        "Infinities": "yes" if info.num_infs else "none",
        "NaN": f"{info.num_nans:,} bit pattern{'s' * (info.num_nans > 1)}" if info.num_nans else "none",
    }
    return Description([each for each in fields if each[1]], facts)


def describe(dtype: str) -> Description | None:
    """None for a dtype that a report brought."""
    if dtype in FLOAT_LAYOUTS:
        return _float(FLOAT_LAYOUTS[dtype])
    if dtype not in DTYPES:
        return None
    if dtype == "bool":
        return Description([("unused", 7), ("value", 1)], {"Values": "false and true, in one byte"})
    if DTYPES[dtype] in ("int", "uint"):
        bits, signed = int(dtype.rpartition("t")[2]), DTYPES[dtype] == "int"
        ends = {"Smallest value": -(2 ** (bits - 1)) * signed, "Largest value": 2 ** (bits - signed) - 1}
        fields = [("sign", 1)] * signed + [("value", bits - signed)]
        return Description(fields, {name: f"{value:,}" for name, value in ends.items()})
    part = dtype.removesuffix("_x2") if dtype.endswith("_x2") else f"float{int(dtype.removeprefix('complex')) // 2}"
    one = _float(FLOAT_LAYOUTS[part])
    return Description(one.fields, {"Each element": f"two {part} values, each as drawn", **one.facts})
