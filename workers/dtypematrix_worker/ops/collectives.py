"""Collectives between two real ranks, whose tensors are x and y. The first rank's result is checked.

torch's ranks are two processes: on gloo for a CPU, and on NCCL for two cards. JAX's are two devices.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dtypematrix_worker.ops import two_ranks
from dtypematrix_worker.records.inputs import LENGTH, moderate
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Calls, Case, Op, exempt
from dtypematrix_worker.runner.variations.kinds import KINDS

# Each rank's half fills a vector body and leaves a tail.
_SHAPE = (2 * LENGTH,)
_OWN_CASES = exempt(*KINDS, because="Both ranks' tensors must keep one shape, and be contiguous.")

_TWO_DEVICES = """\
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import xla_client

CPUS = xla_client.make_cpu_client(num_devices=2).devices()


def two_devices(x):
    if not isinstance(x, jax.Array):
        raise RuntimeError("a collective needs two real devices")
    devices = CPUS if x.device.platform == "cpu" else jax.local_devices(backend=x.device.platform)
    if len(devices) < 2:
        raise RuntimeError("a collective needs two devices, and there is one")
    return Mesh(devices[:2], "ranks")


def across(mesh, collective, x, y):
    by_rank = PartitionSpec("ranks")
    both = jax.device_put(np.stack([x, y]), NamedSharding(mesh, by_rank))
    results = jax.shard_map(lambda own: collective(own, "ranks"), mesh=mesh, in_specs=by_rank, out_specs=by_rank)(both)
    return jax.device_put(np.asarray(results)[0], x.device)"""


def _operands(fmt: Format) -> dict[str, Any]:
    return {"x": moderate(fmt, _SHAPE), "y": moderate(fmt, _SHAPE, seed=1)}


def _sum(x: Array, y: Array) -> Callable[[Format], Array]:
    return lambda out: x | y if out.kind == "bool" else x + y


def _first_half_of_the_sum(x: Array, y: Array) -> Callable[[Format], Array]:
    return _sum(x[:LENGTH], y[:LENGTH])


def _on_two_ranks(statements: str) -> Calls:
    return {"torch": f"ranks.run({statements!r}, x, y)"}


def _in_torch(function: str, statements: str, reference: Callable[..., Any]) -> Op:
    """The statements are run by each rank on its own `x`, and leave their result in `out`."""

    def cases(fmt: Format) -> Iterator[Case]:
        yield Case("two ranks", _operands(fmt), prepare="ranks.connect(x.device)")

    return Op(
        f"distributed.{function}",
        calls=_on_two_ranks(statements),
        cases=cases,
        reference=reference,
        setup=two_ranks.SOURCE,
        without=_OWN_CASES,
        modes=("forward",),
    )


OPS = [
    _in_torch("all_reduce", "out = x; dist.all_reduce(out)", _sum),
    _in_torch("broadcast", "out = x; dist.broadcast(out, src=1)", lambda x, y: y),
    _in_torch(
        "all_gather", "out = x.new_empty(2, len(x)); dist.all_gather(list(out), x)", lambda x, y: np.stack([x, y])
    ),
    _in_torch(
        "all_gather_into_tensor",
        "out = x.new_empty(2 * len(x)); dist.all_gather_into_tensor(out, x)",
        lambda x, y: np.concatenate([x, y]),
    ),
    _in_torch(
        "reduce_scatter",
        "out = x.new_empty(len(x) // 2); dist.reduce_scatter(out, list(x.chunk(2)))",
        _first_half_of_the_sum,
    ),
    _in_torch(
        "reduce_scatter_tensor",
        "out = x.new_empty(len(x) // 2); dist.reduce_scatter_tensor(out, x)",
        _first_half_of_the_sum,
    ),
    Op(
        "psum",
        calls={"jax": "across(mesh, jax.lax.psum, x, y)"},
        cases=lambda fmt: [Case("two devices", _operands(fmt), prepare="mesh = two_devices(x)")],
        reference=_sum,
        setup=_TWO_DEVICES,
        without=_OWN_CASES,
        modes=("forward",),
    ),
]
