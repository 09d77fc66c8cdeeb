"""Normalisations, activations and attention."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.records.elementwise_cases import MATRIX, unary
from dtypematrix_worker.records.inputs import Domain, moderate, repeated, tensor
from dtypematrix_worker.records.modes import NOT_BACKWARD
from dtypematrix_worker.records.number_formats import BOOL, FLOAT32, Array, Format
from dtypematrix_worker.records.op import Calls, Case, Op, Tensor, always, floating_dtype
from dtypematrix_worker.references.bounds import Bounded, masked

# About the usual 1e-5, but exact in float32, in which Paddle takes it whatever the dtype.
EPS = 2**-17
# Tolerances grow with the length of a sum, so short rows are the sharpest check in a narrow format.
_SHORT = (6, 4)
# In the order of torch's SDPBackend.
_ATTENTION_BACKENDS = ("math", "flash", "efficient", "cuDNN", "vendor's")
_SMALL = Domain(0.25, 1, largest_integer=1)


def _edge(name: str, args: dict[str, Any], **options: Any) -> Case:
    return Case(name, args, edge=True, modes=NOT_BACKWARD, **options)


def _rows(fmt: Format) -> Iterator[Case]:
    """The cases that every op along a row has."""
    yield Case("rows", {"x": moderate(fmt, MATRIX)}, rowwise=True)
    yield Case("short rows", {"x": moderate(fmt, _SHORT)}, rowwise=True)
    yield Case("transposed", {"x": moderate(fmt, MATRIX, seed=1).transposed()})
    if fmt.kind == "float":
        yield _edge("empty", {"x": moderate(fmt, (0, 4))})


def _with(case: Case, name: str, calls: Calls, **parameters: Tensor) -> Case:
    return replace(case, name=name, args={**case.args, **parameters}, calls=calls, rowwise=False)


def _affine(normalised: Any, weight: Any, bias: Any) -> Any:
    scaled = normalised if weight is None else normalised * weight
    return scaled if bias is None else scaled + bias


def _centred(x: Bounded) -> Any:
    return x - x.mean(-1, keepdims=True)


def _inverse_rms(x: Bounded) -> Any:
    return 1 / np.sqrt((x * x).mean(-1, keepdims=True) + EPS)


def _layer_norm(x: Bounded, weight: Any = None, bias: Any = None) -> Any:
    centred = _centred(x)
    return _affine(centred * _inverse_rms(centred), weight, bias)


def _rms_norm_gradient(grad: Bounded, x: Bounded, weight: Any = None) -> dict[str, Any]:
    scale = _inverse_rms(x)
    inner = _affine(grad, weight, None)
    normalised = x * scale
    through = inner - normalised * (inner * normalised).mean(-1, keepdims=True)
    return {"x": through * scale, "weight": grad * normalised}


def _layer_norm_gradient(grad: Bounded, x: Bounded, weight: Any = None, bias: Any = None) -> dict[str, Any]:
    gradients = _rms_norm_gradient(grad, _centred(x), weight)
    return {**gradients, "x": _centred(gradients["x"]), "bias": grad}


def _layer_norm_calls(parameters: str) -> Calls:
    return {
        "torch": f"F.layer_norm(x, x.shape[-1:], {parameters}, eps={EPS})",
        "paddle": f"F.layer_norm(x, x.shape[-1], {parameters}, epsilon={EPS})",
    }


def _layer_norm_cases(fmt: Format) -> Iterator[Case]:
    both = _layer_norm_calls("weight, bias")
    for case in _rows(fmt):
        yield case
        if case.rowwise and not case.edge:
            width = case.args["x"].values.shape[-1:]
            weight = moderate(fmt, width, seed=1)
            bias = moderate(fmt, width, seed=2)
            yield _with(case, f"{case.name}, weight", _layer_norm_calls("weight, None"), weight=weight)
            yield _with(case, f"{case.name}, weight and bias", both, weight=weight, bias=bias)


def _rms_norm_calls(weight: str) -> Calls:
    return dict.fromkeys(["torch", "paddle"], f"F.rms_norm(x, [x.shape[-1]], {weight}, {EPS})")


def _rms_norm_cases(fmt: Format) -> Iterator[Case]:
    for case in _rows(fmt):
        yield case
        if case.rowwise and not case.edge:
            weight = moderate(fmt, case.args["x"].values.shape[-1:], seed=1)
            yield _with(case, f"{case.name}, weight", _rms_norm_calls("weight"), weight=weight)


def softmax(x: Bounded, dim: int = -1, dtype: Format | None = None) -> Any:
    largest = x.moved(lambda array: array.real.max(dim, keepdims=True))
    exponentials = np.exp(x - largest)
    return exponentials / exponentials.sum(dim, keepdims=True)


def _softmax_gradient(grad: Bounded, x: Bounded, dim: int = -1) -> dict[str, Any]:
    shares = softmax(x, dim)
    return {"x": shares * (grad - (grad * shares).sum(dim, keepdims=True))}


_SOFTMAX = {"torch": "torch.softmax(x, dim)", "jax": "jax.nn.softmax(x, dim)", "paddle": "F.softmax(x, dim)"}


def _softmax_cases(fmt: Format) -> Iterator[Case]:
    yield from (replace(case, args={**case.args, "dim": -1}) for case in _rows(fmt))
    yield Case("first axis", {"x": moderate(fmt, MATRIX), "dim": 0})
    if fmt.kind == "float":
        if fmt.has_inf:
            yield _edge("masked with -inf", {"x": tensor(fmt, [[1, -np.inf, 2, 1]]), "dim": -1})
        calls = {"torch": "torch.softmax(x, dim, dtype=dtype)", "paddle": "F.softmax(x, dim, dtype=dtype)"}
        args = {"x": moderate(fmt, _SHORT), "dim": -1, "dtype": FLOAT32}
        yield _edge("dtype argument", args, calls=calls, result=always("float32"))


def _normal_cdf(x: Bounded) -> Any:
    return 0.5 * (1 + (x * math.sqrt(0.5)).erf())


def _gelu(x: Bounded) -> Any:
    # The formula gives NaN at -inf, where the limit is 0. Either will do.
    result = x * _normal_cdf(x)
    is_minus_inf = x.value == -np.inf
    value = np.where(is_minus_inf, 0, result.value)
    error = np.where(is_minus_inf, np.inf, result.error)
    return Bounded(value, error, x.arithmetic)


def _gelu_gradient(grad: Bounded, x: Bounded) -> dict[str, Any]:
    x_times_density = x * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return {"x": grad * (_normal_cdf(x) + x_times_density)}


def _tanh_inside_gelu(x: Bounded) -> Any:
    return np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))


def _tanh_gelu_gradient(grad: Bounded, x: Bounded) -> dict[str, Any]:
    tanh = _tanh_inside_gelu(x)
    slope = math.sqrt(2 / math.pi) * (1 + 3 * 0.044715 * x * x)
    return {"x": grad * (0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * slope)}


def _gelu_cases(fmt: Format) -> Iterator[Case]:
    yield from unary(Domain(largest_integer=3))(fmt)
    yield Case(
        "tanh approximation",
        {"x": moderate(fmt, MATRIX, Domain(largest_integer=3))},
        calls={
            "torch": "F.gelu(x, approximate='tanh')",
            "jax": "jax.nn.gelu(x, approximate=True)",
            "paddle": "F.gelu(x, approximate=True)",
        },
        reference=lambda x: x * (0.5 * (1 + _tanh_inside_gelu(x))),
        gradient=_tanh_gelu_gradient,
    )


def _scores(query: Bounded, key: Bounded, causal: bool, mask: Array | None) -> Bounded:
    scores = (query @ key.swapaxes(-1, -2)) * query.shape[-1] ** -0.5
    visible = np.tri(*scores.shape[-2:]) if causal else mask
    return scores if visible is None else masked(scores, visible, -np.inf)


def attention(query: Bounded, key: Bounded, value: Bounded, causal: bool, mask: Array | None = None) -> Any:
    return softmax(_scores(query, key, causal, mask)) @ value


def attention_gradient(
    grad: Bounded, query: Bounded, key: Bounded, value: Bounded, causal: bool, mask: Array | None = None
) -> dict[str, Any]:
    scores = _scores(query, key, causal, mask)
    of_scores = _softmax_gradient(grad @ value.swapaxes(-1, -2), scores)["x"] * query.shape[-1] ** -0.5
    of_value = softmax(scores).swapaxes(-1, -2) @ grad
    return {"query": of_scores @ key, "key": of_scores.swapaxes(-1, -2) @ query, "value": of_value}


def _heads_second(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: arg.swapaxes(-3, -2) if isinstance(arg, Bounded) else arg for name, arg in arguments.items()}


def _attention_case(case: Case) -> Iterator[Case]:
    """torch takes (batch, head, position, feature); JAX and Paddle take the position before the head."""
    mask = "mask" if "mask" in case.args else "None"
    fused = f"F.scaled_dot_product_attention(query, key, value, attn_mask={mask}, is_causal=causal)"
    trait = "attention backend" if mask == "None" else "attention backend with a mask"
    chosen = f"torch._fused_sdp_choice(query, key, value, attn_mask={mask}, is_causal=causal)"
    yield replace(case, calls={"torch": fused}, traits={"torch": f"{{{trait!r}: {_ATTENTION_BACKENDS}[{chosen}]}}"})
    operands = {name: case.tensors[name] for name in ("query", "key", "value")}
    swapped = {name: replace(each, values=each.values.swapaxes(1, 2)) for name, each in operands.items()}
    calls = {"jax": f"jax.nn.dot_product_attention(query, key, value, mask={mask}, is_causal=causal)"}
    if "mask" not in case.args:
        calls["paddle"] = fused
    yield replace(
        case,
        args={**case.args, **swapped},
        calls=calls,
        reference=lambda **arguments: attention(**_heads_second(arguments)).swapaxes(-3, -2),
        gradient=lambda **arguments: _heads_second(attention_gradient(**_heads_second(arguments))),
    )


def _attention_cases(fmt: Format) -> Iterator[Case]:
    def operands(queries: int, keys: int, features: int = 16) -> dict[str, Any]:
        return {
            "query": moderate(fmt, (1, 2, queries, features), _SMALL),
            "key": moderate(fmt, (1, 2, keys, features), _SMALL, seed=1),
            "value": moderate(fmt, (1, 2, keys, features), seed=3),
            "causal": False,
        }

    mask = tensor(BOOL, repeated(np.array([1, 0, 1]), (1, 1, 4, 5)), constant=True)
    cases = [
        Case("plain", operands(5, 19)),
        Case("short", operands(2, 3, features=8)),
        Case("causal", operands(5, 5) | {"causal": True}),
        Case("boolean mask", operands(4, 5) | {"mask": mask}),
    ]
    for case in cases:
        yield from _attention_case(case)


OPS = [
    Op(
        "layer_norm",
        calls={**_layer_norm_calls("None, None"), "jax": f"jax.nn.standardize(x, epsilon={EPS})"},
        cases=_layer_norm_cases,
        reference=_layer_norm,
        gradient=_layer_norm_gradient,
        result=floating_dtype,
        accuracy="stepwise",
    ),
    Op(
        "rms_norm",
        calls=_rms_norm_calls("None"),
        cases=_rms_norm_cases,
        reference=lambda x, weight=None: _affine(x * _inverse_rms(x), weight, None),
        gradient=_rms_norm_gradient,
        result=floating_dtype,
        accuracy="stepwise",
    ),
    Op(
        "softmax",
        calls=_SOFTMAX,
        cases=_softmax_cases,
        reference=softmax,
        gradient=_softmax_gradient,
        result=floating_dtype,
        accuracy="stepwise",
    ),
    Op(
        "gelu",
        calls={"torch": "F.gelu(x)", "jax": "jax.nn.gelu(x, approximate=False)", "paddle": "F.gelu(x)"},
        cases=_gelu_cases,
        reference=_gelu,
        gradient=_gelu_gradient,
        result=floating_dtype,
        accuracy="stepwise",
    ),
    Op(
        "scaled_dot_product_attention",
        calls={
            **dict.fromkeys(["torch", "paddle"], "F.scaled_dot_product_attention(query, key, value)"),
            "jax": "jax.nn.dot_product_attention(query, key, value)",
        },
        cases=_attention_cases,
        reference=attention,
        gradient=attention_gradient,
        result=floating_dtype,
        accuracy="stepwise",
    ),
]
