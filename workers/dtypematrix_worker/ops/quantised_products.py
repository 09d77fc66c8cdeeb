"""Products with quantised weights. A cell's dtype is that of the activations, and for packing that of the weights.

Scales are powers of two and activations have few bits, so every sum is exact in float32.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dtypematrix_worker.records.inputs import Shape, random_state, repeated, tensor
from dtypematrix_worker.records.number_formats import FLOAT32, FORMATS, Array, Format
from dtypematrix_worker.records.op import Case, Op, Tensor, always, exempt
from dtypematrix_worker.references.bounds import plain
from dtypematrix_worker.runner.variations.kinds import KINDS

_BFLOAT16, _INT32, _INT8, _UINT8 = (FORMATS[name] for name in ("bfloat16", "int32", "int8", "uint8"))
_TERMS = 128
_COLUMNS = 64
_GROUP = 32
# Kernels work in blocks of rows, and decoding one token takes a path of its own.
_ROWS = {"several rows": 7, "one row": 1}
# A weight of four bits is stored with this added.
_OFFSET = 8
_FIXED_FORMS = exempt(*KINDS, because="Packed weights have fixed shapes, and other activations would be rounded.")

_PACKING = """\
def in_tiles(weight):
    if torch.__version__ >= "2.5":  # Earlier versions take one weight in each int32.
        weight = (weight[:, ::2] << 4 | weight[:, 1::2]).to(torch.uint8)
    return torch._convert_weight_to_int4pack(weight, 2)


