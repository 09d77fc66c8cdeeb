"""Random sampling. A reference draws from the same distribution in NumPy."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.ops.shared.tables import also, calls
from dtypematrix_worker.records.inputs import Shape, filled
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Calls, Case, Op, ResultRule, exempt
from dtypematrix_worker.runner.judge import distributions
from dtypematrix_worker.runner.variations.kinds import KINDS

# (a generator, the result's shape, the cell's format) -> draws
Sampler = Callable[[np.random.Generator, Shape, Format], Any]

_BODY = (distributions.CALLS, 2048)
_TAILS = (distributions.CALLS, distributions.DRAWS_PER_CALL)
_SEEDING = {"torch": "torch.manual_seed(0)", "jax": "key = jax.random.key(0)", "paddle": "paddle.seed(0)"}


def _own_dtype(fmt: Format, framework: str) -> tuple[str]:
    return (fmt.name,)


def _is_a_real_float(fmt: Format) -> bool:
    """Hardly any distribution here lies within a format that has no zero and no sign."""
    return fmt.kind == "float" and fmt.signed


def _random(
    name: str,
    by_framework: Calls,
    sampler: Sampler,
    *,
    fill: float | None = None,
    is_defined: Callable[[Format], bool] = _is_a_real_float,
    result: ResultRule = _own_dtype,
    has_tails: bool = True,
) -> Op:
    """A call may use `shape` and `dtype`, and with a `fill` the tensor `x` that has them."""

    def case(name: str, shape: Shape, fmt: Format) -> Case:
        tensors = {} if fill is None else {"x": filled(fmt, shape, fill)}
        return Case(name, {**tensors, "shape": list(shape), "dtype": fmt}, edge=shape == _TAILS)

    def cases(fmt: Format) -> Iterator[Case]:
        shapes = {"distribution": _BODY, "distribution tails": _TAILS} if has_tails else {"distribution": _BODY}
        for framework, call in by_framework.items():
            for case_name, shape in shapes.items():
                yield replace(case(case_name, shape, fmt), calls={framework: call}, prepare=_SEEDING[framework])

    def reference(shape: list[int], dtype: Format, **_: Array) -> Any:
        draws = sampler(np.random.default_rng(0), tuple(shape), dtype)
        return np.ma.masked_array(draws, not is_defined(dtype))

    return Op(
        name,
        calls=by_framework,
        cases=cases,
        reference=reference,
        result=result,
        accuracy="random",
        controls=("float32", "int32"),
        without=exempt(*KINDS, because="Only a distribution can be checked."),
        is_in_catalogue=True,
    )


def _standard_normal(random: np.random.Generator, shape: Shape, fmt: Format) -> Any:
    if fmt.kind != "complex":
        return random.standard_normal(shape)
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / np.sqrt(2)


def _factory(name: str, in_jax: str) -> Calls:
    in_torch = f"torch.{name}(shape, dtype=dtype, device=device)"
    return calls(torch=in_torch, jax=f"jax.random.{in_jax}(key, shape, dtype)", paddle=f"paddle.{name}(shape, dtype)")


OPS = [
    _random(
        "randn",
        _factory("randn", "normal"),
        _standard_normal,
        is_defined=lambda fmt: fmt.kind == "complex" or _is_a_real_float(fmt),
    ),
    _random("rand", _factory("rand", "uniform"), lambda random, shape, fmt: random.random(shape)),
    _random(
        "randint",
        calls(
            torch="torch.randint(1, 6, shape, dtype=dtype, device=device)",
            jax="jax.random.randint(key, shape, 1, 6, dtype)",
            paddle="paddle.randint(1, 6, shape, dtype=dtype)",
        ),
        lambda random, shape, fmt: random.integers(1, 6, shape),
        is_defined=lambda fmt: fmt.kind == "int" or _is_a_real_float(fmt),
        has_tails=False,
    ),
    _random(
        "bernoulli",
        calls(torch="torch.bernoulli(x)", jax="jax.random.bernoulli(key, x)", paddle="paddle.bernoulli(x)"),
        lambda random, shape, fmt: random.random(shape) < fmt.round(0.375),
        fill=0.375,
        result=also(_own_dtype, "bool"),
        has_tails=False,
    ),
    _random(
        "dropout",
        calls(torch="F.dropout(x, 0.75)", paddle="F.dropout(x, 0.75)"),
        lambda random, shape, fmt: 4.0 * (random.random(shape) >= 0.75),
        fill=1,
        has_tails=False,
    ),
    _random(
        "exponential",
        calls(
            torch="x.exponential_()",
            jax="jax.random.exponential(key, shape, dtype)",
            paddle="paddle.Tensor.exponential_(x)",
        ),
        lambda random, shape, fmt: random.exponential(1, shape),
        fill=1,
    ),
    _random(
        "cauchy",
        calls(torch="x.cauchy_()", jax="jax.random.cauchy(key, shape, dtype)", paddle="paddle.cauchy_(x)"),
        lambda random, shape, fmt: random.standard_cauchy(shape),
        fill=1,
    ),
    _random(
        "log_normal",
        calls(
            torch="x.log_normal_(0, 1)",
            jax="jax.random.lognormal(key, 1.0, shape, dtype)",
            paddle="paddle.log_normal_(x, 0.0, 1.0)",
        ),
        lambda random, shape, fmt: random.lognormal(0, 1, shape),
        fill=1,
    ),
    _random(
        "geometric",
        # Paddle's function of this name draws from a continuous distribution.
        calls(torch="x.geometric_(0.5)", jax="jax.random.geometric(key, 0.5, shape, dtype)"),
        lambda random, shape, fmt: random.geometric(0.5, shape),
        fill=1,
        is_defined=lambda fmt: fmt.kind == "int" or _is_a_real_float(fmt),
    ),
]
