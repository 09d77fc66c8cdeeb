"""What a training step calls between its backward pass and its optimiser, and two kernels of its layers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.ops import neural
from dtypematrix_worker.records.inputs import LENGTH, moderate, random_state, tensor
from dtypematrix_worker.records.number_formats import Format
from dtypematrix_worker.records.op import Calls, Case, Op, always, exempt
from dtypematrix_worker.references.bounds import plain
from dtypematrix_worker.runner.variations.kinds import KINDS

_SHAPE = (LENGTH,)
_LOSS_SCALE = 4.0
_OWN_CASES = exempt(*KINDS, because="Its own cases have the gradients that training meets.")

_UNSCALING = f"""\
def unscaled(function, gradient):
    found = torch.zeros(1).to(device)
    function([gradient[:3].clone(), gradient], found, torch.tensor([{1 / _LOSS_SCALE}]).to(device))
    return gradient, found"""

_PARAMETERS = """\
def parameters_with(*gradients):
    parameters = [torch.empty_like(each) for each in gradients]
    for parameter, gradient in zip(parameters, gradients):
        parameter.grad = gradient
    return parameters"""

_SCALER = f"""\
from types import SimpleNamespace

{_PARAMETERS}


def unscaled(gradient):
    if gradient.is_cuda and not hasattr(torch.amp, "GradScaler"):
        scaler = torch.cuda.amp.GradScaler({_LOSS_SCALE})
    else:
        scaler = torch.amp.GradScaler(gradient.device.type, {_LOSS_SCALE})
    scaler.scale(torch.ones(1).to(device))
    scaler.unscale_(SimpleNamespace(param_groups=[{{"params": parameters_with(gradient)}}]))
    return gradient"""

_CLIPPING = f"""\
{_PARAMETERS}


def clipped(function, first, second, limit, **options):
    function(parameters_with(first, second), limit, **options)
    return second"""

_SPARSE_LAYERS = """\
def applied(weight, x):
    return F.linear(x, weight)


def scaled(weight, x):  # In float8 this is the only product that torch has.
    one = torch.ones(()).to(device)
    return torch._scaled_mm(weight, x.t(), scale_a=one, scale_b=one, out_dtype=torch.float32).t()"""
_SPARSE_SIZE = 128


def _unscaling(position: int) -> Calls:
    return {"torch": f"unscaled(torch._amp_foreach_non_finite_check_and_unscale_, gradient)[{position}]"}


def _unscaling_cases(fmt: Format) -> Iterator[Case]:
    gradient = moderate(fmt, _SHAPE)
    yield Case("gradients", {"gradient": gradient})
    flag = Case(
        "nothing is found",
        {"gradient": gradient},
        calls=_unscaling(1),
        reference=lambda gradient: np.array([not np.isfinite(gradient).all()], float),
        result=always("float32"),
    )
    yield flag
    for name, value in {"an infinity": np.inf, "a NaN": np.nan}.items() if fmt.has_inf else ():
        spoilt = tensor(fmt, [*gradient.values[:-1], value])
        yield replace(flag, name=f"{name} is found", args={"gradient": spoilt})


def _clipping(options: str = "") -> Calls:
    return {"torch": f"clipped(torch.nn.utils.clip_grad_norm_, first, second, limit{options})"}


def _clipped(first: Any, second: Any, limit: float) -> Any:
    squares = [(np.abs(each) * np.abs(each)).sum() for each in (first, second)]
    share = limit / (np.sqrt(squares[0] + squares[1]) + 1e-6)
    return second * share if plain(share) < 1 else second


def _clipping_cases(fmt: Format) -> Iterator[Case]:
    args = {"first": moderate(fmt, (7,)), "second": moderate(fmt, (19,), seed=1), "limit": 1.0}
    yield Case("above the limit", args)
    yield Case("below the limit", args | {"limit": 1024.0})
    yield Case("one by one", args, calls=_clipping(", foreach=False"))
    if fmt.kind == "float" and fmt.bits >= 16:
        # float16 holds each of these, and not their norm.
        large = tensor(fmt, moderate(fmt, _SHAPE).values * 2**13)
        yield Case("large gradients", args | {"second": large}, edge=True)


def _fused_rms_norm() -> Op:
    (public,) = (op for op in neural.OPS if op.name == "rms_norm")

    def calls(weight: str) -> Calls:
        return {"torch": f"torch._fused_rms_norm(x, [x.shape[-1]], {weight}, {neural.EPS})[0]"}

    def cases(fmt: Format) -> Iterator[Case]:
        for case in public.cases(fmt):
            yield replace(case, calls=calls("weight" if "weight" in case.args else "None"))

    without = exempt(*KINDS, because="rms_norm gets them, and calls this kernel where there is one.")
    return replace(public, name="fused_rms_norm", calls=calls("None"), cases=cases, without=without)


def _sparse_cases(fmt: Format) -> Iterator[Case]:
    """The sums are small whole numbers, since int8 has a result in int8 and float32 is multiplied in TF32."""
    random = random_state(0)
    ranks = random.uniform(size=(_SPARSE_SIZE, _SPARSE_SIZE // 4, 4)).argsort()
    is_kept = ranks.reshape(_SPARSE_SIZE, _SPARSE_SIZE) < 2
    weight = is_kept * random.choice([-1, 1] if fmt.signed else [1], is_kept.shape)
    x = random.randint(0, 2, (32, _SPARSE_SIZE))
    case = Case("a linear layer", {"x": tensor(fmt, x), "weight": tensor(fmt, weight)})
    if fmt.kind == "float" and fmt.bits == 8:
        scaled = {"torch": "scaled(torch.sparse.to_sparse_semi_structured(weight), x)"}
        case = replace(case, calls=scaled, result=always("float32"))
    yield case


OPS = [
    Op(
        "amp_foreach_non_finite_check_and_unscale",
        calls=_unscaling(0),
        cases=_unscaling_cases,
        reference=lambda gradient: gradient / _LOSS_SCALE,
        setup=_UNSCALING,
        without=_OWN_CASES,
        modes=("forward",),
    ),
    Op(
        "grad_scaler.unscale",
        calls={"torch": "unscaled(gradient)"},
        cases=lambda fmt: [Case("gradients", {"gradient": moderate(fmt, _SHAPE)})],
        reference=lambda gradient: gradient / _LOSS_SCALE,
        setup=_SCALER,
        without=_OWN_CASES,
        modes=("forward",),
    ),
    Op(
        "clip_grad_norm",
        calls=_clipping(),
        cases=_clipping_cases,
        reference=_clipped,
        accuracy="stepwise",
        setup=_CLIPPING,
        without=_OWN_CASES,
        modes=("forward",),
    ),
    _fused_rms_norm(),
    Op(
        "to_sparse_semi_structured",
        calls={"torch": "applied(torch.sparse.to_sparse_semi_structured(weight), x)"},
        setup=_SPARSE_LAYERS,
        cases=_sparse_cases,
        reference=lambda x, weight: x @ weight.T,
        controls=("float16",),
        without=exempt(*KINDS, because="Two of every four weights must stay zero."),
        modes=("forward",),
    ),
]
