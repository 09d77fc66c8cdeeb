"""What the catalogue does not say about its entries: which inputs are valid, and which results are defined.

Each exemption stands beside its ops, with its reason. None names a fault or a verdict.
"""

from __future__ import annotations

from enum import Flag, auto
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Callable

import torch

from .tensors import range_of


class Quirk(Flag):
    NONE = 0
    NOT_GROWN = auto()
    NOT_GROWN_FAR = auto()
    NO_OTHER_VALUES = auto()
    NOT_FAR_BELOW_ZERO = auto()
    NOT_VARIED = auto()
    # It is not grown, and gets no values that would leave it singular.
    OF_A_MATRIX = auto()
    ONLY_SHAPE_CHECKED = auto()
    ONLY_MAGNITUDES_CHECKED = auto()
    GRADIENT_UNCHECKED = auto()
    TIES_UNCHECKED = auto()
    NO_FINITE_DIFFERENCES = auto()
    # The NumPy function that the catalogue names is not used, or not for values that we made up.
    NO_NUMPY = auto()
    NO_NUMPY_IF_VARIED = auto()
    DISTINCT_INDICES = auto()
    SAMPLES_FOR_HALF = auto()
    SAMPLES_FOR_BOOL = auto()
    IS_A_POLYNOMIAL = auto()
    CANCELS_AT_ONE = auto()


# Patterns for the last word of an entry's name without its variant, what holds for those, and why.
_QUIRKS: list[tuple[str, Quirk, str]] = [
    (
        "as_strided* resize_ resize_as_",
        Quirk.NOT_VARIED | Quirk.NOT_GROWN | Quirk.NO_FINITE_DIFFERENCES,
        "It reads memory, and not the tensor that is laid over it.",
    ),
    ("empty* new_empty* resize_ resize_as_", Quirk.ONLY_SHAPE_CHECKED | Quirk.NOT_VARIED, "Its values are undefined."),
    (
        "_unsafe_* *segment_reduce lu_unpack multilabel_margin_loss embedding_bag fractional_max_pool?d "
        "*native_batch_norm* _batch_norm_with_update max_pool2d_with_indices_backward",
        Quirk.NOT_GROWN,
        "Its arguments must agree with each other, and it may read out of bounds if they do not.",
    ),
    (
        "ldl_solve lu_solve ctc_loss max_unpool?d householder_product ormqr",
        Quirk.NOT_GROWN | Quirk.NO_OTHER_VALUES,
        "It takes what another op has made.",
    ),
    (
        "multihead_attention transformer_* rnn rnn_cell lstm_cell gru_cell",
        Quirk.NOT_GROWN | Quirk.NO_OTHER_VALUES,
        "Its module has fixed sizes, and the functions that it calls are varied under their own names.",
    ),
    ("searchsorted bucketize", Quirk.NOT_GROWN | Quirk.NO_OTHER_VALUES, "Its boundaries must stay sorted."),
    ("scatter put index_put index_copy", Quirk.NOT_GROWN, "Repeated indices collide, and then any value may win."),
    ("index_put", Quirk.DISTINCT_INDICES, "Older catalogues draw indices that collide by chance."),
    (
        "combinations cartesian_prod vander matrix_power matrix_exp histogramdd",
        Quirk.NOT_GROWN,
        "Its result grows by a power, in size or in value.",
    ),
    (
        "histogram* histc bincount one_hot linspace logspace",
        Quirk.NO_OTHER_VALUES,
        "Its values set the size or the steps of its result.",
    ),
    (
        "addbmm multi_head_attention_forward linear_cross_entropy grid_sampler_3d unique* conv_transpose?d "
        "interpolate upsample_* *fft *fft[2n]",
        Quirk.NOT_GROWN_FAR,
        "It loops over a batch, or does much work for each element.",
    ),
    (
        "cholesky* det logdet slogdet eig* inv* ldl_* lstsq lu* matrix_rank pinv* qr geqrf solve* svd* pca_lowrank "
        "tensorinv tensorsolve triangular_solve cond",
        Quirk.OF_A_MATRIX,
        "Repeated or equal rows make a matrix singular, and then nothing about it is well defined.",
    ),
    (
        "eig eigh eigvals svd qr svd_lowrank pca_lowrank",
        Quirk.ONLY_MAGNITUDES_CHECKED,
        "Its vectors are defined only up to sign and order.",
    ),
    ("eig eigvals", Quirk.GRADIENT_UNCHECKED, "In another order, each value meets another upstream gradient."),
    ("topk kthvalue median nanmedian mode", Quirk.TIES_UNCHECKED, "Each device may give another of equal values."),
    (
        "zeta polygamma digamma",
        Quirk.NOT_FAR_BELOW_ZERO,
        "There each float is a pole, and it takes a step for each unit to get there, so it would never end.",
    ),
    ("*fft *fft[2n]", Quirk.SAMPLES_FOR_HALF, "Only those have the lengths that cuFFT takes in half precision."),
    ("randint randint_like", Quirk.SAMPLES_FOR_BOOL, "Its bounds must be values of the dtype."),
    ("max_unpool?d", Quirk.NO_FINITE_DIFFERENCES, "Two values may be written to one place."),
    ("embedding embedding_bag", Quirk.NO_FINITE_DIFFERENCES, "It renormalises, or scales its gradient, on purpose."),
    ("half bfloat16 float chalf cfloat to", Quirk.NO_FINITE_DIFFERENCES, "A small step is rounded away."),
    ("to", Quirk.NOT_VARIED, "A second tensor only names a dtype, and the record of `cast` has the values."),
    ("rms_norm", Quirk.NO_OTHER_VALUES, "Its default eps is that of the dtype, so a wider one gives another result."),
    ("*_polynomial_*", Quirk.IS_A_POLYNOMIAL, "Above degree 0 it is NaN at NaN, whatever a wider kernel gives there."),
    (
        "cross_entropy linear_cross_entropy",
        Quirk.CANCELS_AT_ONE,
        "A sure prediction's loss and gradient are what is left of a sum near 1, and have that sum's error.",
    ),
    ("var std", Quirk.NO_NUMPY, "NumPy's divides by n, and torch's by n - 1. Their records do as torch does."),
    ("equal", Quirk.NO_NUMPY, "The catalogue's broadcasts its operands, where torch's compares their shapes."),
    ("ihfft2", Quirk.NO_NUMPY, "The catalogue names SciPy's ihfftn, which transforms every axis."),
    ("angle", Quirk.NO_NUMPY_IF_VARIED, "NumPy's gives pi for -0.0."),
    ("frac", Quirk.NO_NUMPY_IF_VARIED, "NumPy's gives zero at infinity."),
    ("heaviside", Quirk.NO_NUMPY_IF_VARIED, "NumPy's gives NaN for NaN."),
    ("isclose lcm", Quirk.NO_NUMPY_IF_VARIED, "NumPy's differs where an integer overflows."),
]
# Any other op in `linalg` is taken to be of a matrix, so that a new one is not accused on a singular input.
_LINALG_OF_ANY_VALUES = "*norm cross diagonal multi_dot vecdot vander matrix_power householder_product"

