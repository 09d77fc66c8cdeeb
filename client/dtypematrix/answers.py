"""The rules that turn measurements into an answer. They are pure, so every source answers alike."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import Any, Literal

from packaging.version import Version
from pydantic import BaseModel, Field

from dtypematrix.measurements import Measurement, agreed, combined_reason, combined_status, deciding, known
from dtypematrix.names.devices import DeviceNames
from dtypematrix.names.frameworks import Backend, Mode
from dtypematrix.names.ops import CORE_OPS
from dtypematrix.names.spelling import clean, fold, mistyped
from dtypematrix.names.versions import version_matches
from dtypematrix.notes import Note
from dtypematrix.questions import Question, Scope
from dtypematrix.report import CaseResult, Result
from dtypematrix.statuses import MEANINGS, Action, AnswerStatus, Status

_LISTED_DEVICES = DeviceNames()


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
    source: str = Field(description="upload or shipped. In a test run: snapshot, server or local probe.")
    probe: str


class Hint(BaseModel):
    """Something nearby. It never sets the status."""

    kind: Literal["version", "device", "note"]
    device: str | None
    version: str | None = None
    status: AnswerStatus | None = None
    text: str | None = Field(None, description="A note's.")
    url: str | None = Field(None, description="A note's.")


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
    since: str | None = Field(description="The status has held in every measured version from this one on.")
    reason: str | None
    blocked_by: str | None
    reference: str | None = Field(description="What the values were checked against.")
    cases: list[CaseResult]
    caveats: list[CaseResult]
    traits: dict[str, str]
    measured_on: list[str] = Field(description="The only device models that the answer speaks of.")
    evidence: list[Evidence]
    related: list[Hint]
    command: str | None = Field(description="If the status is unknown: what would measure it, on such a machine.")
    url: str

    def __bool__(self) -> bool:
        raise TypeError("An answer may be unknown, so it has no truth value. Use .supported or .action.")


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


def _related(measured: Sequence[Measurement], scope: Scope, devices: DeviceNames) -> list[Hint]:
    def hint(kind: Literal["version", "device"], device: str, version: str | None) -> list[Hint]:
        chosen = deciding(measured, replace(scope, device=device, version=version))
        status = combined_status(chosen)
        return [Hint(kind=kind, device=device, version=str(m.version), status=status) for m in chosen[:1]]

    hints: list[Hint] = []
    if scope.version is not None:
        here = [each for each in measured if each.origin.is_on(scope.device)]
        for model in sorted({each.origin.device.model for each in here}):
            versions = sorted({each.version for each in here if each.origin.device.model == model})
            others = [version for version in versions if not version_matches(version, scope.version)]
            older = [version for version in others if version < Version(scope.version)]
            for neighbour in older[-1:] + others[len(older) :][:1]:
                hints += hint("version", model, str(neighbour))
    elsewhere = {each.origin.device for each in measured if not each.origin.is_on(scope.device)}
    for model in sorted({each.model for each in elsewhere if devices.is_arch_of(each.arch, scope.device)}):
        hints += hint("device", model, scope.version) or hint("device", model, None)
    return hints


def _since(chosen: Sequence[Measurement], measured: Sequence[Measurement]) -> str | None:
    status, since = combined_status(chosen), None
    if status in ("unknown", "varies"):
        return None
    models = {each.origin.device.model for each in chosen}
    earlier = [m for m in measured if m.origin.device.model in models and m.version <= chosen[0].version]
    for version, group in groupby(sorted(earlier, key=lambda m: m.version, reverse=True), lambda m: m.version):
        if combined_status(group) != status:
            break
        since = str(version)
    return since


class Standing(BaseModel):
    """A cell on one device, in the newest version measured."""

    device: str
    backend: Backend
    version: str
    status: AnswerStatus
    since: str | None


def standings(measurements: Sequence[Measurement], scope: Scope) -> list[Standing]:
    measured, found = known(measurements), []
    for device in sorted({each.origin.device.model: each.origin.device for each in measured}.values()):
        chosen = deciding(measured, replace(scope, device=device.model, version=None))
        version, status, since = str(chosen[0].version), combined_status(chosen), _since(chosen, measured)
        found.append(Standing(device=device.model, backend=device.backend, version=version, status=status, since=since))
    return found


def _command(question: Question) -> str:
    scope = question.scope
    words = ["dtypematrix", "probe", "--op", question.op, "--dtype", question.dtype]
    is_a_cpu = scope.device is not None and _LISTED_DEVICES.overlap("cpu", scope.device)
    words += ["--device", "cpu" if is_a_cpu else scope.device] if scope.device else []
    words += ["--framework", scope.framework] if scope.framework != "torch" else []
    words += ["--mode", scope.mode] if scope.mode != "forward" else []
    words += ["--suite", "full"] if question.op not in CORE_OPS and scope.framework == "torch" else []
    return shlex.join([*words, "--upload"])


def evidence_of(measurement: Measurement) -> Evidence:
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


def what_results_say(results: Sequence[Result]) -> dict[str, Any]:
    """The fields of an answer that merge its deciding results, which come latest first."""
    caveats = {(caveat.name, caveat.status): caveat for each in reversed(results) for caveat in each.caveats}
    names = sorted({name for each in results for name in each.traits})
    return {
        "blocked_by": agreed(each.blocked_by for each in results),
        "reference": agreed(each.reference for each in results),
        "cases": results[0].cases if agreed(each.status for each in results) else [],
        "caveats": list(caveats.values()),
        "traits": {name: agreed(r.traits[name] for r in results if name in r.traits) or "varies" for name in names},
    }


def note_hints(question: Question, devices: DeviceNames, notes: Iterable[Note]) -> list[Hint]:
    fitting = (note for note in notes if note.applies_to(question, devices))
    return [Hint(kind="note", device=note.device, text=note.text, url=note.url) for note in fitting]


def answer_from(
    question: Question,
    measurements: Sequence[Measurement],
    devices: DeviceNames = _LISTED_DEVICES,
    notes: Iterable[Note] = (),
    site: str = "",
) -> Answer:
    """`measurements` are those of the question's cell and framework: each environment's latest known one, if any."""
    if question.case is not None:
        measurements = _narrowed_to_case(measurements, question.case)
    chosen = deciding(measurements, question.scope)
    results = [each.result for each in chosen]
    status = combined_status(chosen)
    scope = replace(question.scope, version=str(chosen[0].version)) if known(chosen) else question.scope
    return Answer(
        op=question.op,
        dtype=question.dtype,
        case=question.case,
        **vars(scope),
        status=status,
        supported=MEANINGS[status].supported,
        action=MEANINGS[status].action,
        reason=combined_reason(chosen),
        **what_results_say(results),
        measured_on=sorted({each.origin.device.model for each in known(chosen)}),
        evidence=[evidence_of(each) for each in chosen],
        related=_related(known(measurements), scope, devices) + note_hints(question, devices, notes),
        since=_since(chosen, known(measurements)),
        command=_command(question) if status == "unknown" else None,
        url=f"{site}/ui/cell?{question.query_string()}",
    )
