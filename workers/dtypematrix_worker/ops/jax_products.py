"""JAX's own products: in groups, with operands that it quantises, and by a named algorithm."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from dtypematrix_worker.records.inputs import factors, random_state, tensor
from dtypematrix_worker.records.number_formats import FORMATS, Array, Format
from dtypematrix_worker.records.op import Case, Op, always, exempt
from dtypematrix_worker.runner.variations.kinds import KINDS

_FIXED_FORMS = exempt(*KINDS, because="Its inputs are chosen to lose nothing on the way, and others would.")

_SCALING = """\
def scaled(x, y, recipe):
    global_scale = jnp.ones(1, jnp.float32) if recipe == "nvfp4" else None
    configs = [jax.nn.get_scaled_dot_general_config(recipe, global_scale)] * 3
    return jax.nn.scaled_dot_general(x, y, (((2,), (2,)), ((0,), (0,))), configs=configs)"""

_BY_AN_ALGORITHM = """\
def product(x, y, algorithm):
    return jax.lax.dot(x, y, precision=getattr(jax.lax.DotAlgorithmPreset, algorithm))"""

# Each preset, and a format whose products and sums it must give exactly.
_ALGORITHMS = {
    "ANY_F8_ANY_F8_F32": "float8_e5m2",
    "ANY_F8_ANY_F8_F32_FAST_ACCUM": "float8_e5m2",
    "F16_F16_F16": "float16",
    "F16_F16_F32": "float16",
    "BF16_BF16_BF16": "bfloat16",
    "BF16_BF16_F32": "bfloat16",
    "BF16_BF16_F32_X3": "float16",
    "BF16_BF16_F32_X6": "float32",
    "BF16_BF16_F32_X9": "float32",
    "TF32_TF32_F32": "float16",
    "TF32_TF32_F32_X3": "float16",
    "F32_F32_F32": "float32",
    "F64_F64_F64": "float64",
}


def _ragged_cases(fmt: Format) -> Iterator[Case]:
    x, y, _ = factors(fmt, (16, 24), (3, 24, 8))
    for name, sizes in {"groups of rows": [3, 8, 5], "an empty group": [3, 0, 13]}.items():
        yield Case(name, {"x": x, "y": y, "sizes": tensor(FORMATS["int32"], sizes, constant=True)})


def _ragged(x: Array, y: Array, sizes: Array) -> Any:
    return (x[:, None] @ y.repeat(sizes, axis=0))[:, 0]


def _scaled_cases(fmt: Format) -> Iterator[Case]:
    """Every block of 16 has float4's own values and its largest, so neither recipe rounds any."""
    if fmt.kind != "float":
        return
    values = random_state(0).choice([-4, -2, -1, 0, 1, 2, 3, 4] if fmt.signed else [1, 2, 4], (2, 1, 128, 128))
    values[..., ::16] = 6
    yield Case("batch of matrices", {"x": tensor(fmt, values[0]), "y": tensor(fmt, values[1])})


def _scaled(name: str, recipe: str) -> Op:
    return Op(
        name,
        calls={"jax": f"scaled(x, y, {recipe!r})"},
        cases=_scaled_cases,
        reference=lambda x, y: x @ y.swapaxes(1, 2),
        result=always("float32"),
        setup=_SCALING,
        without=_FIXED_FORMS,
    )


def _algorithm_cases(exact_in: Format, fmt: Format) -> Iterator[Case]:
    if fmt.kind != "float":
        return  # An algorithm casts its operands to floats, so it promises nothing for others.
    x, y, _ = factors(exact_in if fmt.signed and fmt.precision > exact_in.precision else fmt, (8, 16), (16, 8))
    yield Case("matrix by matrix", {"x": tensor(fmt, x.values), "y": tensor(fmt, y.values)})


OPS = [
    Op(
        "ragged_dot",
        calls={"jax": "jax.lax.ragged_dot(x, y, sizes)"},
        cases=_ragged_cases,
        reference=_ragged,
        without=exempt(*KINDS, because="The sizes of its groups must add up to its rows."),
    ),
    _scaled("scaled_dot_general", "mxfp8"),
    _scaled("scaled_dot_general.nvfp4", "nvfp4"),
    *(
        Op(
            f"dot_algorithm.{preset.lower()}",
            calls={"jax": f"product(x, y, {preset!r})"},
            cases=partial(_algorithm_cases, FORMATS[exact_in]),
            reference=lambda x, y: x @ y,
            setup=_BY_AN_ALGORITHM,
            controls=("float32", "float8_e4m3fn"),
            without=_FIXED_FORMS,
        )
        for preset, exact_in in _ALGORITHMS.items()
    ),
]
