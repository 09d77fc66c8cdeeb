"""The releases that have a fault: where it was first seen, and where it was seen to be right."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dtypematrix.answering.measurements import Measurement, Origin, by_version
from dtypematrix.faults.sightings import WRONG_STATUSES, Cell, Sighting
from dtypematrix.history.builds import are_built_alike
from dtypematrix.names.versions import Rank
from dtypematrix.reports.format import Result
from dtypematrix.reports.samples import have_other_samples, is_drawn_from_samples
from dtypematrix.reports.statuses import WORKING

State = Literal["wrong", "right", "refused"]


@dataclass(frozen=True)
class Span:
    first_bad: Origin
    # The last version before that in which the call was right, or was refused.
    last_good: Origin | None = None
    was_refused: bool = False
    first_good: Origin | None = None
    # If the fault is older than its version, the sightings whose calls were right in the version before.
    newly_wrong: tuple[Sighting, ...] = ()

    def went_wrong_in(self, version: Rank) -> bool:
        return self.first_bad.rank == version and self.last_good is not None and not self.was_refused


def state_in(result: Result, case: str | None) -> State | None:
    """What a result says of a case, or without one of the ordinary calls. None if it says nothing."""
    if result.status == "unsupported":
        return "refused"
    if case is None:
        return "wrong" if result.status in WRONG_STATUSES else "right" if result.status in WORKING else None
    if caveat := next((each for each in result.caveats if each.name == case), None):
        # A smaller error may be the same fault, or another.
        return None if caveat.severity == "minor" else "wrong"
    status = next((each.status for each in result.cases if each.name == case), None)
    return "refused" if status == "unsupported" else "right" if status in WORKING else None


def _state_of(sighting: Sighting, measurement: Measurement) -> State | None:
    """Only the same probe, on the same model and in a like build, can show that it is not there."""
    case = sighting.case
    result = measurement.result
    state = state_in(result, case.name if case.kind == "edge" else None)
    if state == "right" and case.kind == "ordinary" and sighting.result.cases:
        state = state_in(result, case.name)  # The call that goes wrong may not have been tried, or been refused.
    origin = measurement.origin
    is_comparable = (
        result.probe == sighting.result.probe
        and origin.device == sighting.origin.device
        and are_built_alike(origin, sighting.origin)
    )
    return state if state == "wrong" or is_comparable else None


def _had_other_inputs(sighting: Sighting, right: Result, wrong: Iterable[Result]) -> bool:
    """A case that was right on other samples than those that show the fault says nothing of it."""
    return is_drawn_from_samples(sighting.case) and all(have_other_samples(right, each) for each in wrong)


def _states(sighting: Sighting, measurements: Sequence[Measurement]) -> list[tuple[Origin, State]]:
    """For each version that says something, oldest first."""
    states = {id(each): _state_of(sighting, each) for each in measurements}
    wrong = [sighting.result, *(each.result for each in measurements if states[id(each)] == "wrong")]
    comparable = (
        each
        for each in measurements
        if states[id(each)] != "right" or not _had_other_inputs(sighting, each.result, wrong)
    )
    found = []
    for of_a_version in by_version(comparable).values():
        said = {states[id(each)]: each.origin for each in of_a_version}
        state = next((each for each in ("wrong", "right", "refused") if each in said), None)
        if state is not None:
            found.append((said[state], state))
    return found


def _span_of_a_sighting(sighting: Sighting, measurements: Sequence[Measurement]) -> Span:
    here = sighting.origin.rank
    states = _states(sighting, measurements)
    first_good = next((origin for origin, state in states if origin.rank > here and state == "right"), None)
    first_bad = sighting.origin
    for origin, state in reversed([each for each in states if each[0].rank < here]):
        if state != "wrong":
            return Span(first_bad, origin, state == "refused", first_good)
        first_bad = origin
    return Span(first_bad, first_good=first_good)


def models_without(sighting: Sighting, measurements: Iterable[Measurement]) -> list[str]:
    """The others of its backend on which its case is right or refused, in its version."""
    own = sighting.origin
    others = (each for each in measurements if each.version == own.rank.version and each.origin.device != own.device)
    spared = (
        each.origin.device for each in others if state_in(each.result, sighting.case.name) in ("right", "refused")
    )
    return sorted({each.model for each in spared if each.backend == own.device.backend})


def _rank_of(origin: Origin) -> Rank:
    return origin.rank


def span_of(sightings: Sequence[Sighting], measurements: Mapping[Cell, Sequence[Measurement]]) -> Span:
    """A fault begins with the first of its sightings, and is mended when the last of them is."""
    spans = [_span_of_a_sighting(each, measurements[each.cell]) for each in sightings]
    # Of those that begin together, one that was seen to begin tells more than one that was first tried then.
    first = min(spans, key=lambda each: (each.first_bad.rank, each.last_good is None, each.was_refused))
    ends = [each.first_good for each in spans if each.first_good]
    first_good = max(ends, key=_rank_of) if len(ends) == len(spans) else None
    here = sightings[0].origin.rank
    went_wrong_here = (each for each, span in zip(sightings, spans, strict=True) if span.went_wrong_in(here))
    newly_wrong = tuple(went_wrong_here) if first.first_bad.rank < here else ()
    return Span(first.first_bad, first.last_good, first.was_refused, first_good, newly_wrong)
