"""From measurements to a list of faults. It is pure, so a server and a laptop list the same."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import quote

from dtypematrix.answering.measurements import Origin, conclusive, real
from dtypematrix.answering.notes import Note
from dtypematrix.answering.questions import Question, Scope, Vocabulary
from dtypematrix.faults.causes import FaultCause, by_cause, own_cause
from dtypematrix.faults.drafts import draft_of
from dtypematrix.faults.evidence import FaultEvidence, MeasurementsByCell, newest_version_with, version_to_list
from dtypematrix.faults.fault import Example, Fault, FaultCase, Faults, LinkedNote
from dtypematrix.faults.harm import harm_of
from dtypematrix.faults.requests import FaultFilter, FaultRequest, understand_request
from dtypematrix.faults.sightings import Sighting, sightings_in
from dtypematrix.faults.spans import Span, models_without, span_of
from dtypematrix.faults.titles import title_of
from dtypematrix.names.devices import DeviceNames
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.names.modes import MODES
from dtypematrix.names.ops import op_order
from dtypematrix.reports.repeating import repro_command
from dtypematrix.reports.wording import some_of

_MOST_CELLS_NAMED = 3


def _spread_to(span: Span) -> list[str]:
    cells = (each.cell for each in span.newly_wrong)
    return list(dict.fromkeys(f"{MODES[mode].phrase.format(op=op)} in {dtype}" for op, dtype, mode in cells))


def _in_words(span: Span, version: str) -> str:
    first_bad = span.first_bad.rank.version
    if span.last_good is None and str(first_bad) == version:
        words = f"No release before {first_bad} was measured for it"
    elif span.last_good is None:
        words = f"In every release measured for it, from {first_bad}"
    elif span.was_refused:
        words = f"Since {first_bad}; {span.last_good.rank.version} refused the call"
    else:
        words = f"Since {first_bad}; it was right in {span.last_good.rank.version}"
    if span.newly_wrong:
        words += f"; spread in {version} to {some_of(_spread_to(span), _MOST_CELLS_NAMED)}"
    return f"{words}; mended in {span.first_good.rank.version}." if span.first_good else f"{words}."


def _case_of(sighting: Sighting) -> FaultCase:
    op, dtype, mode = sighting.cell
    case = sighting.case
    return FaultCase(
        op=op, dtype=dtype, mode=mode, case=case.name, device=sighting.origin.device.model, reason=case.reason
    )


def _example_of(sighting: Sighting, not_on: list[str]) -> Example:
    origin = sighting.origin
    case = sighting.case
    return Example(
        **dict(_case_of(sighting)),
        version=origin.version,
        device_name=origin.device_name,
        not_on=not_on,
        run=origin.run,
        source=origin.source,
        **sighting.smallest.model_dump(include={"input", "expected", "observed"}),
        reference=sighting.result.reference,
        script=case.reproducer and case.reproducer.script,
        command=repro_command(*sighting.cell, origin.framework, case, origin.device.backend),
    )


def _most_telling_first(sighting: Sighting, cause: FaultCause, not_on: Sequence[str]) -> tuple[object, ...]:
    """One in which the cause shows directly, then one with a script, then by harm, and then by the script's length."""
    op, dtype, mode = sighting.cell
    reproducer = sighting.case.reproducer
    # A script that fails only on some models may well pass for whoever reads the report.
    weight = harm_of(sighting) / (1 + len(not_on))
    length = len(reproducer.script) if reproducer else 0
    by_name = (op, dtype, sighting.case.name)
    return mode != cause.mode, reproducer is None, -round(weight, 3), op_order(op)[0], len(op), length, by_name