# NumPy functions for entries that name none, and have no record.
NUMPY_FUNCTIONS: dict[str, Callable[..., Any]] = {"__rmatmul__": lambda second, first: first @ second}


def _signs(values: Any) -> Any:
    is_positive = values.real >= 0 if range_of(values.dtype).is_signed else values % 2 == 0
    low = -1 if range_of(values.dtype).is_signed else 1
    return torch.where(is_positive, 1, low).to(values.dtype)


def _zeros_and_ones(values: Any) -> Any:
    return (values.real > values.real.double().mean()).to(values.dtype)


def _probabilities(values: Any) -> Any:
    if not values.is_floating_point():
        return _zeros_and_ones(values)
    are_valid = ((values >= 0) & (values <= 1)).all()
    return values if are_valid else values.sigmoid()


def _shares(values: Any) -> Any:
    """From 0 to below 1, even after rounding."""
    return values.abs().frac() * 0.75 if values.is_floating_point() else torch.zeros_like(values)


def _degrees(values: Any) -> Any:
    return values.real.double().abs().floor().to(values.dtype)


def _as_they_are(values: Any) -> Any:
    return values


# Tensors that take the cell's dtype though only some values are valid, by their position among a call's tensors, and
# how to make valid ones of what the catalogue gives. torch checks none of these.
_LABELS: dict[str, dict[int, Callable[[Any], Any]]] = {
    "soft_margin_loss hinge_embedding_loss": {1: _signs},
    "margin_ranking_loss cosine_embedding_loss": {2: _signs},
    "multilabel_soft_margin_loss": {1: _zeros_and_ones},
    "binary_cross_entropy* cross_entropy": {1: _probabilities},
    "kl_div": {1: _as_they_are},
    "fractional_max_pool?d": {1: _shares},
    "*_polynomial_*": {1: _degrees},
}


def _is_among(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name.rpartition(".")[2], each) for each in patterns.split())


@cache
def labels_of(name: str) -> dict[int, Callable[[Any], Any]]:
    return next((labels for patterns, labels in _LABELS.items() if _is_among(name, patterns)), {})


@cache
def quirks_of(name: str) -> Quirk:
    is_of_a_matrix = name.startswith("linalg.") and not _is_among(name, _LINALG_OF_ANY_VALUES)
    found = Quirk.OF_A_MATRIX if is_of_a_matrix else Quirk.NONE
    for patterns, quirk, _ in _QUIRKS:
        if _is_among(name, patterns):
            found |= quirk
    return found | Quirk.NOT_GROWN if Quirk.OF_A_MATRIX in found else found
