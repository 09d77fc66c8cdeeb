"""Ops that rearrange, pad or make values without computing any."""

from collections.abc import Collection
from typing import Any

import numpy as np

from dtypematrix_worker.ops.shared.tables import Cases, Function, calls, exact, form, output, top, values
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Calls, Op, exempt
from dtypematrix_worker.references.bounds import Bounded
from dtypematrix_worker.runner.variations import edges
from dtypematrix_worker.runner.variations.kinds import MAGNITUDE_KINDS

_VECTOR = form("vector", x=values(7))
_MATRIX = form("matrix", x=values(5, 7))
_BLOCK = form("three axes", x=values(2, 3, 7))
_TWO_MATRICES = form("two matrices", x=values(5, 7), y=values(5, 7, seed=1))
_RESCALED = exempt(*{*MAGNITUDE_KINDS} - {"one NaN"}, because="One NaN shows whether values travel as bits.")


def _own_dtype(fmt: Format, framework: str) -> Collection[str]:
    return (fmt.name,)


def _gradient_of_moving(function: Function) -> Function:
    """Number the elements and see where each lands. Unlike finite differences, that is quick at any size."""

    def gradient(grad: Bounded, **arguments: Any) -> dict[str, Bounded]:
        data = {name: each for name, each in arguments.items() if isinstance(each, Bounded)}
        blank = {name: np.zeros(each.shape, np.int64) for name, each in data.items()}
        gradients = {}
        for name, each in data.items():
            size = each.value.size
            # Negative, so that no constant of the op's own, such as a fill value, is taken for an element.
            numbered = -np.arange(1, size + 1).reshape(each.shape)
            landed = np.ravel(function(**{**arguments, **blank, name: numbered}))
            is_an_element = landed < 0
            sums = grad.reshape(-1)[is_an_element].added_at(-landed[is_an_element] - 1, size)
            gradients[name] = sums.reshape(each.shape)
        return gradients

    return gradient


def moving(name: str, by_framework: Calls, cases: Cases, function: Function, **fields: Any) -> Op:
    fields.setdefault("without", _RESCALED)
    fields.setdefault("gradient", _gradient_of_moving(function))
    return exact(name, by_framework, cases, function, _own_dtype, **fields)


def _joining(name: str, function: Function) -> Op:
    return moving(name, top("[x, y]", name), _TWO_MATRICES, lambda x, y: function([x, y]))


def _padding(mode: str, in_numpy: str) -> Op:
    in_torch_and_paddle = f"F.pad(x, [2, 1], mode='{mode}'"
    by_framework = calls(
        torch=f"{in_torch_and_paddle})",
        jax=f"jnp.pad(x, [(0, 0), (0, 0), (2, 1)], mode='{in_numpy}')",
        paddle=f"{in_torch_and_paddle}, data_format='NCL')",
    )
    pad: Function = np.pad
    return moving(f"pad.{mode}", by_framework, _BLOCK, lambda x: pad(x, [(0, 0), (0, 0), (2, 1)], mode=in_numpy))


def _making(name: str, arguments: str, function: Function) -> Op:
    by_framework = top(f"{arguments}, dtype=dtype", name)
    in_torch = f"torch.{name}({arguments}, dtype=dtype, device=device)"
    cases = form("plain", dtype=lambda fmt: fmt)
    return moving(name, {**by_framework, "torch": in_torch}, cases, lambda dtype: function(), gradient=None)


def _like(name: str, function: Function) -> Op:
    unread = exempt(*edges.KINDS, because="It reads no value.")
    return moving(name, top("x", name), _MATRIX, lambda x: function(x), gradient=None, without=unread)


def _diag_embed(x: Array) -> Any:
    return np.where(np.eye(x.shape[-1], dtype=bool), x[..., None], 0)


