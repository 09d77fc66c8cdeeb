"""The rules that turn measurements into an answer. They are pure, so every source answers alike."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from packaging.version import Version
from pydantic import BaseModel, Field, model_validator

from dtypematrix.answering.declarations import Declaration, declarations_for
from dtypematrix.answering.hints import DryRunField, Hint, nearby_hints, note_hints
from dtypematrix.answering.measurements import (
    Measurement,
    agreed,
    answering_scope,
    checks_of,
    combined_dry_run,
    combined_reason,
    combined_status,
    conclusive,
    count_dropped_cases,
    count_serious_caveats,
    deciding,
    how_checked,
    least_accurate,
    merged_caveats,
    on_model,
    real,
)
from dtypematrix.answering.notes import Note
from dtypematrix.answering.questions import Question, Scope
from dtypematrix.answering.since import Held, held
from dtypematrix.names.backends import Backend
from dtypematrix.names.devices import DeviceNames, dry_run_model
from dtypematrix.names.frameworks import DEFAULT_FRAMEWORK, has_catalogue
from dtypematrix.names.modes import DEFAULT_MODE, Mode
from dtypematrix.names.op_lists import CORE_OPS
from dtypematrix.names.ops import lacks_a_probe
from dtypematrix.names.spelling import clean, fold, mistyped
from dtypematrix.names.torch_names import is_plumbing
from dtypematrix.reports.accuracy import Accuracy
from dtypematrix.reports.format import CaseResult, Result
from dtypematrix.reports.later_releases import (
    TolerantAnswerStatus,
    TolerantCase,
    TolerantStatus,
    is_unfamiliar_status,
    with_familiar_status,
)
from dtypematrix.reports.statuses import MEANINGS, Action, AnswerStatus

_LISTED_DEVICES = DeviceNames()


class Evidence(BaseModel):
    run: str
    status: TolerantStatus
    reason: str | None
    device: str
    device_name: str = Field(description="As the framework reported it.")
    backend: Backend
    version: str = Field(description="As the framework reported it.")
    variant: dict[str, str]
    date: datetime
    source: str = Field(
        description="upload or shipped. Without a server, also file or this machine. "
        "In a test run: snapshot, server or local probe."
    )
    probe: str
    dry_run: DryRunField = None
    ulps: float | None = Field(None, description="The largest error that this run measured.")


class Variant(BaseModel):
    """One of the ops that a function's name stands for."""

    op: str
    status: TolerantAnswerStatus
    reason: str | None
    serious_caveats: int
    url: str
    dry_run: DryRunField = None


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
    dry_run: DryRunField = None
    since: str | None = Field(description="The version in which the status was seen to change to this one, if any.")
    changed_after: str | None = Field(None, description="The last version before that one that was measured.")
    measured_from: str | None = Field(None, description="The status has held in every measured version from this one.")
    reason: str | None
    blocked_by: str | None
    reference: str | None = Field(description="What the values were checked against.")
    cases: list[TolerantCase]
    caveats: list[TolerantCase] = Field(description="Serious ones first.")
    traits: dict[str, str]
    serious_caveats: int = Field(0, description="How many of the caveats are serious.")
    plainest_call_works: bool | None = Field(None, description="If the status is partial, and the report says.")
    checked: str | None = Field(None, description="How the cell was checked, in plain sentences.")
    checked_outside_framework: bool | None = Field(
        None, description="Whether the expected values came from outside the framework. Null if that is not known."
    )
    dropped_cases: int = Field(
        0, description="Ordinary cases that could not be judged. Of several environments, the most that any dropped."
    )
    accuracy: Accuracy | None = Field(
        None, description="For an elementwise op: its error in ulps. Of several environments, the largest."
    )
    measured_on: list[str] = Field(description="The only device models that the answer speaks of.")
    evidence: list[Evidence]
    related: list[Hint]
    declared: list[Declaration] = Field([], description="What the framework itself lists. Absence is no claim.")
    variants: list[Variant] = Field([], description="If the op is a function with variants, the answer for each.")
    command: str | None = Field(description="If the status is unknown: what would measure it, on such a machine.")
    url: str

    @model_validator(mode="before")
    @classmethod
    def _acts_only_on_a_familiar_status(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and is_unfamiliar_status(fields.get("status")):
            unknown = MEANINGS["unknown"]
            consequences = {"supported": unknown.supported, "action": unknown.action, **Held()._asdict()}
            return with_familiar_status(fields) | consequences
        return fields

    @property
    def held_in_words(self) -> str | None:
        """Such as "since 2.3.1", or "in every release measured, from 2.1.2"."""
        neighbours = [Version(each.version) for each in self.related if each.kind == "version" and each.version]
        is_newest = self.version is None or all(each < Version(self.version) for each in neighbours)
        return Held(self.since, self.changed_after, self.measured_from).in_words(None if is_newest else self.version)

    def __bool__(self) -> bool:
        raise TypeError("An answer may be unknown, so it has no truth value. Use .supported or .action.")


def _cases_by_spelling(result: Result) -> dict[str, CaseResult]:
    """Its cases and caveats. Where two share a spelling, the first."""
    found: dict[str, CaseResult] = {}
    for case in [*result.cases, *result.caveats]:
        found.setdefault(fold(clean(case.name)), case)
    return found


def _with_only(result: Result, case: CaseResult) -> Result:
    alone = {
        "status": case.status,
        "reason": case.reason,
        "blocked_by": result.blocked_by if case.status == "unsupported" else None,
        "cases": [case],
        "caveats": [each for each in result.caveats if fold(clean(each.name)) == fold(clean(case.name))],
        "plainest_call_works": None,
        "reaches": case.reaches,
        "accuracy": None,
    }
    return result.model_copy(update=alone)


def _narrowed_to_case(measurements: Sequence[Measurement], asked: str) -> list[Measurement]:
    """Each measurement as if that case were its only one."""
    narrowed = []
    names: dict[str, str] = {}
    for measurement in measurements:
        result = measurement.result
        cases = _cases_by_spelling(result)
        names |= {spelling: case.name for spelling, case in cases.items()}
        if case := cases.get(fold(asked)):
            narrowed.append(replace(measurement, result=_with_only(result, case)))
        elif result.status == "unsupported" and not result.cases:
            narrowed.append(measurement)  # The op or dtype is absent, and so is every case of it.
    if names and fold(asked) not in names:
        raise mistyped("case", asked, asked, names)
    return narrowed


class Standing(BaseModel):
    """A cell on one device, in the newest version measured."""

    device: str
    backend: Backend
    version: str
    status: AnswerStatus
    since: str | None
    serious_caveats: int = 0
    dry_run: DryRunField = None


def standings(measurements: Sequence[Measurement], scope: Scope) -> list[Standing]:
    measured = conclusive(measurements)
    by_model = {each.origin.device.model: each.origin.device for each in measured}
    found = []
    for device in sorted(by_model.values()):
        chosen = deciding(on_model(device.model, measured), replace(scope, device=device.model, version=None))
        standing = Standing(
            device=device.model,
            backend=device.backend,
            version=str(chosen[0].version),
            status=combined_status(chosen),
            since=held(chosen, on_model(device.model, measured)).since,
            serious_caveats=count_serious_caveats([each.result for each in chosen]),
            dry_run=combined_dry_run(chosen),
        )
        found.append(standing)
    return found


def probe_command(question: Question, site: str = "", *, ops: Sequence[str] = (), every_dtype: bool = False) -> str:
    """`ops` are probed in place of the question's one op."""
    scope = question.scope
    words = ["dtypematrix", "probe", "--op", ",".join(ops or [question.op])]
    if not every_dtype:
        words += ["--dtype", question.dtype]
    if scope.device:
        is_a_cpu = _LISTED_DEVICES.overlap("cpu", scope.device)
        words += ["--device", "cpu" if is_a_cpu else scope.device.removesuffix(dry_run_model(""))]
    if scope.framework != DEFAULT_FRAMEWORK:
        words += ["--framework", scope.framework]
    if scope.mode != DEFAULT_MODE:
        words += ["--mode", scope.mode]
    if question.op not in CORE_OPS and has_catalogue(scope.framework):
        words += ["--suite", "full"]
    if site:
        words.append("--upload")
    return shlex.join(words)


def command_to_measure(question: Question, site: str) -> str | None:
    """None if we know that no probe has the cell."""
    scope = question.scope
    return None if lacks_a_probe(question.op, scope.framework, scope.mode) else probe_command(question, site)


def _evidence_of(measurement: Measurement) -> Evidence:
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
        dry_run=measurement.dry_run,
        ulps=result.ulps,
    )


