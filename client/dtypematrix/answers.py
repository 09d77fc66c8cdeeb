"""The rules that turn measurements into an answer. They are pure, so every source answers alike."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, TypeVar

from packaging.version import Version
from pydantic import BaseModel, Field

from dtypematrix.names.devices import Device
from dtypematrix.names.frameworks import Backend, Mode
from dtypematrix.names.spelling import clean, fold, mistyped
from dtypematrix.names.versions import newest, public_version, version_matches
from dtypematrix.questions import Question, Scope
from dtypematrix.report import CaseResult, Result
from dtypematrix.statuses import MEANINGS, Action, AnswerStatus, Status


@dataclass(frozen=True)
class Origin:
    """The run that a measurement comes from."""

    run: str
    finished_at: datetime
    source: str
    version: str
    device: Device
    device_name: str
    variant: Mapping[str, str]


@dataclass(frozen=True)
class Measurement:
    """The result that answers for one cell in one environment."""

    origin: Origin
    result: Result

    @property
    def version(self) -> Version:
        return public_version(self.origin.version)


class Evidence(BaseModel):
    run: str
    status: Status
    reason: str | None
    device: str
    device_name: str = Field(description="As the framework reported it.")
    backend: Backend
    version: str = Field(description="As the framework reported it.")
    variant: dict[str, str]
    date: datetime
    source: str
    probe: str


class Hint(BaseModel):
    """Something nearby. It never sets the status."""

    kind: Literal["version", "device"]
    device: str
    version: str
    status: AnswerStatus


class Answer(BaseModel):
    op: str
    dtype: str
    device: str | None
    framework: str
    version: str | None
    mode: Mode
    case: str | None
    status: AnswerStatus
    supported: bool | None
    action: Action
    reason: str | None
    blocked_by: str | None
    reference: str | None = Field(description="What the values were checked against.")
    cases: list[CaseResult]
    caveats: list[CaseResult]
    traits: dict[str, str]
    measured_on: list[str] = Field(description="The only device models that the answer speaks of.")
    evidence: list[Evidence]
    related: list[Hint]
    url: str

    def __bool__(self) -> bool:
        raise TypeError("An answer may be unknown, so it has no truth value. Use .supported or .action.")


def precedence(status: Status, finished_at: datetime, run: str) -> tuple[bool, datetime, str]:
    """In one environment the result with the highest precedence answers, whatever the order of arrival."""
    return status != "unknown", finished_at, run


def _known(measurements: Iterable[Measurement]) -> list[Measurement]:
    return [each for each in measurements if each.result.status != "unknown"]


def _on_device(measurements: Iterable[Measurement], device: str | None) -> list[Measurement]:
    return [each for each in measurements if device is None or device in each.origin.device.selectors]


def deciding(measurements: Iterable[Measurement], scope: Scope) -> list[Measurement]:
    """The measurements that decide, latest first. Unknown ones do so only where there are no others."""
    matching = [m for m in _on_device(measurements, scope.device) if version_matches(m.version, scope.version)]
    candidates = _known(matching) or matching
    version = newest(each.version for each in candidates)
    chosen = [each for each in candidates if each.version == version]
    return sorted(chosen, key=lambda each: (each.origin.finished_at, each.origin.run), reverse=True)


def combined_status(measurements: Iterable[Measurement]) -> AnswerStatus:
    statuses = {each.result.status for each in measurements} or {"unknown"}
    return statuses.pop() if len(statuses) == 1 else "varies"


def combined_reason(measurements: Sequence[Measurement]) -> str | None:
    if not measurements:
        return "No run has measured this."
    if combined_status(measurements) != "varies":
        return measurements[0].result.reason
    parts = {f"{m.result.status} on {m.origin.device.model} ({m.origin.version})" for m in measurements}
    return "; ".join(sorted(parts))


def _narrowed_to_case(measurements: Sequence[Measurement], case: str) -> list[Measurement]:
    """Each measurement as if that case were its only one."""

    def is_asked(each: CaseResult) -> bool:
        return fold(clean(each.name)) == fold(case)

    narrowed = []
    for measurement in measurements:
        result = measurement.result
        if found := next(filter(is_asked, [*result.cases, *result.caveats]), None):
            alone = {
                "status": found.status,
                "reason": found.reason,
                "blocked_by": result.blocked_by if found.status == "unsupported" else None,
                "cases": [found],
                "caveats": [*filter(is_asked, result.caveats)],
            }
            narrowed.append(replace(measurement, result=result.model_copy(update=alone)))
        elif result.status == "unsupported" and not result.cases:
            narrowed.append(measurement)  # The op or dtype is absent, and so is every case of it.
    names = {fold(clean(c.name)): c.name for m in measurements for c in [*m.result.cases, *m.result.caveats]}
    if names and fold(case) not in names:
        raise mistyped("case", case, case, names)
    return narrowed


def _related(known: Sequence[Measurement], scope: Scope, siblings: Collection[str]) -> list[Hint]:
    def hint(kind: Literal["version", "device"], device: str, version: str | None) -> list[Hint]:
        chosen = deciding(known, replace(scope, device=device, version=version))
        status = combined_status(chosen)
        return [Hint(kind=kind, device=device, version=str(m.version), status=status) for m in chosen[:1]]

    hints: list[Hint] = []
    if scope.version is not None:
        here = _on_device(known, scope.device)
        for model in sorted({each.origin.device.model for each in here}):
            versions = sorted({each.version for each in here if each.origin.device.model == model})
            others = [version for version in versions if not version_matches(version, scope.version)]
            older = [version for version in others if version < Version(scope.version)]
            for neighbour in older[-1:] + others[len(older) :][:1]:
                hints += hint("version", model, str(neighbour))
    for model in sorted(siblings):
        hints += hint("device", model, scope.version) or hint("device", model, None)
    return hints


_Value = TypeVar("_Value")


def _agreed(values: Iterable[_Value]) -> _Value | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _evidence(measurement: Measurement) -> Evidence:
    origin, result = measurement.origin, measurement.result
    return Evidence(
        run=origin.run,
        status=result.status,
        reason=result.reason,
        device=origin.device.model,
        device_name=origin.device_name,
        backend=origin.device.backend,
        version=origin.version,
        variant=dict(origin.variant),
        date=origin.finished_at,
        source=origin.source,
        probe=result.probe,
    )


def answer_from(
    question: Question, measurements: Sequence[Measurement], siblings: Collection[str] = (), site: str = ""
) -> Answer:
    """`measurements` are those of the question's cell and framework, one for each environment."""
    if question.case is not None:
        measurements = _narrowed_to_case(measurements, question.case)
    chosen = deciding(measurements, question.scope)
    results = [each.result for each in chosen]
    status = combined_status(chosen)
    scope = replace(question.scope, version=str(chosen[0].version)) if _known(chosen) else question.scope
    caveats = {(caveat.name, caveat.status): caveat for each in reversed(results) for caveat in each.caveats}
    trait_names = sorted({name for each in results for name in each.traits})
    return Answer(
        op=question.op,
        dtype=question.dtype,
        case=question.case,
        **vars(scope),
        status=status,
        supported=MEANINGS[status].supported,
        action=MEANINGS[status].action,
        reason=combined_reason(chosen),
        blocked_by=_agreed(each.blocked_by for each in results),
        reference=_agreed(each.reference for each in results),
        cases=results[0].cases if results and status != "varies" else [],
        caveats=list(caveats.values()),
        traits={
            name: _agreed(each.traits[name] for each in results if name in each.traits) or "varies"
            for name in trait_names
        },
        measured_on=sorted({each.origin.device.model for each in _known(chosen)}),
        evidence=[_evidence(each) for each in chosen],
        related=_related(_known(measurements), scope, siblings),
        url=f"{site}/ui/cell?{question.query_string()}",
    )
