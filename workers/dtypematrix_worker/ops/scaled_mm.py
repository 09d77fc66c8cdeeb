"""scaled_mm: a matrix product of narrow floats with scales."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.records.inputs import factors, repeated, tensor
from dtypematrix_worker.records.number_formats import FLOAT32, FORMATS, Array, Format
from dtypematrix_worker.records.op import Calls, Case, Op, Tensor, always

_BFLOAT16 = FORMATS["bfloat16"]
_E4M3 = FORMATS["float8_e4m3fn"]
_E8M0 = FORMATS["float8_e8m0fnu"]
_OPERAND_FORMATS = [FORMATS[f"float8_{name}"] for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")]
# CUDA wants multiples of 16, and of 128 where the scales come in blocks.
_SIZE = 32
_BLOCKED_SIZE = 128

_SETUP = """\
def first(result):  # Before torch 2.5 the product came in a tuple.
    return result[0] if isinstance(result, tuple) else result"""


def _torch(extra: str = "") -> Calls:
    return {"torch": f"first(torch._scaled_mm(x, y, scale_a=x_scale, scale_b=y_scale, out_dtype=dtype{extra}))"}


_JAX = {"jax": "jax.nn.scaled_matmul(x, y, x_scale, y_scale, preferred_element_type=dtype)"}
_PADDLE = {
    "paddle": "paddle.linalg.fp8_fp8_half_gemm_fused(x, y, transpose_y=True, scale=scale, output_dtype='bfloat16')"
}


def _scales(fmt: Format, shape: tuple[int, ...], *values: float) -> Tensor:
    return tensor(fmt, repeated(np.array(values), shape), constant=True)


def _reference(x: Array, y: Array, x_scale: Array, y_scale: Array, dtype: Format, bias: Any = 0) -> Any:
    return (x @ y).real * x_scale * y_scale + bias


def _in_blocks(fmt: Format) -> Case:
    """Equal scales throughout, because the order in which a GPU wants them is its own."""
    values_each = 2 if fmt.packed else 1
    scale_format = _E4M3 if fmt.packed else _E8M0
    block = 16 if fmt.packed else 32
    terms = _BLOCKED_SIZE // values_each
    x, y, _ = factors(fmt, (_BLOCKED_SIZE, terms), (terms, _BLOCKED_SIZE))
    count = (_BLOCKED_SIZE * _BLOCKED_SIZE // block,)
    scales = {"x_scale": _scales(scale_format, count, 2), "y_scale": _scales(scale_format, count, 0.25)}
    return Case(
        "block scales",
        {"x": x, "y": y.transposed(), **scales, "dtype": _BFLOAT16},
        calls=_torch(),
        reference=lambda x, y, x_scale, y_scale, dtype: values_each * (x @ y) * x_scale[0] * y_scale[0],
    )


def _torch_cases(fmt: Format) -> Iterator[Case]:
    if fmt.packed:
        yield replace(_in_blocks(fmt), control="per-tensor scales")
        return
    x, y, _ = factors(fmt, (_SIZE, _SIZE), (_SIZE, _SIZE))
    args: dict[str, Any] = {"x": x, "y": y.transposed(), "dtype": _BFLOAT16}
    args |= {"x_scale": _scales(FLOAT32, (), 2), "y_scale": _scales(FLOAT32, (), 0.25)}
    base = Case("per-tensor scales", args, calls=_torch())
    yield base
    bias = _scales(_BFLOAT16, (_SIZE,), 1, -2, 0.5)
    yield replace(base, name="with a bias", args=args | {"bias": bias}, calls=_torch(", bias=bias"))
    if fmt not in _OPERAND_FORMATS:
        return
    edge = replace(base, edge=True, control=base.name)
    yield replace(edge, name="fast accumulation", calls=_torch(", use_fast_accum=True"), control=None)
    for other in _OPERAND_FORMATS:
        if other is not fmt:
            yield replace(edge, name=f"with {other}", args=args | {"y": tensor(other, y.values).transposed()})
    for out in (FLOAT32, FORMATS["float16"], fmt):
        yield replace(edge, name=f"output {out}", args=args | {"dtype": out}, result=always(out.name))
    rows = {
        "x_scale": _scales(FLOAT32, (_SIZE, 1), 2, 1, 4),
        "y_scale": _scales(FLOAT32, (1, _SIZE), 0.25, 1),
    }
    yield replace(edge, name="row-wise scales", args=args | rows)
    yield replace(_in_blocks(fmt), edge=True, control=base.name)


def _cases(fmt: Format) -> Iterator[Case]:
    yield from _torch_cases(fmt)
    shape = (1, _BLOCKED_SIZE, _BLOCKED_SIZE)
    x, y, _ = factors(fmt, shape, shape)
    blocks = (1, _BLOCKED_SIZE, _BLOCKED_SIZE // 32)
    scales = {"x_scale": _scales(_E8M0, blocks, 2, 1, 4), "y_scale": _scales(_E8M0, blocks, 0.25, 1)}
    yield Case(
        "block scales",
        {"x": x, "y": y, **scales, "dtype": _BFLOAT16},
        calls=_JAX,
        reference=lambda x, y, x_scale, y_scale, dtype: (
            (x * x_scale.moved(_per_element)) @ (y * y_scale.moved(_per_element)).swapaxes(1, 2)
        ).moved(np.real),
        accuracy="stepwise",
    )
    x, y, _ = factors(fmt, (_SIZE, _SIZE), (_SIZE, _SIZE))
    yield Case(
        "per-tensor scales",
        {"x": x, "y": y, "scale": 0.5},
        calls=_PADDLE,
        reference=lambda x, y, scale: (x @ y.T).real * scale,
    )


def _per_element(scales: Array) -> Array:
    return np.repeat(scales, 32, axis=-1)


OPS = [
    Op(
        "scaled_mm",
        calls={**_torch(), **_JAX, **_PADDLE},
        cases=_cases,
        reference=_reference,
        result=always("bfloat16"),
        setup=_SETUP,
        controls=("float8_e4m3fn", "float8_e4m3fnuz"),
    )
]
