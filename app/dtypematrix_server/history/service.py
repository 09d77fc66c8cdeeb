"""History, changes and diffs, by the rules in `dtypematrix.changes`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

from packaging.version import Version
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from dtypematrix.changes import Cells, Change, Diff, Kind, changes_in, diff, gravest_first
from dtypematrix.errors import BadName
from dtypematrix.measurements import Measurement, combined_status, deciding
from dtypematrix.names.versions import newest, public_version, version_matches
from dtypematrix.questions import Question, Scope, understand_environment
from dtypematrix.statuses import Status
from dtypematrix_server.catalogue.service import Known
from dtypematrix_server.catalogue.timeline import Series, Timeline, fetched, measurements, timelines
from dtypematrix_server.database import is_among
from dtypematrix_server.support.service import candidates_by_cell, only, timelines_of
from dtypematrix_server.tables import transitions


class HistoryItem(BaseModel):
    """Successive runs of one environment that gave the same result."""

    version: str
    status: Status
    change: Kind | None = Field(description="The change that led to it, if any.")
    reason: str | None
    caveats: list[str]
    traits: dict[str, str]
    device: str
    raw_version: str
    variant: dict[str, str]
    driver: str | None
    probe: str
    source: str
    run: str = Field(description="The first of the runs.")
    date: datetime
    runs: int
    last_date: datetime


def history_of(connection: Connection, known: Known, question: Question) -> list[HistoryItem]:
    lines = timelines_of(connection, known, question, question.scope.device)
    found = next(iter(measurements(connection, lines, Timeline.every_known).values()), [])
    led_to = {change.after.run: change.kind for change in changes_in(found)}
    by_environment = sorted(found, key=lambda each: (each.origin.environment, each.origin.order))
    stretches = groupby(by_environment, lambda m: (m.origin.environment, m.origin.driver, id(m.result)))
    return [
        HistoryItem(
            version=str(first.version),
            status=first.result.status,
            change=led_to.get(first.origin.run),
            reason=first.result.reason,
            caveats=[caveat.name for caveat in first.result.caveats],
            traits=first.result.traits,
            device=first.origin.device.model,
            raw_version=first.origin.version,
            variant=dict(first.origin.variant),
            driver=first.origin.driver,
            probe=first.result.probe,
            source=first.origin.source,
            run=first.origin.run,
            date=first.origin.finished_at,
            runs=1 + len(rest),
            last_date=(rest[-1] if rest else first).origin.finished_at,
        )
        for first, *rest in sorted((list(each) for _, each in stretches), key=lambda each: each[0].origin.order)
    ]


@dataclass(frozen=True)
class Filter:
    ops: frozenset[str] = frozenset()
    dtypes: frozenset[str] = frozenset()
    framework: str | None = None
    device: str | None = None
    mode: str | None = None


def _place(series: Series) -> tuple[str, str]:
    origin = series.runs[0].origin
    return origin.framework, origin.device.model


def _changes_brought_by(connection: Connection, alike: list[Series], version: Version, wanted: Filter) -> list[Change]:
    """On one device model."""
    # Within a series a change is a transition. Between two, any earlier transition can have made them differ.
    versions = {version} if len(alike) == 1 else {v for each in alike for v in each.by_version if v <= version}
    runs = {run.id for each in alike for v in versions for run in each.by_version.get(v, ())}
    runs.discard(min((each.runs[0] for each in alike), key=lambda run: run.origin.order).id)
    ids = transitions.c.series_id.in_([each.id for each in alike]), is_among(connection, transitions.c.run_id, runs)
    moved = transitions.c.cell_id.in_(select(transitions.c.cell_id).where(*ids).correlate(None))
    differing = {}
    for key, lines in timelines(connection, alike, moved, *only(wanted.ops, wanted.dtypes, wanted.mode)).items():
        references = [each for line in lines for each in line.known_in_and_just_before(version)]
        if len({each.result_id for each in references}) > 1:
            differing[key] = references
    found = (change for of_cell in fetched(connection, differing).values() for change in changes_in(of_cell))
    return [change for change in found if public_version(change.after.version) == version]


def changes(connection: Connection, known: Known, wanted: Filter, version: str | None) -> Iterator[Change]:
    """A version at a time, so that a page costs only the versions that it shows."""
    models: dict[tuple[str, Version], list[list[Series]]] = defaultdict(list)
    for (framework, _), group in groupby(sorted(known.series_of(wanted.framework, wanted.device), key=_place), _place):
        alike = list(group)
        for each in {each for series in alike for each in series.by_version if version_matches(each, version)}:
            models[framework, each].append(alike)
    worked_out: dict[tuple[str, Version], list[Change]] = {} if wanted.ops else known.remember(wanted, dict)
    # Newest version first. The framework decides before that, since versions of two cannot be compared.
    for key in sorted(models, reverse=True):
        if key not in worked_out:
            found = (each for alike in models[key] for each in _changes_brought_by(connection, alike, key[1], wanted))
            worked_out[key] = sorted(found, key=lambda change: (gravest_first(change), change.device, change.id))
        yield from worked_out[key]


def environment_names(known: Known) -> list[str]:
    named = {(each.framework, public_version(each.version), each.device) for each in known.environments}
    return [f"{framework}@{version}/{device}" for framework, version, device in sorted(named, reverse=True)]


def _side(known: Known, text: str) -> Scope:
    scope = understand_environment(known.vocabulary, text)
    origins = (run.origin for series in known.series for run in series.runs)
    version = newest(public_version(each.version) for each in origins if each.is_in(scope))
    if version is None:
        raise BadName(
            f"No run has measured {text.strip()!r}. Write framework@version/device.", environment_names(known)
        )
    return replace(scope, version=str(version))


def _agreed(found: list[Measurement], scope: Scope) -> Measurement | None:
    chosen = deciding(found, scope)
    return None if combined_status(chosen) == "varies" else chosen[0]


def diff_of(connection: Connection, known: Known, base: str, head: str, wanted: Filter) -> Diff:
    def cells_in(scope: Scope) -> tuple[str, Cells]:
        conditions = only(wanted.ops, wanted.dtypes, wanted.mode)
        found = fetched(connection, candidates_by_cell(connection, known, scope, conditions))
        name = f"{scope.framework}@{scope.version}" + (f"/{scope.device}" if scope.device else "")
        return name, {key: agreed for key, each in found.items() if (agreed := _agreed(each, scope))}

    sides = _side(known, base), _side(known, head)
    return known.remember((sides, wanted), lambda: diff(*cells_in(sides[0]), *cells_in(sides[1])))
