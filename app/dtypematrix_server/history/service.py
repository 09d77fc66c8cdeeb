"""History, changes and diffs, by the rules in `dtypematrix.changes`."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from dtypematrix.changes import Cells, Change, Diff, Kind, changes_in, diff, gravest_first
from dtypematrix.errors import BadName
from dtypematrix.measurements import Measurement, combined_status, deciding
from dtypematrix.names.versions import newest, public_version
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


def _changes(connection: Connection, known: Known, wanted: Filter) -> list[Change]:
    found: list[Change] = []

    def place(series: Series) -> tuple[str, str]:
        origin = series.runs[0].origin
        return origin.framework, origin.device.model

    series = known.series_of(wanted.framework, wanted.device)
    conditions = only(wanted.ops, wanted.dtypes, wanted.mode)
    for _, group in groupby(sorted(series, key=place), place):
        alike = list(group)
        # A cell that has changed has a transition in some run other than its device's first.
        _, *later = sorted((run for each in alike for run in each.runs), key=lambda run: run.origin.order)
        ids = (
            transitions.c.series_id.in_([each.id for each in alike]),
            is_among(connection, transitions.c.run_id, (r.id for r in later)),
        )
        moved = transitions.c.cell_id.in_(select(transitions.c.cell_id).where(*ids).correlate(None))
        changing = {
            key: lines
            for key, lines in timelines(connection, alike, moved, *conditions).items()
            if len({result_id for line in lines for _, result_id in line.tracks[True]}) > 1
        }
        for of_cell in measurements(connection, changing, Timeline.every_known).values():
            found += changes_in(of_cell)
    found.sort(key=lambda change: (gravest_first(change), change.device, change.id))
    # Newest version first. The framework decides before that, since versions of two cannot be compared.
    found.sort(key=lambda change: (change.framework, public_version(change.after.version)), reverse=True)
    return found


def changes(connection: Connection, known: Known, wanted: Filter) -> list[Change]:
    if wanted.ops:
        return _changes(connection, known, wanted)
    return known.remember(wanted, lambda: _changes(connection, known, wanted))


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
