"""The rules that turn measurements into history. Like the answer rules, they are pure."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from dtypematrix.measurements import Measurement, known
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.names.frameworks import Mode
from dtypematrix.names.ops import op_order
from dtypematrix.report import CaseResult, Result
from dtypematrix.statuses import Status

# `cases_differ` appears only in a diff: the statuses differ, though no case that both sides have does.
Kind = Literal["regression", "fix", "behaviour", "flaky", "probe_changed", "cases_differ"]
KINDS: tuple[Kind, ...] = ("regression", "fix", "behaviour", "flaky", "probe_changed", "cases_differ")

_BEST_FIRST = ("supported", "fallback", "partial", "unsupported", "incorrect", "crash")
_FAULTS = ("incorrect", "crash")


class Side(BaseModel):
    version: str
    status: Status
    framework: str
    device: str
    run: str
    date: datetime
    driver: str | None


class Change(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    kind: Kind
    minor: bool = Field(description="Only a caveat came or went.")
    op: str
    dtype: str
    device: str
    framework: str
    mode: Mode
    before: Side = Field(alias="from")
    after: Side = Field(alias="to")
    cases: list[str] = Field(description="The cases, or the traits, that changed.")
    reason: str | None = Field(description="What goes wrong on the worse side.")
    driver_only: bool = Field(description="Nothing but the driver differs between the two sides.")

    @property
    def id(self) -> str:
        return f"{self.before.run}/{self.after.run}/{self.mode}/{self.op}/{self.dtype}"


class _Difference(NamedTuple):
    kind: Kind
    cases: Sequence[str] = ()
    reason: str | None = None
    minor: bool = False


def _falls(before: Status, after: Status) -> bool:
    return _BEST_FIRST.index(after) > _BEST_FIRST.index(before)


def _worsened(before: Result, after: Result) -> _Difference | None:
    """What is worse in `after`, among the ordinary cases that both have, or else in the status."""
    if not (before.cases and after.cases):
        return _Difference("regression", reason=after.reason) if _falls(before.status, after.status) else None
    earlier = {case.name: case for case in before.cases if case.status != "unknown"}
    fallen = [
        case
        for case in after.cases
        if case.name in earlier
        and case.status != "unknown"
        and case.kind == "ordinary"
        and (earlier[case.name].kind == "ordinary" or case.status in _FAULTS)
        and _falls(earlier[case.name].status, case.status)
    ]
    reason = next((case.reason or after.reason for case in fallen), None)
    return _Difference("regression", [case.name for case in fallen], reason) if fallen else None


def _new_caveats(before: Result, after: Result) -> _Difference | None:
    tried = {case.name for case in before.cases if case.status != "unknown"}
    # A harness that lists no edge cases can only be taken at its word.
    lists_edges = any(case.kind == "edge" for case in before.cases)
    had = {caveat.name for caveat in before.caveats}
    new: list[CaseResult] = [c for c in after.caveats if c.name not in had and (c.name in tried or not lists_edges)]
    return _Difference("regression", [each.name for each in new], new[0].reason, minor=True) if new else None


def _changed_traits(before: Result, after: Result) -> _Difference | None:
    names = sorted(name for name, value in after.traits.items() if before.traits.get(name, value) != value)
    reason = "; ".join(f"{name}: {before.traits[name]} became {after.traits[name]}" for name in names)
    return _Difference("behaviour", names, reason) if names else None


def _difference(before: Result, after: Result) -> _Difference | None:
    """The one thing most worth knowing."""

    def reversed_as_a_fix(worse: Callable[[Result, Result], _Difference | None]) -> _Difference | None:
        return (found := worse(after, before)) and found._replace(kind="fix")

    return (
        _worsened(before, after)
        or reversed_as_a_fix(_worsened)
        or _new_caveats(before, after)
        or _changed_traits(before, after)
        or reversed_as_a_fix(_new_caveats)
    )


def _side(measurement: Measurement) -> Side:
    origin = measurement.origin
    return Side(
        version=str(measurement.version),
        status=measurement.result.status,
        framework=origin.framework,
        device=origin.device.model,
        run=origin.run,
        date=origin.finished_at,
        driver=origin.driver,
    )


def compare(before: Measurement, after: Measurement, *, in_history: bool = True) -> Change | None:
    """Two known measurements of one cell.

    In history, one environment giving two outcomes is flaky. A diff takes its sides as given, since they may be
    two builds that bear the same version.
    """
    old, new = before.result, after.result
    if old is new:
        return None
    found = _difference(old, new)
    is_same_place = before.origin.environment == after.origin.environment
    is_same_driver = before.origin.driver == after.origin.driver
    if old.probe != new.probe and (found or old.status != new.status):
        found = (found or _Difference("probe_changed"))._replace(kind="probe_changed", minor=False)
    elif found and in_history and is_same_place and is_same_driver:
        found = found._replace(kind="flaky")
    elif not found and not in_history and old.status != new.status:
        found = _Difference("cases_differ", reason=new.reason or old.reason)
    if found is None:
        return None
    return Change(
        **found._asdict(),
        op=new.op,
        dtype=new.dtype,
        mode=new.mode,
        device=after.origin.device.model,
        framework=after.origin.framework,
        before=_side(before),
        after=_side(after),
        driver_only=is_same_place and not is_same_driver,
    )


def _build(measurement: Measurement) -> object:
    return measurement.origin.version.partition("+")[2], _variant(measurement)


def _variant(measurement: Measurement) -> object:
    return frozenset(measurement.origin.variant.items())


def _across_versions(older: Sequence[Measurement], newer: Sequence[Measurement]) -> Change | None:
    """Like variants are compared where there are any, and their gravest change stands for all."""
    pairs: list[tuple[Measurement, Measurement]] = []
    for likeness in (_build, _variant):
        last, first = {likeness(m): m for m in older}, {likeness(m): m for m in reversed(newer)}
        pairs = pairs or [(last[key], first[key]) for key in last if key in first]
    found = filter(None, (compare(*pair) for pair in pairs or [(older[-1], newer[0])]))
    return min(found, key=lambda change: (change.minor, KINDS.index(change.kind), change.id), default=None)


def changes_in(measurements: Iterable[Measurement]) -> Iterator[Change]:
    """From every measurement of one cell in one framework, given in any order."""
    ordered = sorted(known(measurements), key=lambda each: (each.origin.device.model, each.origin.order))
    for _, on_device in groupby(ordered, lambda each: each.origin.device.model):
        versions = [list(group) for _, group in groupby(on_device, lambda each: each.version)]
        for older, newer in pairwise([[], *versions]):
            if older and (change := _across_versions(older, newer)):
                yield change
            previous: dict[object, Measurement] = {}
            for each in newer:
                if _build(each) in previous and (change := compare(previous[_build(each)], each)):
                    yield change
                previous[_build(each)] = each


def gravest_first(change: Change) -> tuple[object, ...]:
    return change.minor, KINDS.index(change.kind), change.mode, op_order(change.op), dtype_order(change.dtype)


def count_by_kind(changes: Sequence[Change]) -> dict[Kind, int]:
    return {kind: count for kind in KINDS if (count := sum(change.kind == kind for change in changes))}


class Diff(BaseModel):
    base: str
    head: str
    compared: int = Field(description="Cells with a known result on both sides.")
    only_in_base: int
    only_in_head: int
    counts: dict[Kind, int]
    items: list[Change]


Cells = Mapping[tuple[str, str, str], Measurement]


def diff(base_name: str, base: Cells, head_name: str, head: Cells) -> Diff:
    """Each side has one measurement for each cell. An unknown one counts as missing."""
    before, after = ({key for key, m in side.items() if m.result.status != "unknown"} for side in (base, head))
    found = filter(None, (compare(base[key], head[key], in_history=False) for key in before & after))
    items = sorted(found, key=gravest_first)
    return Diff(
        base=base_name,
        head=head_name,
        compared=len(before & after),
        only_in_base=len(before - after),
        only_in_head=len(after - before),
        counts=count_by_kind(items),
        items=items,
    )
