"""Changes grouped by release and by cause, and support across versions."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import Connection, select

from dtypematrix.changes import KINDS, Change, Kind, count_by_kind
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.questions import Scope
from dtypematrix.refusals import missing_kernel
from dtypematrix_server.dashboard.grid import percent_true
from dtypematrix_server.storage.overview import Overview
from dtypematrix_server.storage.tables import results
from dtypematrix_server.storage.timeline import cells_among, timelines
from dtypematrix_server.support.matrix import scopes_along
from dtypematrix_server.support.service import candidates_among


@dataclass(frozen=True)
class ChangeGroup:
    kind: Kind
    minor: bool
    # Whether the changes are that a serious caveat came or went.
    serious: bool
    title: str
    changes: list[Change]

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(change.op for change in self.changes))

    @property
    def dtypes(self) -> list[str]:
        return sorted({change.dtype for change in self.changes}, key=dtype_order)


@dataclass(frozen=True)
class Release:
    framework: str
    version: str
    counts: dict[Kind, int]
    causes: list[ChangeGroup]


# Frameworks end their messages with the dtype, in a spelling of their own.
_A_DTYPE = re.compile(r"(?i)\b(torch\.|c10::)?(b?float|u?int|complex|half|double|long|short|char|byte|bool)\w*")
_LONGEST_TITLE = 140


def _is_about_an_absence(change: Change) -> bool:
    """Whether the worse side ran no case at all, as happens when it lacks the op or the dtype."""
    worse = change.before if change.kind == "fix" else change.after
    return worse.status == "unsupported" and not change.cases


def _shortened(reason: str) -> str:
    """Drop the exception's class and the dtype from a framework's message."""
    message = _A_DTYPE.sub("…", reason)
    return message.split("Error: ", 1)[-1][:_LONGEST_TITLE]


def _title(change: Change, absent_dtypes: Container[tuple[str, str | None]]) -> str:
    """Return what the changes with this one's cause have in common, whatever their dtype."""
    is_a_fix = change.kind == "fix"
    reason = change.reason or ""
    if kernel := missing_kernel(reason):
        return f"Kernel {kernel} {'gained' if is_a_fix else 'lost'} dtypes"
    if (change.dtype, change.reason) in absent_dtypes:
        return f"The {change.dtype} dtype {'arrived' if is_a_fix else 'went'}"
    is_about_a_caveat = change.minor or change.serious
    is_about_wrong_values = is_about_a_caveat or "incorrect" in (change.before.status, change.after.status)
    if reason and not is_about_wrong_values:
        return f"No longer: {_shortened(reason)}" if is_a_fix else _shortened(reason)
    if is_a_fix:
        return f"{change.op}: a fault was mended"
    if reason:
        return f"{change.op}: a new fault"
    return f"{change.op}: its status changed"


def by_cause(changes: Sequence[Change]) -> list[ChangeGroup]:
    # `cast` is absent only where its dtype is. Other ops that give the same reason were absent for the same cause.
    absent_dtypes = {(each.dtype, each.reason) for each in changes if each.op == "cast" and _is_about_an_absence(each)}
    groups = defaultdict(list)
    for change in changes:
        groups[change.kind, change.minor, change.serious, _title(change, absent_dtypes)].append(change)
    causes = [ChangeGroup(*shared, members) for shared, members in groups.items()]
    return sorted(causes, key=lambda each: (KINDS.index(each.kind), each.minor, -len(each.changes), each.title))


def by_release(changes: Sequence[Change]) -> list[Release]:
    """`changes` come newest version first."""
    releases = []
    for (framework, version), group in groupby(changes, lambda change: (change.framework, change.after.version)):
        members = list(group)
        releases.append(Release(framework, version, count_by_kind(members), by_cause(members)))
    return releases


@dataclass(frozen=True)
class Trend:
    versions: list[str]
    # For each dtype and version, the percentage of its measured cells that is supported everywhere in the scope.
    shares: dict[str, list[int | None]]


def _trend(connection: Connection, overview: Overview, scope: Scope) -> Trend:
    supported_ids = set(connection.scalars(select(results.c.id).filter_by(status="supported")))
    series = overview.series_of(scope.framework, scope.device)
    of_cells = timelines(connection, series, *cells_among(modes=[scope.mode]))
    columns = scopes_along("versions", overview, scope)

    # For each dtype and column, whether each of its measured cells is supported.
    verdicts: dict[tuple[str, Scope], list[bool]] = defaultdict(list)
    for column in columns:
        for (_, dtype, _), pointers in candidates_among(of_cells, overview, column).items():
            known_ids = {pointer.result_id for pointer in pointers if pointer.is_known}
            if known_ids:
                verdicts[dtype, column].append(known_ids <= supported_ids)

    shares = {}
    for dtype in sorted({dtype for dtype, _ in verdicts}, key=dtype_order):
        row = [percent_true(verdicts[dtype, column]) for column in columns]
        if any(row):
            shares[dtype] = row
    return Trend([column.version or "" for column in columns], shares)


def trend(connection: Connection, overview: Overview, scope: Scope) -> Trend:
    return overview.remember(("trend", scope), lambda: _trend(connection, overview, scope))
