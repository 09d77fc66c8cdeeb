"""What the server, its workers and those who ask for live probes say to each other."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from dtypematrix.answers import Answer
from dtypematrix.names.modes import Mode
from dtypematrix.report import Environment, Label, Text

ProbeState = Literal["queued", "running", "done", "failed", "expired"]
WorkerState = Literal["idle", "sweeping", "probing"]

MAX_WAIT_SECONDS = 60


class ProbeRequest(BaseModel):
    """The parameters of `/support`. They are names, and never code."""

    dtype: str
    op: str | None = None
    device: str | None = None
    framework: str | None = None
    version: str | None = None
    mode: str | None = None
    case: str | None = None


class Probe(BaseModel):
    id: str
    state: ProbeState
    op: str
    dtype: str
    device: str | None
    framework: str
    version: str | None
    mode: Mode
    created_at: datetime
    note: str | None = Field(description="Why it waits, failed or expired.")
    run: str | None = None
    answer: Answer | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


class Offer(BaseModel):
    """An environment in which a worker can probe."""

    environment: Environment
    sweep: Label = Field(description="Changes when the cells that the worker sweeps, or their probes, do.")


class Registration(BaseModel):
    name: Label | None = Field(None, description="Default: the token's name.")
    state: WorkerState = "idle"
    offers: Annotated[list[Offer], Field(max_length=100)]


class Welcome(BaseModel):
    lacking: list[int] = Field(description="The positions of the offers whose sweep the server does not have.")
    lease_seconds: float


class Job(BaseModel):
    id: str
    offer: int = Field(description="The position of the offer to probe in.")
    op: str
    dtype: str
    mode: Mode


class Heartbeat(BaseModel):
    state: WorkerState
    job: Label | None = Field(None, description="Its lease is renewed.")


class Declined(BaseModel):
    job: Label
    reason: Text
