"""Products, factorisations and solvers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dtypematrix_worker.ops.shared.tables import (
    Cases,
    Function,
    Maker,
    calls,
    exactly,
    floats,
    form,
    forms,
    kept_dtype,
    linalg,
    output,
    real_dtype,
    rounded,
    scipy,
    top,
    values,
)
from dtypematrix_worker.records.inputs import Domain
from dtypematrix_worker.records.modes import NOT_BACKWARD
from dtypematrix_worker.records.number_formats import Array, Format
from dtypematrix_worker.records.op import Calls, Case, Op, ResultRule, exempt, floating_dtype
from dtypematrix_worker.runner.variations.kinds import KINDS

# Sums of a few products of these fit every format.
_FACTOR = Domain(0.5, 1, largest_integer=1)
# Symmetric, positive definite and well conditioned, in whole numbers that every format with a significand holds.
_DEFINITE = form("3x3", x=exactly([[4, 1, 0], [1, 3, 1], [0, 1, 2]]))
_GENERAL = [[2, 1, 0], [0, 2, 1], [1, 0, 2]]
# JAX has closed forms up to 3x3, which take more dtypes than its general kernels.
_LARGER = [[2, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [1, 0, 0, 1]]
_SQUARE = forms({"4x4": {"x": exactly(_LARGER)}, "3x3": {"x": exactly(_GENERAL)}})
_DOWN_TO_2X2 = forms(
    {"4x4": {"x": exactly(_LARGER)}, "3x3": {"x": exactly(_GENERAL)}, "2x2": {"x": exactly([[4, 1], [1, 1]])}}
)
_SYSTEM = form("3x3", x=exactly(_GENERAL), y=values(3, 2, domain=_FACTOR))
_TRIANGULAR_SYSTEM = form("3x3", x=exactly([[2, 0, 0], [1, 2, 0], [1, 1, 1]]), y=values(3, 2, domain=_FACTOR))
_ALL_BUT_LAYOUTS = exempt(
    *(kind for kind in KINDS if kind not in ("other layouts", "out argument")),
    because="Other values or sizes make a matrix singular, and then nothing about it is well defined.",
)


def _factor(*shape: int, seed: int = 0) -> Maker:
    return values(*shape, domain=_FACTOR, seed=seed)


def _product(
    name: str, by_framework: Calls, x: tuple[int, ...], y: tuple[int, ...], function: Function, **fields: Any
) -> Op:
    cases = form("plain", x=_factor(*x), y=_factor(*y, seed=1))
    return rounded(name, by_framework, cases, lambda x, y: function(x, y), kept_dtype, **fields)


def _of_a_matrix(
    name: str, by_framework: Calls, cases: Cases, function: Function, result: ResultRule = floating_dtype, **fields: Any
) -> Op:
    def reference(**arguments: Array) -> Any:
        return function(*(floats(each) for each in arguments.values()))

    fields.setdefault("revision", 2)
    return rounded(name, by_framework, cases, reference, result, without=_ALL_BUT_LAYOUTS, **fields)


def _symmetric(x: Array) -> Any:
    """These ops read one triangle, and their gradients are those for a symmetric change."""
    return (x + x.conj().T) / 2


def _eigenvalues(x: Array) -> Any:
    return np.linalg.eigvalsh(_symmetric(x))


_svdvals = scipy("linalg.svdvals")
_CHOLESKY = linalg("x", "cholesky")


def _cholesky_cases(fmt: Format) -> Iterator[Case]:
    (case,) = _DEFINITE(fmt)
    if fmt.kind != "complex":
        yield case
        return
    # torch's gradient has a part that is not Hermitian. No valid change of the input can see it, so it is no fault.
    yield replace(case, calls={"torch": _CHOLESKY["torch"]}, modes=NOT_BACKWARD)
    yield replace(case, calls={name: call for name, call in _CHOLESKY.items() if name != "torch"})


def _cholesky_solve(x: Array, y: Array) -> Any:
    lower = np.tril(x)
    return np.linalg.solve(lower @ lower.conj().T, y)


OPS = [
    _product("mm", top("x, y", "mm", jax=None), (3, 5), (5, 4), np.matmul),
    _product("bmm", top("x, y", "bmm", jax="jax.lax.batch_matmul"), (2, 3, 5), (2, 5, 4), np.matmul),
    _product("mv", top("x, y", "mv", jax="matvec"), (3, 5), (5,), np.matmul),
    _product("dot", top("x, y", "dot"), (5,), (5,), np.dot),
    _product("vdot", top("x, y", "vdot", paddle=None), (5,), (5,), np.vdot),
    _product("inner", top("x, y", "inner"), (3, 5), (4, 5), np.inner),
    _product("outer", top("x, y", "outer"), (5,), (4,), np.outer),
    _product("kron", top("x, y", "kron"), (2, 3), (3, 2), np.kron),
    _product("tensordot", top("x, y, 2", "tensordot"), (3, 2, 2), (2, 2, 4), np.tensordot),
    _product("einsum", top("'ij,kj->ik', x, y", "einsum"), (3, 5), (4, 5), partial(np.einsum, "ij,kj->ik"), revision=2),
    _product("linalg.cross", linalg("x, y", "cross", paddle="paddle.cross"), (4, 3), (4, 3), np.cross),
    _product("linalg.multi_dot", linalg("[x, y]", "multi_dot"), (3, 5), (5, 4), np.matmul),
    rounded(
        "addmm",
        top("bias, x, y", "addmm", jax=None),
        form("plain", bias=_factor(3, 4, seed=2), x=_factor(3, 5), y=_factor(5, 4, seed=1)),
        lambda bias, x, y: bias + x @ y,
        kept_dtype,
    ),
    rounded(
        "cdist",
        top("x, y", "cdist", jax=None),
        form("plain", x=_factor(3, 5), y=_factor(4, 5, seed=1)),
        lambda x, y: np.linalg.norm(x[..., None, :] * 1.0 - y[..., None, :, :], axis=-1),
        real_dtype,
        without=exempt(
            "real sizes",
            "one tensor twice",
            "large mean",
            "constant rows",
            because="For many rows it goes through a matrix product, and says that this loses near points' distances.",
        ),
    ),
    _of_a_matrix("linalg.matrix_power", linalg("x, 2", "matrix_power"), _SQUARE, lambda x: x @ x, kept_dtype),
    _of_a_matrix("linalg.inv", linalg("x", "inv"), _SQUARE, np.linalg.inv),
    _of_a_matrix("linalg.pinv", linalg("x", "pinv"), _SQUARE, np.linalg.pinv),
    _of_a_matrix("linalg.det", linalg("x", "det"), _SQUARE, np.linalg.det),
    _of_a_matrix(
        "linalg.slogdet",
        output(1, linalg("x", "slogdet")),
        _DOWN_TO_2X2,
        lambda x: np.linalg.slogdet(x)[1],
        # Paddle stacks it with the sign, which may be complex.
        lambda fmt, framework: (*real_dtype(fmt, framework), fmt.name),
        revision=3,
    ),
    _of_a_matrix("linalg.solve", linalg("x, y", "solve"), _SYSTEM, np.linalg.solve),
    _of_a_matrix(
        "linalg.solve_triangular",
        calls(
            torch="torch.linalg.solve_triangular(x, y, upper=False)",
            jax="jax.scipy.linalg.solve_triangular(x, y, lower=True)",
            paddle="paddle.linalg.triangular_solve(x, y, upper=False)",
        ),
        _TRIANGULAR_SYSTEM,
        lambda x, y: np.linalg.solve(np.tril(x), y),
    ),
    _of_a_matrix(
        "cholesky_solve",
        calls(
            torch="torch.cholesky_solve(y, x)",
            jax="jax.scipy.linalg.cho_solve((x, True), y)",
            paddle="paddle.linalg.cholesky_solve(y, x)",
        ),
        _TRIANGULAR_SYSTEM,
        _cholesky_solve,
        # The frameworks define the gradient of the unread triangle differently.
        gradient=None,
    ),
    _of_a_matrix("linalg.cholesky", _CHOLESKY, _cholesky_cases, lambda x: np.linalg.cholesky(_symmetric(x))),
    _of_a_matrix("linalg.eigvalsh", linalg("x", "eigvalsh"), _DEFINITE, _eigenvalues, real_dtype),
    _of_a_matrix("linalg.eigh", output(0, linalg("x", "eigh")), _DEFINITE, _eigenvalues, real_dtype),
    _of_a_matrix("linalg.svdvals", linalg("x", "svdvals"), _DEFINITE, _svdvals, real_dtype),
    _of_a_matrix("linalg.svd", output(1, linalg("x, full_matrices=False", "svd")), _DEFINITE, _svdvals, real_dtype),
    _of_a_matrix(
        "linalg.qr",
        # Each row of R is defined only up to its sign.
        {framework: f"abs({call}[1])" for framework, call in linalg("x", "qr").items()},
        _SQUARE,
        lambda x: np.abs(np.linalg.qr(x)[1]),
        real_dtype,
    ),
    _of_a_matrix(
        "matrix_exp",
        linalg("x", "matrix_exp", jax="jax.scipy.linalg.expm"),
        form("3x3", x=values(3, 3, domain=Domain(0.25, 0.5, largest_integer=1))),
        scipy("linalg.expm"),
    ),
]