def for_a_cpu(weight):
    return torch._convert_weight_to_int4pack_for_cpu(weight, 1)"""

# Only its own product can read a packed matrix.
_UNPACKING = f"""\
def unpacked(packed, product):
    identity = torch.eye({_TERMS}).bfloat16().to(device)
    unscaled = torch.tensor([1, {_OFFSET}]).bfloat16().repeat({_TERMS // _GROUP}, {_COLUMNS}, 1).to(device)
    return getattr(torch, product)(identity, packed, {_GROUP}, unscaled)"""

_PACKING_FOUR_BITS = """\
def in_blocks(weight, scales, block):
    return torch._dyn_quant_pack_4bit_weight(weight, scales, None, block, 2 * weight.shape[1], weight.shape[0])"""

_PACKING_BYTES = """\
def prepacked(weight, bias):
    quantised = torch.quantize_per_tensor(weight.cpu(), 0.25, 0, torch.qint8)
    return torch.ops.quantized.linear_prepack(quantised, bias.cpu())"""


def _whole_numbers(low: int, high: int, shape: Shape) -> Array:
    return random_state(0).randint(low, high + 1, shape)


def _nearest(fmt: Format, values: Array) -> Tensor:
    """Some floats have no sign, or end at 6."""
    return tensor(fmt, values if fmt.is_integral else values.clip(fmt.min, fmt.max))


def _constant(fmt: Format, shape: Shape, *values: float) -> Tensor:
    return replace(_nearest(fmt, repeated(np.array(values), shape)), constant=True)


def _activations(fmt: Format, rows: int, terms: int = _TERMS) -> Tensor:
    return _nearest(fmt, _whole_numbers(-8, 8, (rows, terms)) / 4)


def _on_the_grid_of_a_byte(fmt: Format, rows: int) -> Tensor:
    """Each row reaches both ends, so a kernel that quantises it to eight bits loses nothing."""
    steps = _whole_numbers(-128, 127, (rows, _TERMS))
    steps[:, :2] = -128, 127
    return _nearest(fmt, steps / 64)


def _of_two_levels(fmt: Format) -> Tensor:
    """Each row has zero and one other value, which eight bits hold whether or not their range is symmetric."""
    levels = np.array([1, -0.5, 2, 0.75, -1.5, 1.25, -2])
    return _nearest(fmt, levels[:, None] * _whole_numbers(0, 1, (len(levels), _TERMS)))


def _int8_cases(fmt: Format) -> Iterator[Case]:
    weight = tensor(_INT8, _whole_numbers(-128, 127, (_COLUMNS, _TERMS)), constant=True)
    scales = _constant(fmt, (_COLUMNS,), 0.25, 1, 0.5)
    for name, rows in _ROWS.items():
        yield Case(name, {"x": _activations(fmt, rows), "weight": weight, "scales": scales})


def _int8_product(x: Array, weight: Array, scales: Array) -> Callable[[Format], Any]:
    """CUDA takes activations in dtypes that cannot hold the result."""
    product = x @ weight.T * scales
    return lambda out: np.ma.masked_where(~out.numbers.holds(product), product)


def _nibbles() -> Array:
    return _whole_numbers(0, 15, (_COLUMNS, _TERMS))


def _int4_cases(fmt: Format) -> Iterator[Case]:
    weight = tensor(_INT32, _nibbles(), constant=True)
    # A scale and a zero for each group of each column.
    scales = _constant(fmt, (_TERMS // _GROUP, _COLUMNS, 2), 0.25, 0.5, 1, -0.25, 0.5, 0)
    for name, rows in _ROWS.items():
        yield Case(name, {"x": _activations(fmt, rows), "weight": weight, "scales": scales})


def _int4_product(x: Array, weight: Array, scales: Array) -> Any:
    of_each_weight = scales.repeat(_GROUP, axis=0)
    return x @ ((weight.T - _OFFSET) * of_each_weight[..., 0] + of_each_weight[..., 1])


def _packing_cases(fmt: Format, *, takes_pairs: bool) -> Iterator[Case]:
    nibbles = _nibbles()
    stored = nibbles[:, ::2] << 4 | nibbles[:, 1::2] if takes_pairs and fmt is _UINT8 else nibbles
    yield Case("weights", {"weight": _nearest(fmt, stored)})


def _dynamic_int4_cases(fmt: Format) -> Iterator[Case]:
    nibbles = _nibbles()
    weight = tensor(_UINT8, nibbles[:, 1::2] << 4 | nibbles[:, ::2], constant=True)
    args = {"x": _of_two_levels(fmt), "weight": weight}
    by_column = _constant(FLOAT32, (_COLUMNS, 1), 0.25, 1, 0.5)
    yield Case("a scale for each column", {**args, "scales": by_column, "block": _TERMS})
    by_group = _constant(_BFLOAT16, (_COLUMNS, _TERMS // _GROUP), 0.25, 1, 0.5)
    yield Case("a scale for each group", {**args, "scales": by_group, "block": _GROUP})


def _dynamic_int4_product(x: Any, weight: Array, scales: Any, block: int) -> Any:
    nibbles = np.stack([weight % 16, weight // 16], axis=-1).reshape(len(weight), -1).astype(np.int64)
    return x @ ((nibbles - _OFFSET) * plain(scales).repeat(block, axis=1)).T


def _dynamic_int8_cases(fmt: Format) -> Iterator[Case]:
    # Without VNNI, a sum of two products of larger weights saturates at 16 bits, as torch documents.
    weight = tensor(FLOAT32, _whole_numbers(-63, 63, (_COLUMNS, _TERMS)) / 4, constant=True)
    bias = _constant(FLOAT32, (_COLUMNS,), 1, -2, 0.5)
    for name, rows in _ROWS.items():
        yield Case(name, {"x": _on_the_grid_of_a_byte(fmt, rows), "weight": weight, "bias": bias})


_INT4_PRODUCT = Op(
    "weight_int4pack_mm",
    calls={"torch": f"torch._weight_int4pack_mm(x, in_tiles(weight), {_GROUP}, scales)"},
    cases=_int4_cases,
    reference=_int4_product,
    setup=_PACKING,
    controls=("bfloat16",),
    without=_FIXED_FORMS,
)
_INT4_PACKING = Op(
    "convert_weight_to_int4pack",
    calls={"torch": "unpacked(torch._convert_weight_to_int4pack(weight, 2), '_weight_int4pack_mm')"},
    cases=partial(_packing_cases, takes_pairs=True),
    reference=lambda weight: _nibbles().T,
    result=always("bfloat16"),
    setup=_UNPACKING,
    controls=("uint8", "int32"),
    without=_FIXED_FORMS,
    modes=("forward",),
)

OPS = [
    Op(
        "weight_int8pack_mm",
        calls={"torch": "torch._weight_int8pack_mm(x, weight, scales)"},
        cases=_int8_cases,
        reference=_int8_product,
        controls=("bfloat16", "float32"),
        without=_FIXED_FORMS,
    ),
    _INT4_PRODUCT,
    replace(
        _INT4_PRODUCT,
        name="weight_int4pack_mm_for_cpu",
        calls={"torch": f"torch._weight_int4pack_mm_for_cpu(x, for_a_cpu(weight), {_GROUP}, scales)"},
    ),
    _INT4_PACKING,
    replace(
        _INT4_PACKING,
        name="convert_weight_to_int4pack_for_cpu",
        calls={
            "torch": "unpacked(torch._convert_weight_to_int4pack_for_cpu(weight, 1), '_weight_int4pack_mm_for_cpu')"
        },
        cases=partial(_packing_cases, takes_pairs=False),
    ),
    Op(
        "dyn_quant_matmul_4bit",
        calls={
            "torch": f"torch._dyn_quant_matmul_4bit(x, in_blocks(weight, scales, block), block, {_TERMS}, {_COLUMNS})"
        },
        cases=_dynamic_int4_cases,
        reference=_dynamic_int4_product,
        accuracy="working",
        setup=_PACKING_FOUR_BITS,
        without=_FIXED_FORMS,
    ),
    Op(
        "quantized.linear_dynamic",
        calls={"torch": "torch.ops.quantized.linear_dynamic(x, prepacked(weight, bias))"},
        cases=_dynamic_int8_cases,
        reference=lambda x, weight, bias: x @ weight.T + bias,
        setup=_PACKING_BYTES,
        without=_FIXED_FORMS,
        modes=("forward",),
    ),
]
