"""Judging the outputs of one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dtypematrix.statuses import Status
from dtypematrix_worker.judging import describing
from dtypematrix_worker.judging.expectations import Expected, Trial
from dtypematrix_worker.judging.matching import flushed, matches, proves_little
from dtypematrix_worker.records.number_formats import FORMATS, Array, Format

_EXAMPLES = 3


@dataclass(frozen=True)
class Finding:
    """What became of one case."""

    status: Status
    reason: str | None = None
    input: str | None = None
    expected: str | None = None
    observed: str | None = None
    traits: Mapping[str, str] = field(default_factory=dict)
    # The fault was ours or the host's, so the case has no say in the status.
    dropped: bool = False
    # The output, and the index in it, of the first wrong element. For a crash, the row that causes it.
    where: tuple[int, tuple[int, ...]] | None = None
    # For the catalogue: what checked the values, and whether the call may have reached no kernel.
    reference: str | None = None
    shortcut: bool = False


def _mismatch(trial: Trial, what: str, expected: object, observed: object) -> Finding:
    reason = f"wrong {what}: expected {expected}, got {observed}"
    return Finding("incorrect", reason, describing.inputs(trial.case), str(expected), str(observed))


def _wrong_value(trial: Trial, output: int, expected: Expected, observed: Array, wrong: Array, fmt: Format) -> Finding:
    def both(index: tuple[int, ...]) -> tuple[str, str]:
        return describing.number(fmt.round(expected.value[index]), fmt), describing.number(observed[index], fmt)

    places = np.argwhere(wrong)
    index = tuple(places[0].tolist())
    wanted, got = both(index)
    what = f"gradient of {trial.differentiated[output]}" if trial.mode == "backward" else "value"
    place = f" at {list(index)}" if index else ""
    reason = f"wrong {what}{place}: expected {wanted}, got {got} ({len(places)} of {wrong.size} wrong)"
    if trial.case.rowwise and trial.case.edge:
        # One case may meet several faults, so show the next inputs that go wrong too.
        for position in np.unique(places[:, 0], return_index=True)[1][1:_EXAMPLES]:
            other = tuple(places[position].tolist())
            if brief := describing.elements(trial.case, other, observed.shape):
                reason += "; for {}, expected {}, got {}".format(brief, *both(other))
    given = describing.inputs(trial.case, index[0] if index else None)
    return Finding("incorrect", reason, given, wanted, got, where=(output, index))


def _body_differs_from_tail(trial: Trial, observed: Array) -> Finding | None:
    first = observed[:, :1]
    same = ((observed == first) & (np.signbit(observed) == np.signbit(first))) | np.isnan(observed)
    if same.all():
        return None
    row, column = np.argwhere(~same)[0].tolist()
    wanted, got = describing.number(observed[row, 0]), describing.number(observed[row, column])
    return Finding(
        "incorrect",
        f"the same input gives {wanted} at element 0 and {got} at element {column}",
        describing.inputs(trial.case, row),
        f"{wanted} throughout, or {got} throughout",
        f"{wanted} at element 0, {got} at element {column}",
        where=(0, (row, column)),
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
    involved = np.asarray(flushed(expected.value, fmt, trial.case) != expected.value) & ~np.isnan(expected.value)
    for each in trial.case.tensors.values():
        tiny = (flushed(each.values, each.format, trial.case) != each.values) & ~np.isnan(each.values)
        involved = involved | (tiny if tiny.shape == involved.shape and trial.case.rowwise else tiny.any())
    return np.asarray(involved)


def _overflow_trait(expected: Expected, observed: Array, fmt: Format) -> dict[str, str]:
    overflowed = observed[np.isfinite(expected.value) & np.isinf(fmt.round(expected.value))]
    kinds = {"nan" if np.isnan(each) else "inf" if np.isinf(each) else "saturate" for each in overflowed}
    return {"overflow": " or ".join(sorted(kinds))} if kinds else {}


def judge(trial: Trial, outputs: Sequence[Mapping[str, Any]]) -> Finding:
    case, allowed = trial.case, trial.output_dtypes
    if len(outputs) != len(allowed):
        return _mismatch(trial, "number of outputs", len(allowed), len(outputs))
    for output, dtypes in zip(outputs, allowed, strict=True):
        if output["dtype"] not in dtypes:
            return _mismatch(trial, "dtype", " or ".join(dtypes), output["dtype"])

    traits = {"subnormals": "kept"} if case.trait == "subnormals" else {}
    proves_nothing = True
    expectations = trial.expected(FORMATS[outputs[0]["dtype"]])
    for position, (output, expected) in enumerate(zip(outputs, expectations, strict=True)):
        fmt, shape = FORMATS[output["dtype"]], tuple(output["shape"])
        if shape != expected.value.shape:
            return _mismatch(trial, "shape", list(expected.value.shape), list(shape))
        observed = fmt.decode(output["data"]).reshape(shape)
        right = matches(expected, observed, fmt, case)
        if not right.all() and (explicable := _has_subnormals(trial, expected, fmt)).any():
            right = right | (explicable & _right_if_flushing(trial, position, observed, fmt))
            traits["subnormals"] = "flushed"
        if not right.all():
            return _wrong_value(trial, position, expected, observed, ~right, fmt)
        if case.uniform and trial.mode != "backward" and (uneven := _body_differs_from_tail(trial, observed)):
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