def _merged_traits(results: Sequence[Result]) -> dict[str, str]:
    merged = {}
    for name in sorted({name for each in results for name in each.traits}):
        merged[name] = agreed(each.traits[name] for each in results if name in each.traits) or "varies"
    return merged


def what_results_say(results: Sequence[Result]) -> dict[str, Any]:
    """The fields of an answer that merge its deciding results, in the answer's order. The results come newest first."""
    status = agreed(each.status for each in results)
    return {
        "blocked_by": agreed(each.blocked_by for each in results),
        "reference": agreed(each.reference for each in results),
        "cases": results[0].cases if status else [],
        "caveats": merged_caveats(results),
        "traits": _merged_traits(results),
        "serious_caveats": count_serious_caveats(results),
        "plainest_call_works": agreed(each.plainest_call_works for each in results) if status == "partial" else None,
        "checked": how_checked(results),
        "checked_outside_framework": agreed(check.is_outside_framework for check in checks_of(results)),
        "dropped_cases": count_dropped_cases(results),
        "accuracy": least_accurate(results),
    }


def _why_there_is_no_probe(question: Question) -> str:
    scope = question.scope
    if is_plumbing(question.op):
        return f"{question.op} is plumbing: torch lists it as a view or a question about a tensor. It is not probed."
    return f"dtypematrix has no {scope.mode} probe of {question.op} for {scope.framework}."


