"""Attention with one of torch's backends forced, and flex_attention."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dtypematrix.names.op_lists import ATTENTION_BACKENDS
from dtypematrix_worker.ops.neural import attention, attention_gradient, softmax
from dtypematrix_worker.records.inputs import Domain, moderate, repeated, tensor
from dtypematrix_worker.records.number_formats import BOOL, Format
from dtypematrix_worker.records.op import Calls, Case, Op, exempt, floating_dtype
from dtypematrix_worker.references.bounds import masked, plain
from dtypematrix_worker.runner.variations.kinds import KINDS

# Every backend takes these sizes. cuDNN's first versions want a multiple of 64 positions.
_SHAPE = (1, 2, 64, 16)
_SMALL = Domain(0.25, 1, largest_integer=1)

_FORCING = f"""\
import contextlib
import warnings

with contextlib.suppress(ImportError):
    import torch.nn.attention


def only(backend):
    if hasattr(torch.nn, "attention") or backend == "CUDNN_ATTENTION":
        return torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend))
    flash, math, efficient = (backend == each for each in ("FLASH_ATTENTION", "MATH", "EFFICIENT_ATTENTION"))
    return torch.backends.cuda.sdp_kernel(enable_flash=flash, enable_math=math, enable_mem_efficient=efficient)


def check_the_choice(backend, *operands, **options):
    with warnings.catch_warnings(record=True) as caught:  # torch gives its reasons only as warnings.
        warnings.simplefilter("always")
        try:
            chosen = torch._fused_sdp_choice(*operands, **options)
        except RuntimeError as error:
            said = [str(each.message).partition(" (Triggered")[0] for each in caught]
            reasons = [each for each in said if not each.endswith("because:") and "runtime disabled" not in each]
            raise RuntimeError(" ".join([str(error), *reasons])) from None
    if chosen != {[*ATTENTION_BACKENDS.values()]}.index(backend):
        raise RuntimeError("this device takes another backend than the one that is asked for")


def attended(backend, *operands, **options):
    with only(backend):
        if backend != "MATH":
            check_the_choice(backend, *operands, **options)
        return F.scaled_dot_product_attention(*operands, **options)"""

_FLEX_SETUP = """\
import contextlib

with contextlib.suppress(ImportError):  # The call then says what this version lacks.
    import torch.nn.attention.flex_attention


def causal_with_a_slope(score, batch, head, row, column):
    return torch.where(row >= column, score + (column - row) / 8, -float("inf"))"""
# Even a plain call is traced, and after a few dtypes the tracer would refuse to do so again.
_FORGETTING = "import torch._dynamo\ntorch._dynamo.reset()"


def _operands(fmt: Format) -> dict[str, Any]:
    return {
        "query": moderate(fmt, _SHAPE, _SMALL),
        "key": moderate(fmt, _SHAPE, _SMALL, seed=1),
        "value": moderate(fmt, _SHAPE, seed=3),
    }


def _forced(backend: str) -> Op:
    def calls(options: str) -> Calls:
        return {"torch": f"attended({ATTENTION_BACKENDS[backend]!r}, query, key, value, {options})"}

    def cases(fmt: Format) -> Iterator[Case]:
        args = _operands(fmt) | {"causal": False}
        yield Case("plain", args)
        yield Case("causal", args | {"causal": True})
        # The dtype is what is asked about. On a GPU, flash attention takes no mask in any.
        mask = tensor(BOOL, repeated(np.array([1, 0, 1]), (1, 1, 64, 64)), constant=True)
        yield Case("boolean mask", args | {"mask": mask}, calls=calls("attn_mask=mask"), may_refuse=True)

    return Op(
        f"scaled_dot_product_attention.{backend}",
        calls=calls("is_causal=causal"),
        cases=cases,
        reference=attention,
        gradient=attention_gradient,
        result=floating_dtype,
        accuracy="stepwise",
        setup=_FORCING,
        controls=("float32", "float16"),
        without=exempt(*KINDS, because="The op without a forced backend gets them, and runs the same kernels."),
        modes=("forward", "backward"),
    )


def _flex(query: Any, key: Any, value: Any) -> Any:
    if np.iscomplexobj(plain(query)):
        return np.ma.masked_array(plain(query), True)  # Complex scores have no order, and so no agreed softmax.
    positions = np.arange(query.shape[-2])
    behind = positions[:, None] - positions
    scores = (query @ key.swapaxes(-1, -2)) * query.shape[-1] ** -0.5 - behind / 8
    return softmax(masked(scores, behind >= 0, -np.inf)) @ value


FLEX = Op(
    "flex_attention",
    calls={"torch": "torch.nn.attention.flex_attention.flex_attention(query, key, value, causal_with_a_slope)"},
    cases=lambda fmt: [Case("causal, with a slope", _operands(fmt), prepare=_FORGETTING)],
    reference=_flex,
    result=floating_dtype,
    accuracy="stepwise",
    setup=_FLEX_SETUP,
    without=exempt(*KINDS, because="Each new shape is traced afresh, which takes too long."),
)

OPS = [*map(_forced, ATTENTION_BACKENDS), FLEX]
