"""History, changes and diffs, by the rules in `dtypematrix.changes`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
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
from dtypematrix_server.storage.database import is_among
from dtypematrix_server.storage.overview import Overview
from dtypematrix_server.storage.tables import transitions
from dtypematrix_server.storage.timeline import CellKey, Series, StoredRun, Timeline, fetched, measurements, timelines
from dtypematrix_server.support.service import candidates_by_cell, only, timelines_of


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


def history_of(connection: Connection, overview: Overview, question: Question) -> list[HistoryItem]:
    lines = timelines_of(connection, overview, question, question.scope.device)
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


class _DeviceChanges:
    """The changes of one framework on one device model."""

    def __init__(self, connection: Connection, alike: list[Series], wanted: Filter) -> None:
        self._connection, self._alike, self._wanted = connection, alike, wanted

    def _moved_in(self, runs: Iterable[StoredRun]) -> dict[CellKey, list[Timeline]]:
        """The cells with a transition in these runs. Those of the device's first run are no changes."""
        first = min((each.runs[0] for each in self._alike), key=lambda run: run.origin.order)
        moved = select(transitions.c.cell_id).where(
            transitions.c.series_id.in_([each.id for each in self._alike]),
            is_among(self._connection, transitions.c.run_id, (run.id for run in runs if run is not first)),
        )
        conditions = only(self._wanted.ops, self._wanted.dtypes, self._wanted.mode)
        return timelines(self._connection, self._alike, transitions.c.cell_id.in_(moved.correlate(None)), *conditions)

    @cached_property
    def _ever_changing(self) -> dict[CellKey, list[Timeline]]:
        moved = self._moved_in(run for each in self._alike for run in each.runs)
        return {key: lines for key, lines in moved.items() if len({id for t in lines for _, id in t.tracks[True]}) > 1}

    def brought_by(self, version: Version) -> list[Change]:
        # Two series can differ where neither has a transition. And a few ops cost less in one query than in many.
        if len(self._alike) > 1 or self._wanted.ops:
            candidates = self._ever_changing
        else:
            candidates = self._moved_in(self._alike[0].by_version[version])
        differing = {}
        for key, lines in candidates.items():
            references = [each for line in lines for each in line.known_in_and_just_before(version)]
            if len({each.result_id for each in references}) > 1:
                differing[key] = references
        cells = fetched(self._connection, differing).values() if differing else ()
        return [each for cell in cells for each in changes_in(cell) if public_version(each.after.version) == version]


def changes(connection: Connection, overview: Overview, wanted: Filter, version: str | None) -> Iterator[Change]:
    """A version at a time, so that a page costs only the versions that it shows."""
    models: dict[tuple[str, Version], list[_DeviceChanges]] = defaultdict(list)
    for (framework, _), group in groupby(
        sorted(overview.series_of(wanted.framework, wanted.device), key=_place), _place
    ):
        alike = list(group)
        model = _DeviceChanges(connection, alike, wanted)
        for each in {each for series in alike for each in series.by_version if version_matches(each, version)}:
            models[framework, each].append(model)
    worked_out: dict[tuple[str, Version], list[Change]] = {} if wanted.ops else overview.remember(wanted, dict)
    # Newest version first. The framework decides before that, since versions of two cannot be compared.
    for key in sorted(models, reverse=True):
        if key not in worked_out:
            found = (each for model in models[key] for each in model.brought_by(key[1]))
            worked_out[key] = sorted(found, key=lambda change: (gravest_first(change), change.device, change.id))
        yield from worked_out[key]


def environment_names(overview: Overview) -> list[str]:
    named = {(each.framework, public_version(each.version), each.device) for each in overview.environments}
    return [f"{framework}@{version}/{device}" for framework, version, device in sorted(named, reverse=True)]


def _side(overview: Overview, text: str) -> Scope:
    scope = understand_environment(overview.vocabulary, text)
    origins = (run.origin for series in overview.series for run in series.runs)
    version = newest(public_version(each.version) for each in origins if each.is_in(scope))
    if version is None:
        raise BadName(
            f"No run has measured {text.strip()!r}. Write framework@version/device.", environment_names(overview)
        )
    return replace(scope, version=str(version))


def _agreed(found: list[Measurement], scope: Scope) -> Measurement | None:
    chosen = deciding(found, scope)
    return None if combined_status(chosen) == "varies" else chosen[0]


def diff_of(connection: Connection, overview: Overview, base: str, head: str, wanted: Filter) -> Diff:
    def cells_in(scope: Scope) -> tuple[str, Cells]:
        conditions = only(wanted.ops, wanted.dtypes, wanted.mode)
        found = fetched(connection, candidates_by_cell(connection, overview, scope, conditions))
        name = f"{scope.framework}@{scope.version}" + (f"/{scope.device}" if scope.device else "")
        return name, {key: agreed for key, each in found.items() if (agreed := _agreed(each, scope))}

    sides = _side(overview, base), _side(overview, head)
    return overview.remember((sides, wanted), lambda: diff(*cells_in(sides[0]), *cells_in(sides[1])))
