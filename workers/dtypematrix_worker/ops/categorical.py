"""jax.random.categorical. A cell's dtype is that of the logits, in which JAX also draws its noise."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dtypematrix_worker.records.inputs import tensor
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Case, Op, always, exempt
from dtypematrix_worker.runner.judge import distributions
from dtypematrix_worker.runner.variations.kinds import KINDS


def _cases(fmt: Format) -> Iterator[Case]:
    yield Case("distribution", {"logits": tensor(fmt, [1, 2, 0.5, 1.5, 1]), "shape": [distributions.CALLS, 2048]})
    if fmt.kind == "float" and fmt.bits >= 16:
        # The first and the last come up about once in 1,100 draws, as a model's unlikely tokens do.
        unlikely = {"logits": tensor(fmt, [1, 8, 1]), "shape": [distributions.CALLS, distributions.DRAWS_PER_CALL]}
        yield Case("distribution tails", unlikely, edge=True)


def _draws(logits: Array, shape: list[int]) -> Any:
    weights = np.exp(logits.real)
    return np.random.default_rng(0).choice(len(logits), shape, p=weights / weights.sum())


OPS = [
    Op(
        "categorical",
        calls={"jax": "jax.random.categorical(jax.random.key(0), logits, shape=shape)"},
        cases=_cases,
        reference=_draws,
        result=always("int32", "int64"),
        accuracy="random",
        without=exempt(*KINDS, because="Only a distribution can be checked."),
    )
]
