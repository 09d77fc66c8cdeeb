"""The recipes and the operand pairs of torch's scaled_mm, each as an op, since a card takes some and refuses others.

A cell's dtype is that of the first operand.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from dtypematrix_worker.ops import scaled_mm
from dtypematrix_worker.records.number_formats import FORMATS, Format
from dtypematrix_worker.records.op import Case, Op, exempt
from dtypematrix_worker.runner.variations.kinds import KINDS

_E4M3 = FORMATS["float8_e4m3fn"]
_E8M0 = FORMATS["float8_e8m0fnu"]
# Some versions have MXFP4 only in the newer function, which is told the recipe. CUDA's scales are swizzled.
_MXFP4 = """\
def mxfp4(x, y, x_scale, y_scale, dtype):
    if not hasattr(F, "scaled_mm"):
        return first(torch._scaled_mm(x, y, scale_a=x_scale, scale_b=y_scale, out_dtype=dtype))
    blocks = F.ScalingType.BlockWise1x32
    order = F.SwizzleType.NO_SWIZZLE if torch.version.hip else F.SwizzleType.SWIZZLE_32_4_4
    return F.scaled_mm(x, y, x_scale, blocks, y_scale, blocks, order, order, output_dtype=dtype)"""


def _mxfp4(fmt: Format) -> Case:
    case = scaled_mm.in_small_blocks(fmt, block=32, scale_format=_E8M0, values_each=2)
    return replace(case, calls={"torch": "mxfp4(x, y, x_scale, y_scale, dtype)"})


_RECIPES: dict[str, Callable[[Format], Case]] = {
    "rowwise": scaled_mm.row_wise,
    "block_1x128": partial(scaled_mm.in_large_blocks, columns=1),
    "block_128x128": partial(scaled_mm.in_large_blocks, columns=128),
    "mxfp8": partial(scaled_mm.in_small_blocks, block=32, scale_format=_E8M0, values_each=1),
    "mxfp4": _mxfp4,
    "nvfp4": partial(scaled_mm.in_small_blocks, block=16, scale_format=_E4M3, values_each=2),
}


def _of_a_recipe(recipe: Callable[[Format], Case], fmt: Format) -> Iterator[Case]:
    case = recipe(fmt)
    yield case
    if fmt in scaled_mm.PARTNERS:
        yield scaled_mm.with_second_operand(case, scaled_mm.PARTNERS[fmt])


def _of_a_pair(other: Format, fmt: Format) -> Iterator[Case]:
    yield scaled_mm.with_second_operand(scaled_mm.per_tensor(fmt), other)


def _op(name: str, cases: Callable[[Format], Iterator[Case]]) -> Op:
    (plain,) = scaled_mm.OPS
    return replace(
        plain,
        name=f"scaled_mm.{name}",
        calls={"torch": plain.calls["torch"]},
        cases=cases,
        setup=f"{plain.setup}\n\n\n{_MXFP4}" if name == "mxfp4" else plain.setup,
        controlled_by=plain,
        without=exempt(*KINDS, because="It would change the shapes or layouts by which torch knows the recipe."),
        revision=1,
    )


OPS = [
    *(_op(name, partial(_of_a_recipe, recipe)) for name, recipe in _RECIPES.items()),
    *(
        _op(f"with_{each.name.removeprefix('float8_')}", partial(_of_a_pair, each))
        for each in scaled_mm.OPERAND_FORMATS
    ),
]