OPS = [
    moving("flip", top("x, [1]", "flip"), _MATRIX, lambda x: np.flip(x, 1)),
    moving("fliplr", top("x", "fliplr", paddle=None), _MATRIX, lambda x: np.fliplr(x)),
    moving("flipud", top("x", "flipud", paddle=None), _MATRIX, lambda x: np.flipud(x)),
    moving("roll", top("x, 2, 1", "roll"), _MATRIX, lambda x: np.roll(x, 2, 1)),
    moving("rot90", top("x", "rot90"), _MATRIX, lambda x: np.rot90(x)),
    moving("tile", top("x, [2, 3]", "tile"), _MATRIX, lambda x: np.tile(x, [2, 3])),
    moving("repeat_interleave", top("x, 2, 1", "repeat_interleave", jax="repeat"), _MATRIX, lambda x: x.repeat(2, 1)),
    _joining("stack", np.stack),
    _joining("hstack", np.hstack),
    _joining("vstack", np.vstack),
    _joining("dstack", np.dstack),
    _joining("column_stack", np.column_stack),
    moving("squeeze", top("x, 1", "squeeze"), form("three axes", x=values(5, 1, 7)), lambda x: x.squeeze(1)),
    moving("unsqueeze", top("x, 1", "unsqueeze", jax="expand_dims"), _MATRIX, lambda x: np.expand_dims(x, 1)),
    moving("flatten", top("x", "flatten", jax=None), _BLOCK, lambda x: x.ravel()),
    moving("ravel", top("x", "ravel", paddle=None), _BLOCK, lambda x: x.ravel()),
    moving(
        "permute",
        top("x, [2, 0, 1]", "permute", jax="transpose", paddle="transpose"),
        _BLOCK,
        lambda x: x.transpose(2, 0, 1),
    ),
    moving("transpose", top("x, 0, 1", "transpose", jax="swapaxes", paddle=None), _BLOCK, lambda x: x.swapaxes(0, 1)),
    moving("t", top("x", "t", jax="matrix_transpose"), _MATRIX, lambda x: x.swapaxes(-1, -2)),
    moving(
        "movedim", top("x, 0, 2", "movedim", jax="moveaxis", paddle="moveaxis"), _BLOCK, lambda x: np.moveaxis(x, 0, 2)
    ),
    moving("broadcast_to", top("x, [3, 7]", "broadcast_to"), _VECTOR, lambda x: np.broadcast_to(x, (3, 7))),
    moving("atleast_2d", top("x", "atleast_2d"), _VECTOR, lambda x: np.atleast_2d(x)),
    moving("atleast_3d", top("x", "atleast_3d"), _MATRIX, lambda x: np.atleast_3d(x)),
    moving("tril", top("x", "tril"), _MATRIX, lambda x: np.tril(x)),
    moving("triu", top("x", "triu"), _MATRIX, lambda x: np.triu(x)),
    moving("diag", top("x", "diag"), _VECTOR, lambda x: np.diag(x)),
    moving("diagflat", top("x", "diagflat"), _VECTOR, lambda x: np.diagflat(x)),
    moving("diagonal", top("x", "diagonal"), _MATRIX, lambda x: np.diagonal(x)),
    moving("diag_embed", top("x", "diag_embed", jax=None), form("rows", x=values(2, 3)), _diag_embed),
    moving(
        "split", output(1, {**top("x, [2, 5], 1", "split"), "jax": "jnp.split(x, [2], 1)"}), _MATRIX, lambda x: x[:, 2:]
    ),
    moving(
        "tensor_split",
        output(1, top("x, 2", "tensor_split", jax="array_split")),
        _MATRIX,
        lambda x: np.array_split(x, 2)[1],
    ),
    moving(
        "unbind",
        output(1, top("x", "unbind", jax="unstack")),
        _MATRIX,
        lambda x: x[1],
        without=_RESCALED | exempt("real sizes", because="A long axis gives as many tensors."),
    ),
    moving(
        "narrow",
        calls(
            torch="torch.narrow(x, 1, 2, 3)",
            jax="jax.lax.slice_in_dim(x, 2, 5, axis=1)",
            paddle="paddle.slice(x, [1], [2], [5])",
        ),
        _MATRIX,
        lambda x: x[:, 2:5],
    ),
    _padding("constant", "constant"),
    _padding("reflect", "reflect"),
    _padding("replicate", "edge"),
    _padding("circular", "wrap"),
    _like("ones_like", np.ones_like),
    _like("zeros_like", np.zeros_like),
    _making("ones", "[7]", lambda: np.ones(7)),
    _making("full", "[7], 2", lambda: np.full(7, 2.0)),
    _making("eye", "3", lambda: np.eye(3)),
    _making("arange", "1, 3", lambda: np.arange(1.0, 3)),
]
