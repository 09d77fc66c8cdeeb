"""What a case's outputs should be, worked out in NumPy."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtypematrix.names.modes import Mode
from dtypematrix_worker.judging.bounds import Arithmetic, Bounded, plain
from dtypematrix_worker.records.inputs import Domain, moderate
from dtypematrix_worker.records.modes import MODE_RULES
from dtypematrix_worker.records.number_formats import FLOAT64, FORMATS, Array, Format
from dtypematrix_worker.records.op import Case, Op, Tensor


@dataclass(frozen=True)
class Expected:
    # Before rounding to the output's format.
    value: Array
    # How far a right result may be from it before that rounding. None means not at all.
    error: Array | None
    # Where any value is right.
    free: Array


@dataclass(frozen=True)
class Trial:
    """A case of an op, as it is run in one cell."""

    op: Op
    case: Case
    format: Format
    framework: str
    mode: Mode

    @property
    def checks_gradients(self) -> bool:
        return MODE_RULES[self.mode].checks_gradients

    @property
    def call(self) -> str:
        return (self.case.calls or self.op.calls)[self.framework]

    @property
    def differentiated(self) -> list[str]:
        return [name for name, each in self.case.tensors.items() if not each.constant and name != "grad"]

    @property
    def result_dtypes(self) -> Collection[str]:
        return (self.case.result or self.op.result)(self.format, self.framework)

    @property
    def output_dtypes(self) -> list[Collection[str]]:
        if self.checks_gradients:
            return [(self.case.args[name].format.name,) for name in self.differentiated]
        return [self.result_dtypes]

    def rows(self, chosen: slice) -> "Trial":
        return replace(self, case=self.case.rows(chosen))

    def expected(self, out: Format, alter: Callable[[Tensor], Array] = lambda each: each.values) -> list[Expected]:
        """One for each output, given the format in which they came. `alter` may replace the inputs' values."""
        with np.errstate(all="ignore"):
            if self.checks_gradients:
                return self._gradients(out, alter)
            return [self._forward(out, alter)]

    def _arguments(self, alter: Callable[[Tensor], Array], arithmetic: Arithmetic | None) -> dict[str, Any]:
        def argument(each: Tensor) -> Any:
            is_index_or_mask = each.constant and each.format.is_integral
            return alter(each) if arithmetic is None or is_index_or_mask else arithmetic.given(alter(each))

        return {**self.case.args, **{name: argument(each) for name, each in self.case.tensors.items()}}

    def _forward(self, out: Format, alter: Callable[[Tensor], Array]) -> Expected:
        accuracy = self.case.accuracy or self.op.accuracy
        arithmetic = None
        if accuracy != "exact" and not out.is_integral:
            arithmetic = Arithmetic(out, stepwise=accuracy == "stepwise", narrow_sums=not self.case.edge)
        value = (self.case.reference or self.op.reference)(**self._arguments(alter, arithmetic))
        if isinstance(value, Bounded):
            return Expected(value.value, value.error, np.zeros(value.shape, bool))
        value = value(out) if callable(value) else value
        return Expected(np.asarray(np.ma.getdata(value)), None, np.ma.getmaskarray(value))

    def _gradients(self, out: Format, alter: Callable[[Tensor], Array]) -> list[Expected]:
        gradient = self.case.gradient or self.op.gradient
        assert gradient is not None
        arithmetic = Arithmetic(FLOAT64 if out.is_integral else out, stepwise=True, narrow_sums=not self.case.edge)
        arguments = self._arguments(alter, arithmetic)
        # References leave conjugation out, and the frameworks' adapters follow PyTorch in applying it.
        by_name = gradient(**{**arguments, "grad": np.conjugate(arguments["grad"])})
        gradients = [np.conjugate(_summed_to(by_name[n], arguments[n].shape)) for n in self.differentiated]
        return [Expected(each.value, each.error, ~np.isfinite(each.value)) for each in gradients]

    def with_upstream_gradient(self) -> "Trial":
        fmt = FORMATS[next(iter(self.result_dtypes))]
        with np.errstate(all="ignore"):
            shape = plain(self._forward(fmt, lambda each: each.values).value).shape
        # Long sums of ones show an accumulator that is too narrow; mixed signs would hide it.
        domain = Domain(1, 1, signed=False, largest_integer=1) if self.case.edge else Domain(0.5, 1, largest_integer=2)
        grad = moderate(fmt, shape, domain, seed=2)
        return replace(self, case=replace(self.case, args={**self.case.args, "grad": grad}))


def _summed_to(gradient: Bounded, shape: tuple[int, ...]) -> Any:
    """Undo broadcasting."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1 and gradient.shape[axis] != 1)
    return (gradient.sum(axes) if axes else gradient).reshape(shape)


def trials_of(op: Op, fmt: Format, framework: str, mode: Mode) -> list[Trial]:
    trials = [
        Trial(op, case, fmt, framework, mode)
        for case in op.cases(fmt)
        if mode in case.modes and framework in (case.calls or op.calls)
    ]
    return [trial.with_upstream_gradient() for trial in trials] if MODE_RULES[mode].checks_gradients else trials
