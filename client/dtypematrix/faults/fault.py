"""A fault, as the API gives it."""

from datetime import datetime

from pydantic import BaseModel, Field

from dtypematrix.names.modes import Mode


class FaultCase(BaseModel):
    """One case of one cell that shows the fault."""

    op: str
    dtype: str
    mode: Mode
    case: str
    device: str
    reason: str | None


class Example(FaultCase):
    """The case that does most harm, as small as it is known to get."""

    version: str = Field(description="As the framework reported it.")
    device_name: str
    not_on: list[str] = Field(description="The other models of its backend on which this case is right or refused.")
    run: str
    source: str = Field(description="Where the run came from, and with it the script: shipped or upload.")
    input: str | None
    expected: str | None
    observed: str | None
    reference: str | None = Field(description="What the cell's values were checked against.")
    script: str | None = Field(description="Null if the report has none. `command` then writes one.")
    command: str


class LinkedNote(BaseModel):
    text: str
    url: str


class Fault(BaseModel):
    id: str = Field(description="framework/kernel/mode/kind. It lasts across versions.")
    title: str
    harm: float = Field(description="From 0 to 1: how likely a model is to meet it, times how wrong the result is.")
    framework: str
    version: str
    ops: list[str] = Field(description="Those in which it does most harm first.")
    dtypes: list[str]
    modes: list[Mode]
    devices: list[str]
    first_bad: str = Field(description="The first version in which it was seen.")
    last_good: str | None = Field(description="The last version before that in which it was seen not to be.")
    first_good: str | None = Field(description="The first later version in which it was seen to be mended.")
    first_seen_at: datetime = Field(description="When `first_bad` was measured.")
    spread_to: list[str] = Field(description="The cells that an older fault reached with this version.")
    releases: str = Field(description="Its versions, in words.")
    notes: list[LinkedNote]
    example: Example
    cases: list[FaultCase]
    draft: str = Field(description="A report for the framework's makers, in Markdown.")
    url: str

    @property
    def is_new(self) -> bool:
        """Whether it came with its version, or spread with it."""
        return bool(self.spread_to) or (self.first_bad == self.version and self.last_good is not None)


class Faults(BaseModel):
    framework: str
    version: str | None = Field(description="The one version that the faults are of. Null if none is measured there.")
    devices: list[str] = Field(description="The models on which that version was measured.")
    total: int = Field(description="How many faults the filters take, on all pages.")
    items: list[Fault] = Field(description="Worst first.")
    next: str | None = Field(None, description="Pass it as `cursor` for the next page. Null on the last.")
