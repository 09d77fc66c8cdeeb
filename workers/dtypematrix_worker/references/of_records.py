"""What a record's call should give, worked out in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dtypematrix_worker.records.inputs import Domain, filled, moderate
from dtypematrix_worker.records.number_formats import FLOAT64, Array, Format, with_eps
from dtypematrix_worker.records.op import Tensor
from dtypematrix_worker.records.trial import Trial
from dtypematrix_worker.references.bounds import Arithmetic, Bounded, plain, without_bounds
from dtypematrix_worker.runner.judge import distributions
from dtypematrix_worker.runner.judge.disturbance import Disturbance, Rerun
from dtypematrix_worker.runner.judge.expected import Expected
from dtypematrix_worker.runner.judge.extremes import as_an_overflow, guards_zeros
from dtypematrix_worker.runner.judge.findings import Reference
from dtypematrix_worker.runner.judge.ranges import from_parts
from dtypematrix_worker.runner.judge.tolerance import Tolerance

# Gives the values to use for an input.
Alter = Callable[[Tensor], Array]
NUMPY = Reference("NumPy")
_UPSTREAM = Domain(0.5, 1, largest_integer=2)
# About a fifth of a second of NumPy.
_MOST_WORK = 40_000_000


def _computed_in(trial: Trial, fmt: Format) -> Format:
    eps = trial.promised_eps
    return with_eps(fmt, eps) if eps and not fmt.is_integral else fmt


def _arithmetic(trial: Trial, out: Format) -> Arithmetic | None:
    """What a right implementation may do. None if the result is defined exactly."""
    case = trial.case
    out = _computed_in(trial, out)
    is_cut = trial.may_cut_inputs
    if trial.checks_gradients:
        # At the ends of the range every formula for a gradient overflows somewhere, so none is wrong there.
        may_overflow = case.edge and case.rowwise
        return Arithmetic(FLOAT64 if out.is_integral else out, True, not case.edge, may_overflow, is_cut)
    if trial.accuracy in ("exact", "random") or out.is_integral:
        return None
    return Arithmetic(out, stepwise=trial.accuracy == "stepwise", narrow_sums=not case.edge, cuts_inputs=is_cut)


def _summed_to(gradient: Bounded, shape: tuple[int, ...]) -> Any:
    """Undo broadcasting."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1 and gradient.shape[axis] != 1)
    return (gradient.sum(axes) if axes else gradient).reshape(shape)


def _gradients(trial: Trial, arguments: dict[str, Any]) -> list[Expected]:
    gradient = trial.case.gradient or trial.op.gradient
    assert gradient is not None
    # References leave conjugation out, and the frameworks' adapters follow PyTorch in applying it.
    by_name = gradient(**{**arguments, "grad": np.conjugate(arguments["grad"])})
    expected = []
    for name in trial.differentiated:
        found = np.conjugate(_summed_to(by_name[name], arguments[name].shape))
        has_none = ~np.isfinite(found.value) | np.isnan(plain(arguments[name]))
        for each in trial.case.tensors.values():
            # An elementwise op has no gradient where an input is not finite, whatever its formula gives.
            if trial.case.rowwise and each.shape == found.shape:
                has_none = has_none | ~np.isfinite(each.values)
        expected.append(Expected(found.value, NUMPY, error=found.error, is_free=has_none, gradient_of=name))
    return expected


def _evaluated(trial: Trial, out: Format, alter: Alter, arithmetic: Arithmetic | None) -> list[Expected]:
    case = trial.case
    if case.shape_of_repeating_rows:
        ends = {name: replace(each, values=each.values[:, :2]) for name, each in case.tensors.items()}
        trial = replace(trial, case=replace(case, args={**case.args, **ends}))
    arguments = dict(case.args)
    for name, each in trial.case.tensors.items():
        is_index_or_mask = each.constant and each.format.is_integral
        arguments[name] = alter(each) if arithmetic is None or is_index_or_mask else arithmetic.given(alter(each))
    if trial.checks_gradients:
        return _gradients(trial, arguments)
    value = (case.reference or trial.op.reference)(**arguments)
    if isinstance(value, Bounded):
        return [Expected(value.value, NUMPY, error=value.error)]
    value = value(out) if callable(value) else value
    return [Expected(np.asarray(np.ma.getdata(value)), NUMPY, is_free=np.ma.getmask(value))]


def values_alone(trial: Trial, out: Format) -> list[Expected]:
    """The reference's outputs, without bounds. It raises if float64 overflows, since they could then be wrong."""
    with np.errstate(all="ignore", over="raise"):
        found = _evaluated(trial, out, Tensor.in_full, without_bounds(_arithmetic(trial, out), _MOST_WORK))
    return [replace(each, error=None) for each in found]


def with_upstream_gradient(trial: Trial) -> Trial:
    fmt = trial.result_format
    shape = trial.case.shape_of_repeating_rows
    if shape is None:
        with np.errstate(all="ignore"):
            arithmetic = without_bounds(_arithmetic(trial.forward, fmt))
            shape = _evaluated(trial.forward, fmt, Tensor.in_full, arithmetic)[0].shape
    # Long sums of ones show an accumulator that is too narrow; mixed signs would hide it.
    grad = filled(fmt, shape, 1) if trial.case.edge else moderate(fmt, shape, _UPSTREAM, seed=2)
    return trial.with_argument("grad", grad)