@dataclass(frozen=True)
class FaultFinder:
    """The faults of one version, on some devices."""

    scope: Scope
    devices: list[str]
    groups: dict[FaultCause, list[Sighting]]
    measurements: MeasurementsByCell

    @classmethod
    def of(cls, evidence: FaultEvidence, scope: Scope) -> Self:
        """The scope names one version, or none if nothing is measured."""

        def is_here(origin: Origin) -> bool:
            return scope.covers(origin) and str(origin.rank.version) == scope.version

        cells = evidence.faulty_cells(scope) if scope.version else ()
        found = evidence.through_versions(scope, cells)
        measurements = {cell: real(conclusive(of_a_cell)) for cell, of_a_cell in found.items()}
        here = [each for of_a_cell in measurements.values() for each in of_a_cell if is_here(each.origin)]
        groups = by_cause(sighting for each in here for sighting in sightings_in(each))
        devices = {each.device.model for each in evidence.origins if is_here(each) and not each.device.is_a_dry_run}
        return cls(scope, sorted(devices), groups, measurements)

    def _notes_on(self, sightings: Sequence[Sighting], notes: Iterable[Note], names: DeviceNames) -> list[LinkedNote]:
        places = {(*each.cell[:2], each.origin.device.model) for each in sightings}
        questions = [Question(op, dtype, replace(self.scope, device=device)) for op, dtype, device in places]
        linked = [note for note in notes if any(note.applies_to(each, names) for each in questions)]
        return [LinkedNote(text=each.text, url=each.url) for each in linked]

    def _fault(self, cause: FaultCause, sightings: Sequence[Sighting], notes: list[LinkedNote], site: str) -> Fault:
        not_on = {each: models_without(each, self.measurements[each.cell]) for each in sightings}
        sightings = sorted(sightings, key=lambda each: _most_telling_first(each, cause, not_on[each]))
        span = span_of(sightings, self.measurements)
        releases = _in_words(span, str(self.scope.version))
        title = title_of(sightings[0])
        example = _example_of(sightings[0], not_on[sightings[0]])
        # The fault may be older in other ops than in the one that the draft shows.
        releases_of_the_example = _in_words(span_of(sightings[:1], self.measurements), str(self.scope.version))
        ops = list(dict.fromkeys(each.result.op for each in sightings))
        dtypes = sorted({each.result.dtype for each in sightings}, key=dtype_order)
        return Fault(
            id=cause.id,
            title=title,
            harm=round(max(map(harm_of, sightings)), 4),
            framework=cause.framework,
            version=str(self.scope.version),
            ops=ops,
            dtypes=dtypes,
            modes=[mode for mode in MODES if any(each.result.mode == mode for each in sightings)],
            devices=sorted({each.origin.device.model for each in sightings}),
            first_bad=str(span.first_bad.rank.version),
            last_good=span.last_good and str(span.last_good.rank.version),
            first_good=span.first_good and str(span.first_good.rank.version),
            first_seen_at=span.first_bad.finished_at,
            spread_to=_spread_to(span),
            releases=releases,
            notes=notes,
            example=example,
            cases=[*map(_case_of, sightings)],
            draft=draft_of(title, cause.framework, example, releases_of_the_example, ops, dtypes, notes),
            url=f"{site}/ui/faults/{quote(cause.id)}",
        )

    def _causes_called(self, id: str) -> list[FaultCause]:
        """A fault that another has come to explain keeps its address."""
        own = [cause for cause in self.groups if cause.id == id]
        return own or [cause for cause, its in self.groups.items() if any(own_cause(each).id == id for each in its)][:1]

    def listed(self, wanted: FaultFilter, notes: Sequence[Note], names: DeviceNames, site: str) -> Faults:
        faults = []
        for cause in self._causes_called(wanted.id) if wanted.id else self.groups:
            if sightings := [each for each in self.groups[cause] if wanted.takes(each)]:
                faults.append(self._fault(cause, sightings, self._notes_on(sightings, notes, names), site))
        faults = [each for each in faults if each.is_new or not wanted.only_new]
        faults.sort(key=lambda each: (-each.harm, -len(each.cases), each.id))
        scope = self.scope
        return Faults(
            framework=scope.framework, version=scope.version, devices=self.devices, total=len(faults), items=faults
        )


def find_faults(
    request: FaultRequest,
    evidence: FaultEvidence,
    names: Vocabulary,
    notes: Sequence[Note],
    site: str,
    finder_for: Callable[[Scope], FaultFinder] | None = None,
) -> Faults:
    """A server gives `finder_for`, to keep what it has worked out for a version."""
    scope, wanted = understand_request(request, names)
    if wanted.id and scope.version is None:
        scope = replace(scope, version=newest_version_with(wanted.id, evidence, scope, names))
    scope = replace(scope, version=version_to_list(evidence, scope))
    finder = finder_for(scope) if finder_for else FaultFinder.of(evidence, scope)
    return finder.listed(wanted, notes, names.devices, site)
