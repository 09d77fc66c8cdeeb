"""Ops, under PyTorch's names."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

from dtypematrix.names.spelling import among, clean, fold, new_name, spelling_table, split_prefix

# family -> op -> its names in other frameworks and in kernels' error messages
OP_FAMILIES: dict[str, dict[str, str]] = {
    "conversion": {
        "cast": "to astype convert_element_type _to_copy copy_ copy_kernel copy_transpose",
        "to_mkldnn": "dense_to_mkldnn",
        "to_dense": "_to_dense mkldnn_to_dense sparse_to_dense",
    },
    "layout": {
        "zeros": "",
        "full_like": "fill_any_like",
        "clone": "assign copy",
        "reshape": "reshape2",
        "cat": "concat concatenate cat_serial",
        "index_select": "",
    },
    "elementwise": {
        "add": "elementwise_add __add__",
        "sub": "subtract elementwise_sub __sub__",
        "mul": "multiply elementwise_mul __mul__",
        "div": "divide true_divide div_true elementwise_div __truediv__",
        "scale": "",
        "pow": "power elementwise_pow __pow__",
        "fmod": "",
        "remainder": "mod floor_mod elementwise_mod __mod__",
        "maximum": "elementwise_max max_elementwise max.other max.binary",
        "minimum": "elementwise_min min_elementwise min.other min.binary",
        "nextafter": "",
        "abs": "absolute",
        "exp": "",
        "log": "",
        "sqrt": "",
        "where": "",
    },
    "comparison": {"eq": "compare_eq_ne __eq__", "equal": "equal_all array_equal", "allclose": ""},
    "reduction": {
        "sum": "reduce_sum",
        "prod": "reduce_prod",
        "mean": "reduce_mean",
        "max": "reduce_max max_all",
        "min": "reduce_min min_all",
        "argmax": "",
        "cumsum": "",
        "norm": "p_norm",
        "sort": "sorting_kernel_method_name",
    },
    "matrix": {
        "matmul": "matmul_v2 __matmul__",
        "scaled_mm": "_scaled_mm",
        "linear": "",
        "conv2d": "slow_conv2d",
    },
    "neural": {
        "layer_norm": "",
        "rms_norm": "",
        "softmax": "_softmax softmax_lastdim host_softmax",
        "gelu": "",
        "scaled_dot_product_attention": "sdpa dot_product_attention",
    },
}
CORE_OPS = {op: family for family, members in OP_FAMILIES.items() for op in members}

_POSITIONS = {op: position for position, op in enumerate(CORE_OPS)}
_SPELLINGS = spelling_table({k: v for members in OP_FAMILIES.values() for k, v in members.items()})
# Where a library uses one of PyTorch's names for something else.
_NUMPY_MEANINGS = {"equal": "eq", "take": "index_select", "linalg.norm": "norm", "amax": "max", "amin": "min"}
_LAX_MEANINGS = {"max": "maximum", "min": "minimum", "rem": "fmod", "select": "where", "conv": "conv2d"}
_MEANINGS = {
    "numpy": _NUMPY_MEANINGS,
    "jax": {**_NUMPY_MEANINGS, "standardize": "layer_norm"},
    "lax": _LAX_MEANINGS,
    "paddle": {"equal": "eq", "linalg.norm": "norm"},
}
_MODULES = re.compile(r"^((ops|aten|nn|functional|f|tensor|numpy|lax|_c_ops|incubate|native)(\.|::))+")
_OVERLOAD = re.compile(r"\.(default|self|dim|dim_intlist|out|dtype|(tensor|scalar)(_tensor|_scalar)?)$")
_KERNEL_SUFFIX = re.compile(
    r"(_?(cpu|cuda|xpu|mps|hip|kernel|impl|stub)|_(out|vml|reduced_float))_?$",
)


def _bare(text: str) -> tuple[str | None, str]:
    """The library whose meaning applies, and the name without its modules and overload."""
    whole = clean(text).removesuffix("()")
    library, name = split_prefix(whole)
    if whole.startswith(("lax.", "jax.lax.")):
        library = "lax"
    # torch has two ops called unfold; this one's kernel is im2col.
    name = re.sub(r"^(nn\.functional|f)\.unfold$", "im2col", name)
    return library, _OVERLOAD.sub("", _MODULES.sub("", name))


def _builtin(library: str | None, name: str) -> str | None:
    if meaning := _MEANINGS.get(library or "", {}).get(name):
        return meaning
    while fold(name) not in _SPELLINGS:
        name, suffixes = _KERNEL_SUFFIX.subn("", name)
        if not suffixes:
            return None
    return _SPELLINGS[fold(name)]


def core_op(text: str) -> str | None:
    """The core op that a name or a kernel's name stands for."""
    return _builtin(*_bare(text))


def kernel_stems(kernel: str) -> list[str]:
    """The ops that a kernel's name may stand for, likeliest first: clamp_min_scalar_cpu gives clamp_min, then clamp."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=CUDA)(?=K)", "_", kernel) if "::" not in kernel else kernel
    words = re.sub(r"(?i)_?backward|_grad\b", "", name).split("_")
    return [kernel, *("_".join(words[:count]) for count in range(len(words), 0, -1) if any(words[:count]))][:12]


@cache
def catalogue_names() -> frozenset[str]:
    """The full suite's ops in the shipped reports, by which a typo is told from a real name without asking."""
    return frozenset(Path(__file__).with_name("catalogue_ops.txt").read_text("utf-8").split())


def canonical_op(text: str) -> str:
    library, name = _bare(text)
    return _builtin(library, name) or new_name("op", name)


def resolve_op(text: str, known: Collection[str] = ()) -> str:
    if text in CORE_OPS:
        return text
    library, name = _bare(text)
    return _builtin(library, name) or among("op", text, name, known, _SPELLINGS)


def framework_of_op(text: str) -> str | None:
    """The framework that an op's prefix names."""
    library, _ = split_prefix(clean(text))
    return None if library == "numpy" else library


def op_order(op: str) -> tuple[int, str]:
    """Sorts the core ops first, by family."""
    return _POSITIONS.get(op, len(_POSITIONS)), op