def _assembled(
    question: Question,
    chosen: Sequence[Measurement],
    how_long: Held,
    related: list[Hint],
    declared: list[Declaration],
    site: str,
) -> Answer:
    """Only `how_long`, `related` and `declared` depend on more than the deciding measurements."""
    status = combined_status(chosen)
    command = command_to_measure(question, site) if status == "unknown" else None
    return Answer(
        op=question.op,
        dtype=question.dtype,
        case=question.case,
        **vars(answering_scope(question.scope, chosen)),
        status=status,
        supported=MEANINGS[status].supported,
        action=MEANINGS[status].action,
        dry_run=combined_dry_run(chosen),
        reason=_why_there_is_no_probe(question) if not command and not chosen else combined_reason(chosen),
        **what_results_say([each.result for each in chosen]),
        measured_on=sorted({each.origin.device.model for each in conclusive(chosen)}),
        evidence=[_evidence_of(each) for each in chosen],
        related=related,
        declared=declared,
        **how_long._asdict(),
        command=command,
        url=f"{site}/ui/cell?{question.query_string()}",
    )


def answer_from(
    question: Question,
    measurements: Sequence[Measurement],
    devices: DeviceNames = _LISTED_DEVICES,
    notes: Iterable[Note] = (),
    site: str = "",
) -> Answer:
    """Pass one measurement of the cell for each environment of the framework: its latest conclusive one, if any."""
    if question.case is not None:
        measurements = _narrowed_to_case(measurements, question.case)
    chosen = deciding(measurements, question.scope)
    measured = conclusive(measurements)
    scope = answering_scope(question.scope, chosen)
    related = nearby_hints(chosen, measured, question.scope, devices) + note_hints(question, devices, notes)
    measured_backends = {each.origin.device.backend for each in real(conclusive(chosen))}
    declared = declarations_for(replace(question, scope=scope), devices, measured_backends)
    in_scope = [each for each in measured if scope.covers_device(each.origin.device)]
    return _assembled(question, chosen, held(chosen, in_scope), related, declared, site)