def _of_a_variation(trial: Trial, planned_terms: int, expected: Expected, out: Format) -> Expected:
    """Its sums are no longer exact, so it gets the shared tolerance, and the formula's own bound besides."""
    if out.is_integral:
        # Beyond the range, a mean or a quotient has no one right result.
        return replace(expected, checks_overflow=out.kind == "bool" or trial.call.wraps)
    if trial.overflows:
        return as_an_overflow(expected, out.numbers)
    is_coarser = trial.format.is_integral or out.eps > trial.format.eps
    precision = _computed_in(trial, out if is_coarser else trial.format)
    error = None if trial.call.keeps_ties and not trial.checks_gradients else expected.error
    if error is not None and out.bits > 8:
        # However much the input magnifies errors, a result that is well within the range must be finite.
        room = min(out.max, 1e300) - np.abs(expected.value)
        error = np.where(np.abs(expected.value) < room, np.fmin(error, room), error)
    return replace(expected, error=error, tolerance=Tolerance(precision.numbers, out.numbers, terms=planned_terms))


def with_the_cases_rules(trial: Trial, found: Sequence[Expected], formats: Sequence[Format]) -> list[Expected]:
    case = trial.case
    expected = []
    for each, dtypes, out in zip(found, trial.output_dtypes, formats, strict=True):
        each = replace(
            each,
            dtypes=dtypes,
            error=None if out.is_integral else each.error,
            signed_zeros=case.signed_zeros,
            overflows_freely=case.trait == "overflow",
            guards_zeros=not trial.checks_gradients and guards_zeros(trial.call, trial.format.numbers, out.numbers),
            whole_shape=case.shape_of_repeating_rows,
        )
        if trial.accuracy == "random":
            quantiles = distributions.TAILS if case.edge else distributions.BODY
            each = replace(each, reference=Reference("NumPy's distribution"), quantiles=quantiles)
        expected.append(_of_a_variation(trial, trial.planned.terms, each, out) if trial.planned else each)
    return expected


@np.errstate(all="ignore")
def expected_of(trial: Trial, formats: Sequence[Format], alter: Alter = Tensor.in_full) -> list[Expected]:
    """One for each output, given the formats in which they came."""
    return with_the_cases_rules(trial, _evaluated(trial, formats[0], alter, _arithmetic(trial, formats[0])), formats)


def rerun_of(trial: Trial, out: Format) -> Rerun | None:
    """For a variation whose reference has no bound to go by."""
    arithmetic = _arithmetic(trial, out)
    if not trial.planned or out.is_integral or trial.overflows:
        return None
    if arithmetic is not None and not trial.planned.keeps_ties:
        return None

    def rerun(disturbance: Disturbance) -> list[Array]:
        moved = _evaluated(trial, out, lambda each: disturbance.of_an_input(each.in_full()), without_bounds(arithmetic))
        return [each.value for each in moved]

    return rerun


def _smallest_kept(fmt: Format, trial: Trial) -> float:
    """Hardware flushes what is subnormal in the format that it computes in, which is never narrower than float16."""
    if fmt.is_integral:
        return 0
    return (fmt.part if fmt.part.bits == 16 and trial.case.edge else fmt.working).smallest_normal


def _flushed(values: Array, smallest: float) -> Array:
    if values.dtype.kind == "c":
        return from_parts(_flushed(values.real, smallest), _flushed(values.imag, smallest))
    return np.where(np.abs(values) < smallest, np.copysign(0.0, values), values) if smallest else values


@np.errstate(all="ignore")
def allowing_for_flushing(trial: Trial, expected: Sequence[Expected], formats: Sequence[Format]) -> list[Expected]:
    """With what hardware gives that takes subnormals for zero. Empty if no subnormal is involved."""

    def are_flushed(values: Array, fmt: Format) -> Array:
        return np.asarray((_flushed(values, _smallest_kept(fmt, trial)) != values) & ~np.isnan(values))

    def involved(each: Expected, out: Format) -> Array:
        where = are_flushed(each.value, out)
        for tensor in trial.case.tensors.values():
            tiny = are_flushed(tensor.values[:, :2] if trial.call.has_repeating_rows else tensor.values, tensor.format)
            where = where | (tiny if trial.case.rowwise and tiny.shape == where.shape else tiny.any())
        return where

    def flushed(each: Expected, smallest: float) -> Expected:
        is_tiny = (np.abs(each.value) < smallest) | (_flushed(each.value, smallest) != each.value)
        error = np.maximum(np.where(is_tiny, smallest, 0), 0 if each.error is None else each.error)
        return replace(
            each, value=_flushed(each.value, smallest), error=error if smallest else None, signed_zeros=False
        )

    masks = [*map(involved, expected, formats)]
    if not any(each.any() for each in masks):
        return []
    others = expected_of(trial, formats, lambda each: _flushed(each.values, _smallest_kept(each.format, trial)))
    return [
        replace(own, alternatives=[(where, flushed(each, _smallest_kept(out, trial))) for each in (own, other)])
        for own, other, where, out in zip(expected, others, masks, formats, strict=True)
    ]
