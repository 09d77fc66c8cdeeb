"""NumPy's counterparts of torch's random ops. Each takes a generator, the result's shape, and the op's arguments."""

from __future__ import annotations

from math import inf
from typing import Any, Callable

# By the entry's name and variant. The parameters have torch's names, since a sample may pass them by keyword.
SAMPLERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("bernoulli", ""): lambda random, shape, p: random.random(shape) < p,
    ("cauchy", ""): lambda random, shape, _, median=0, sigma=1: median + sigma * random.standard_cauchy(shape),
    ("exponential", ""): lambda random, shape, _, lambd=1: random.exponential(1 / lambd, shape),
    ("geometric", ""): lambda random, shape, _, p: random.geometric(p, shape),
    ("log_normal", ""): lambda random, shape, _, mean=1, std=2: random.lognormal(mean, std, shape),
    ("nn.functional.dropout", ""): lambda random, shape, x, p=0.5, training=True: (
        x * (random.random(shape) >= p) / (1 - p)
    ),
    ("normal", ""): lambda random, shape, mean, std=1: random.normal(mean, std, shape),
    ("normal", "in_place"): lambda random, shape, _, mean=0, std=1: random.normal(mean, std, shape),
    ("rand", ""): lambda random, shape, *_: random.random(shape),
    ("randint", ""): lambda random, shape, *args: random.integers(*[n for n in args if isinstance(n, int)], size=shape),
    ("randn", ""): lambda random, shape, *_: random.standard_normal(shape),
    ("uniform", ""): lambda random, shape, _, low=0, high=1: random.uniform(low, high, shape),
}
SAMPLERS |= {(f"{name}_like", ""): SAMPLERS[name, ""] for name in ("rand", "randint", "randn")}

# The lowest draw that torch documents, and the first that is too high. Each takes the dtype's range and the arguments.
SUPPORTS: dict[str, Callable[..., tuple[float, float]]] = {
    "exponential": lambda numbers, *_, **__: (numbers.smallest, inf),
    "geometric": lambda numbers, *_, **__: (1, inf),
    "log_normal": lambda numbers, *_, **__: (0, inf),
    "rand": lambda numbers, *_: (0, 1),
    "rand_like": lambda numbers, *_: (0, 1),
    "uniform": lambda numbers, _, low=0, high=1: (low, high),
}
