"""Judging the outputs of one case."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dtypematrix_worker.judging import describing
from dtypematrix_worker.judging.expectations import Expected, Trial
from dtypematrix_worker.judging.finding import FLUSHED, KEPT, Finding, Position
from dtypematrix_worker.judging.matching import flushed, matches, proves_little
from dtypematrix_worker.records.number_formats import FORMATS, Array, Format
from dtypematrix_worker.runner.protocol import (
    OutputTensor,
)

_EXAMPLES = 3


def _mismatch(trial: Trial, what: str, expected: object, observed: object) -> Finding:
    reason = f"wrong {what}: expected {expected}, got {observed}"
    return Finding("incorrect", reason, describing.inputs(trial.case), str(expected), str(observed))


def _wrong_value(trial: Trial, output: int, expected: Expected, observed: Array, wrong: Array, fmt: Format) -> Finding:
    def both(index: tuple[int, ...]) -> tuple[str, str]:
        return describing.number(fmt.round(expected.value[index]), fmt), describing.number(observed[index], fmt)

    places = np.argwhere(wrong)
    index = tuple(places[0].tolist())
    wanted, got = both(index)
    what = f"gradient of {trial.differentiated[output]}" if trial.checks_gradients else "value"
    place = f" at {list(index)}" if index else ""
    reason = f"wrong {what}{place}: expected {wanted}, got {got} ({len(places)} of {wrong.size} wrong)"
    if trial.case.rowwise and trial.case.edge:
        # One case may meet several faults, so show the next inputs that go wrong too.
        _, first_of_each_row = np.unique(places[:, 0], return_index=True)
        for position in first_of_each_row[1:_EXAMPLES]:
            other = tuple(places[position].tolist())
            if brief := describing.elements(trial.case, other, observed.shape):
                reason += "; for {}, expected {}, got {}".format(brief, *both(other))
    given = describing.inputs(trial.case, index[0] if index else None)
    return Finding("incorrect", reason, given, wanted, got, where=Position(output, index))


def _body_differs_from_tail(trial: Trial, observed: Array) -> Finding | None:
    first = observed[:, :1]
    same = ((observed == first) & (np.signbit(observed) == np.signbit(first))) | np.isnan(observed)
    if same.all():
        return None
    row, column = np.argwhere(~same)[0].tolist()
    wanted = describing.number(observed[row, 0])
    got = describing.number(observed[row, column])
    return Finding(
        "incorrect",
        f"the same input gives {wanted} at element 0 and {got} at element {column}",
        describing.inputs(trial.case, row),
        f"{wanted} throughout, or {got} throughout",
        f"{wanted} at element 0, {got} at element {column}",
        where=Position(0, (row, column)),
        uneven=True,
    )


def _right_if_flushing(trial: Trial, output: int, observed: Array, fmt: Format) -> Array:
    case = replace(trial.case, signed_zeros=False)
    right = np.zeros(observed.shape, bool)
    for expectations in (
        trial.expected(fmt),
        trial.expected(fmt, lambda t: flushed(t.values, t.format, case)),
    ):
        expected = expectations[output]
        expected = replace(expected, value=flushed(expected.value, fmt, case))
        right |= matches(expected, flushed(observed, fmt, case), fmt, case)
    return right


def _has_subnormals(trial: Trial, expected: Expected, fmt: Format) -> Array:
    """Where flushing could explain a difference."""

    def would_be_flushed(values: Array, held_in: Format) -> Array:
        return np.asarray((flushed(values, held_in, trial.case) != values) & ~np.isnan(values))

    involved = would_be_flushed(expected.value, fmt)
    for each in trial.case.tensors.values():
        tiny = would_be_flushed(each.values, each.format)
        is_elementwise = trial.case.rowwise and tiny.shape == involved.shape
        involved = involved | (tiny if is_elementwise else tiny.any())
    return np.asarray(involved)


def _overflow_trait(expected: Expected, observed: Array, fmt: Format) -> dict[str, str]:
    overflowed = observed[np.isfinite(expected.value) & np.isinf(fmt.round(expected.value))]
    tests = {"inf": np.isinf, "nan": np.isnan, "saturate": np.isfinite}
    kinds = [kind for kind, test in tests.items() if test(overflowed).any()]
    return {"overflow": " or ".join(kinds)} if kinds else {}


def judge(trial: Trial, outputs: Sequence[OutputTensor]) -> Finding:
    case = trial.case
    allowed = trial.output_dtypes
    if len(outputs) != len(allowed):
        return _mismatch(trial, "number of outputs", len(allowed), len(outputs))
    for output, dtypes in zip(outputs, allowed, strict=True):
        if output.dtype not in dtypes:
            return _mismatch(trial, "dtype", " or ".join(dtypes), output.dtype)

    traits = {"subnormals": KEPT} if case.trait == "subnormals" else {}
    proves_nothing = True
    expectations = trial.expected(FORMATS[outputs[0].dtype])
    for position, (output, expected) in enumerate(zip(outputs, expectations, strict=True)):
        fmt = FORMATS[output.dtype]
        shape = output.shape
        if shape != expected.value.shape:
            return _mismatch(trial, "shape", list(expected.value.shape), list(shape))
        observed = fmt.decode(output.data).reshape(shape)
        right = matches(expected, observed, fmt, case)
        if not right.all() and (explicable := _has_subnormals(trial, expected, fmt)).any():
            right = right | (explicable & _right_if_flushing(trial, position, observed, fmt))
            traits["subnormals"] = FLUSHED
        if not right.all():
            return _wrong_value(trial, position, expected, observed, ~right, fmt)
        if case.uniform and not trial.checks_gradients and (uneven := _body_differs_from_tail(trial, observed)):
            return uneven
        if case.trait == "overflow":
            traits |= _overflow_trait(expected, observed, fmt)
        proves_nothing &= proves_little(expected, observed, fmt, case)
    if proves_nothing:
        return Finding(
            "unknown",
            f"it ran, but in {trial.format} the right result is too loosely defined to check",
            dropped=True,
        )
    return Finding("supported", traits=traits)
