"""What a check that really runs a program says."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from dtypematrix.workload.findings import Check

Measured = Literal["outputs", "probabilities", "loss", "gradients", "weights", "updates"]
Cause = Literal[
    "overflow",
    "underflow",
    "constant rounds away",
    "lost digits",
    "rounding adds up",
    "stalled sum",
    "update too small",
    "kernel",
    "missing kernel",
    "error",
]


class SourceLine(BaseModel):
    where: str = Field(description="file:line, the innermost outside torch")
    source: str = ""
    model: str = Field("", description="The class of the model.")
    module: str = Field("", description="As `named_modules` names it. Empty for the model itself, or outside it.")
    module_class: str = ""
    op: str = ""
    phase: Literal["forward", "backward", "optimiser", "program"] = Field(
        "forward", description="`program` is outside any module. In `backward`, the line is that of the forward call."
    )
    forward_op: str | None = Field(None, description="In the backward pass, the op whose gradient this is part of.")
    path: str = Field("", exclude=True)
    line: int = Field(0, exclude=True)

    @property
    def is_in_a_library(self) -> bool:
        return not {"site-packages", "dist-packages"}.isdisjoint(Path(self.path).parts)


class NumericFault(BaseModel):
    """The call that is to blame. Which of the values it has depends on its cause."""

    cause: Cause
    site: SourceLine
    magnifier: SourceLine | None = Field(None, description="The call that makes a small error of rounding large.")
    message: str | None = Field(None, description="What was raised.")
    known: str | None = Field(None, description="What the probes have found wrong with this kernel.")
    is_of_a_weight: bool = Field(False, description="It happened in converting a weight or buffer that this call uses.")
    exact: float | None = Field(None, description="How large the values are in float32.")
    got: float | None = None
    constant: float | None = None
    term: float | None = Field(None, description="How much is added to `got`.")
    count: int | None = Field(None, description="How many of the result's values it befalls.")
    size: int | None = None
    error: float | None = None
    magnified_to: float | None = None
    # The dtypes of the variables at its line, and the call's tensors as a workload has them.
    names: dict[str, str] = Field({}, exclude=True)
    operands: list[dict[str, object]] = Field([], exclude=True)


class Deviation(BaseModel):
    what: Measured
    step: int
    name: str = Field(description="The tensor that is furthest out, or the smallest that has a NaN or an infinity.")
    where: str
    error: float | None = Field(description="|converted - original| / |original|. Null once the runs have parted.")
    limit: float | None = Field(description="Null where only NaN and infinities count.")
    nonfinite: int = Field(description="Values that are NaN or infinite, where the original's are not.")
    size: int

    @property
    def is_broken(self) -> bool:
        return self.nonfinite > 0 or (self.error is not None and self.limit is not None and self.error > self.limit)


class Paste(BaseModel):
    place: Literal["model", "optimiser", "forward", "backward", "file"]
    instruction: str
    code: str = Field(description="Python, or for a `file` a unified diff.")


class ProvenFix(BaseModel):
    summary: str
    pastes: list[Paste]
    deviations: list[Deviation] = Field(description="Of the run with it.")


class StepCost(BaseModel):
    run: str
    seconds: float = Field(description="The median step, without the first if there are more.")
    peak_bytes: int | None = Field(description="Of the accelerator's tensors, or on a CPU of the whole process.")
    weight_bytes: int


class ProfilePoint(BaseModel):
    """Some calls that follow one another, named for the worst."""

    site: SourceLine
    error: float
    is_nonfinite: bool
    is_to_blame: bool
    largest: float = Field(description="The largest magnitude, as written. 0 if the calls stay in float32.")
    typical: float = Field(description="The smallest root mean square of a result, as written.")


class Numbers(BaseModel):
    verdict: Literal["does not run", "breaks", "holds", "unknown"]
    steps: int = Field(description="How many were run.")
    runs: int = Field(description="How many times the program was started.")
    tolerance: float
    doubt: str | None = Field(None, description="Why it is unknown.")
    deviations: list[Deviation] = []
    fault: NumericFault | None = None
    fix: ProvenFix | None = None
    failed_fixes: list[str] | None = Field(None, description="Null if none was looked for.")
    costs: list[StepCost] = []
    notes: list[str] = []
    profile: list[ProfilePoint] = []


class RunCheck(Check):
    numbers: Numbers


def first_broken(deviations: list[Deviation]) -> Deviation | None:
    return next((each for each in deviations if each.is_broken), None)
