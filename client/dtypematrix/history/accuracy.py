"""Errors in ulps, side by side. A difference between them is never a regression or a fix."""

from pydantic import BaseModel

from dtypematrix.names.dtypes import dtype_order
from dtypematrix.names.modes import Mode
from dtypematrix.names.ops import op_order
from dtypematrix.reports.accuracy import CORRECTLY_ROUNDED, Accuracy
from dtypematrix.reports.format import Result


class AccuracyDifference(BaseModel):
    op: str
    dtype: str
    mode: Mode
    base: Accuracy
    head: Accuracy

    @property
    def factor(self) -> float:
        """How many times as large the head's error is. No result can do better than correct rounding."""
        return max(self.head.ulps, CORRECTLY_ROUNDED) / max(self.base.ulps, CORRECTLY_ROUNDED)


def accuracy_difference(base: Result, head: Result) -> AccuracyDifference | None:
    if base.accuracy is None or head.accuracy is None:
        return None
    found = AccuracyDifference(op=head.op, dtype=head.dtype, mode=head.mode, base=base.accuracy, head=head.accuracy)
    return found if found.factor != 1 or found.base.non_finite != found.head.non_finite else None


def widest_first(each: AccuracyDifference) -> tuple[object, ...]:
    return -max(each.factor, 1 / each.factor), each.mode, op_order(each.op), dtype_order(each.dtype)
