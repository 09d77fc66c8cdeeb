"""What lies near an answer: other versions, other models, dry runs and notes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, Field

from dtypematrix.answering.measurements import (
    Measurement,
    answering_scope,
    by_version,
    combined_dry_run,
    combined_status,
    conclusive,
    deciding,
    on_model,
    ranks_of,
    real,
)
from dtypematrix.answering.notes import Note
from dtypematrix.answering.questions import Question, Scope
from dtypematrix.names.devices import DeviceNames, dry_run_model
from dtypematrix.names.versions import rank_among, version_matches
from dtypematrix.reports.later_releases import (
    TolerantAnswerStatus,
)
from dtypematrix.reports.statuses import AnswerStatus, DryRun

DryRunField = Annotated[
    DryRun | None,
    Field(description="Null unless the status is from a dry run, and not from a real device. `accepted` is unknown."),
]


class Hint(BaseModel):
    """Something nearby. It never sets the status."""

    kind: str = Field(json_schema_extra={"enum": ["version", "device", "note", "dry_run"]})
    device: str | None
    version: str | None = None
    status: TolerantAnswerStatus | None = None
    text: str | None = Field(None, description="A note's, or what a dry run adds to a real measurement.")
    url: str | None = Field(None, description="A note's.")
    dry_run: DryRunField = None


def _hint(kind: str, measured: Sequence[Measurement], scope: Scope) -> Hint | None:
    """About the one model that the scope names."""
    chosen = deciding(on_model(scope.device, measured), scope)
    if not chosen:
        return None
    status = combined_status(chosen)
    version = str(chosen[0].version)
    return Hint(kind=kind, device=scope.device, version=version, status=status, dry_run=combined_dry_run(chosen))


def _version_hints(in_scope: Sequence[Measurement], scope: Scope) -> Iterator[Hint | None]:
    """For each model in scope, the nearest measured version on either side of the answer's."""
    if scope.version is None:
        return
    ranks = ranks_of(each.origin for each in in_scope)
    here = rank_among(ranks, scope.version)
    for model in sorted({each.origin.device.model for each in in_scope}):
        on_the_model = by_version(on_model(model, in_scope))
        others = [version for version in on_the_model if not version_matches(version, scope.version)]
        older = [version for version in others if ranks[version] < here]
        newer = others[len(older) :]
        for neighbour in older[-1:] + newer[:1]:
            yield _hint("version", on_the_model[neighbour], replace(scope, device=model, version=str(neighbour)))


def hint_about_a_model(model: str, measured: Sequence[Measurement], scope: Scope) -> Hint | None:
    """In the scope's version if it has that, and otherwise in its newest."""
    in_this_version = replace(scope, device=model)
    return _hint("device", measured, in_this_version) or _hint(
        "device", measured, replace(in_this_version, version=None)
    )


def _device_hints(measured: Sequence[Measurement], scope: Scope, devices: DeviceNames) -> Iterator[Hint | None]:
    """About the other models of the same architecture."""
    elsewhere = {each.origin.device for each in measured if not scope.covers_device(each.origin.device)}
    for model in sorted({each.model for each in elsewhere if devices.is_arch_of(each.arch, scope.device)}):
        yield hint_about_a_model(model, measured, scope)


def _contradicts(dry_run: Hint, status: AnswerStatus) -> bool:
    """A dry run says nothing of values, so it agrees with any status in which the calls ran."""
    if dry_run.dry_run == "accepted":
        return status in ("unsupported", "partial")
    return dry_run.status != status and status in ("supported", "partial", "unsupported")


def _dry_run_hints(chosen: Sequence[Measurement], measured: Sequence[Measurement], asked: Scope) -> Iterator[Hint]:
    """Beside a real answer: a dry run of its architecture that disagrees with it, and one of a newer release."""
    version = str(chosen[0].version)
    for arch in sorted({each.origin.device.arch for each in chosen}):
        of_the_arch = replace(asked, device=dry_run_model(arch))
        status = combined_status(each for each in chosen if each.origin.device.arch == arch)
        same = _hint("dry_run", measured, replace(of_the_arch, version=version))
        if same and _contradicts(same, status):
            text = f"A dry run of this version for {arch} disagrees, and says {same.dry_run}. The measurement decides."
            yield same.model_copy(update={"text": text})
        newest = deciding(on_model(of_the_arch.device, measured), of_the_arch)
        if (
            newest
            and newest[0].origin.rank > chosen[0].origin.rank
            and (newer := _hint("dry_run", newest, of_the_arch))
        ):
            release = f"{asked.framework} {newer.version}"
            text = f"A dry run of the newer {release} for {arch} says {newer.dry_run or newer.status}."
            yield newer.model_copy(update={"text": text})


def _other_architectures(
    chosen: Sequence[Measurement], measured: Sequence[Measurement], asked: Scope
) -> Iterator[Hint]:
    """Beside one card's answer for all of `cuda`: the dry runs that say that another card would differ."""
    with_a_dry_run = {each.origin.device.arch for each in measured if each.is_a_dry_run}
    for arch in sorted(with_a_dry_run - {each.origin.device.arch for each in chosen}):
        hint = _hint("dry_run", measured, replace(asked, device=dry_run_model(arch)))
        if hint and _contradicts(hint, combined_status(chosen)):
            release = f"{asked.framework} {hint.version}"
            text = f"Other cards may differ: a dry run of {release} for {arch} says {hint.dry_run}."
            yield hint.model_copy(update={"text": text})


def nearby_hints(
    chosen: Sequence[Measurement], measured: Sequence[Measurement], asked: Scope, devices: DeviceNames
) -> list[Hint]:
    scope = answering_scope(asked, chosen)
    in_scope = [each for each in measured if scope.covers_device(each.origin.device)]
    hints: list[Hint | None] = []
    if real(conclusive(chosen)):
        hints += [*_version_hints(real(in_scope), scope), *_dry_run_hints(chosen, in_scope, asked)]
        hints += _other_architectures(chosen, in_scope, asked)
    else:
        hints += _version_hints(in_scope, scope)
    hints += _device_hints(measured, scope, devices)
    return [hint for hint in hints if hint is not None]


def note_hints(question: Question, devices: DeviceNames, notes: Iterable[Note]) -> list[Hint]:
    fitting = (note for note in notes if note.applies_to(question, devices))
    return [Hint(kind="note", device=note.device, text=note.text, url=note.url) for note in fitting]
