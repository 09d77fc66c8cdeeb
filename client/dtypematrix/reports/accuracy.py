"""An elementwise op's error in ulps: its fields in a report, and its words."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, Field, NonNegativeInt, StringConstraints, model_validator

from dtypematrix.names.spelling import MAX_NAME_LENGTH
from dtypematrix.reports.wording import counted

CORRECTLY_ROUNDED = 0.5
# Everyday inputs are from 1/256 to 256 in size.
EVERYDAY_EXPONENT = 8
_MOST_BANDS = 100
_MOST_OPERANDS = 10

Ulps = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Text = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)]
_Operands = Annotated[list[_Text], Field(max_length=_MOST_OPERANDS)]


class Band(NamedTuple):
    """The inputs of one sign whose size is from 2^low up to 2^high."""

    sign: int
    low: int
    high: int
    ulps: float


class ErrorProfile(BaseModel):
    """The largest error in each band of the first operand, or null where no error was measured."""

    exponents: list[Annotated[int, Field(ge=-20_000, le=20_000)]] = Field(
        min_length=2,
        max_length=_MOST_BANDS + 1,
        description="Band i has the sizes from 2^exponents[i] up to 2^exponents[i + 1].",
    )
    negative: list[Ulps | None] = Field(max_length=_MOST_BANDS)
    positive: list[Ulps | None] = Field(max_length=_MOST_BANDS)

    @model_validator(mode="after")
    def _has_a_figure_for_each_band(self) -> Self:
        if self.exponents != sorted(set(self.exponents)):
            raise ValueError("exponents must rise")
        if not len(self.negative) == len(self.positive) == len(self.exponents) - 1:
            raise ValueError("negative and positive must each have one item fewer than exponents")
        return self

    def bands(self) -> Iterator[Band]:
        for sign, figures in ((-1, self.negative), (1, self.positive)):
            for (low, high), ulps in zip(pairwise(self.exponents), figures, strict=True):
                if ulps is not None:
                    yield Band(sign, low, high, ulps)


class LargestError(BaseModel):
    """Values are written as Python prints them."""

    inputs: NonNegativeInt = Field(description="How many were measured.")
    ulps: Ulps | None = Field(None, description="Rounded up to three digits. Null if no result was finite.")
    input: _Operands = Field([], description="The operands that gave it. Empty if every result is exact.")
    expected: _Text | None = Field(None, description="The exact result, rounded to the dtype.")
    observed: _Text | None = None
    non_finite: NonNegativeInt = Field(
        0, description="How many results are wrong where they, or the right ones, are infinite or NaN."
    )
    non_finite_input: _Operands = Field([], description="The first of those.")


class Accuracy(LargestError):
    """The largest error of an elementwise op. It has no say in the status."""

    ulps: Ulps = Field(description="Rounded up to three digits. A correctly rounded op has at most 0.5.")
    subnormal: LargestError | None = Field(
        None, description="Kept apart: subnormal inputs, and errors where the exact result is subnormal or zero."
    )
    is_exhaustive: bool = Field(False, description="Every input was tried. Otherwise a larger error may exist.")
    reference: _Text = Field(description="What gave the exact results.")
    profile: ErrorProfile | None = None

    @property
    def everyday_ulps(self) -> float | None:
        if self.profile is None:
            return None if self.ulps else 0
        bands = self.profile.bands()
        return max((each.ulps for each in bands if max(-each.low, each.high) <= EVERYDAY_EXPONENT), default=None)


def figure(ulps: float) -> str:
    """0.501, 25,400 or 1.68e+07."""
    return f"{ulps:,.0f}" if 1000 <= ulps < 1e6 else f"{ulps:.3g}"


def in_ulps(ulps: float) -> str:
    return f"{figure(ulps)} {'ulp' if 0 < ulps <= 1 else 'ulps'}"


def in_brief(accuracy: Accuracy) -> str:
    wrong = f" and {accuracy.non_finite:,} non-finite" if accuracy.non_finite else ""
    return in_ulps(accuracy.ulps) + wrong


def operands_in_words(operands: list[str]) -> str:
    return f"x = {operands[0]}" if len(operands) == 1 else f"({', '.join(operands)})"


def _largest(error: LargestError) -> str | None:
    if error.ulps is None:
        return None
    if not error.input:
        return in_ulps(error.ulps)
    return f"{in_ulps(error.ulps)} at {operands_in_words(error.input)}"


def _non_finite(error: LargestError) -> str | None:
    if not error.non_finite:
        return None
    example = f", as at {operands_in_words(error.non_finite_input)}" if error.non_finite_input else ""
    return f"{counted(error.non_finite, 'result')} wrong about an infinity or a NaN{example}"


def headline(accuracy: Accuracy) -> str:
    """The largest error, its input, and the inputs that were tried."""
    tried = "over every input" if accuracy.is_exhaustive else f"in a sample of {counted(accuracy.inputs, 'input')}"
    if accuracy.ulps <= CORRECTLY_ROUNDED:
        kind = "correctly rounded" if accuracy.ulps else "exact"
        return f"{_largest(accuracy)} ({kind}), {tried}"
    values = (
        f" (expected {accuracy.expected}, got {accuracy.observed})" if accuracy.observed and accuracy.expected else ""
    )
    return f"{_largest(accuracy)}{values}, {tried}"


def particulars(accuracy: Accuracy) -> Iterator[str]:
    """What the headline leaves out, where that is news."""
    everyday = accuracy.everyday_ulps
    if everyday is not None and everyday < accuracy.ulps > CORRECTLY_ROUNDED:
        yield f"for inputs from 1/256 to 256 in size: {in_ulps(everyday)}"
    if wrong := _non_finite(accuracy):
        yield f"not in that figure: {wrong}"
    tiny = accuracy.subnormal
    if tiny and (tiny.non_finite or (tiny.ulps or 0) > CORRECTLY_ROUNDED):
        errors = "; ".join(filter(None, [_largest(tiny), _non_finite(tiny)]))
        yield f"with a subnormal input, or a subnormal or zero result: {errors}"


def accuracy_lines(accuracy: Accuracy | None) -> list[str]:
    if accuracy is None:
        return []
    return [f"largest error: {headline(accuracy)}", *(f"  {each}" for each in particulars(accuracy))]
