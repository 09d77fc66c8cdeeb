"""Changes grouped by release and by cause, and support across versions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import Connection, select

from dtypematrix.changes import KINDS, Change, Kind, count_by_kind
from dtypematrix.names.dtypes import dtype_order
from dtypematrix.questions import Scope
from dtypematrix_server.storage.overview import Overview
from dtypematrix_server.storage.tables import results
from dtypematrix_server.storage.timeline import timelines
from dtypematrix_server.support.matrix import scopes_along
from dtypematrix_server.support.service import candidates_among, only


@dataclass(frozen=True)
class Cause:
    kind: Kind
    minor: bool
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
    causes: list[Cause]


def _title(change: Change) -> str:
    """What changes with one cause have in common, whatever their dtype."""
    reason, is_better = change.reason or "", change.kind == "fix"
    if kernel := re.search(r"\"(\w+)\" not implemented for|Could not run '([\w:.]+)'|of kernel `(\w+)`", reason):
        return f"Kernel {kernel[kernel.lastindex or 0]} {'gained' if is_better else 'lost'} dtypes"
    if re.search(r"has no \S+ dtype", reason):
        return f"The {change.dtype} dtype {'arrived' if is_better else 'went'}"
    if "incorrect" in (change.before.status, change.after.status) or change.minor or not reason:
        return (
            f"{change.op}: {'a fault was mended' if is_better else 'a new fault' if reason else 'its status changed'}"
        )
    # Frameworks end such messages with the dtype, in a spelling of their own.
    message = re.sub(
        r"(?i)\b(torch\.|c10::)?(b?float|u?int|complex|half|double|long|short|char|byte|bool)\w*", "…", reason
    )
    return ("No longer: " if is_better else "") + message.partition("Error: ")[2 if "Error: " in message else 0][:140]


def by_cause(changes: Sequence[Change]) -> list[Cause]:
    groups = defaultdict(list)
    for change in changes:
        groups[change.kind, change.minor, _title(change)].append(change)
    causes = [Cause(*key, members) for key, members in groups.items()]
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
    supported = set(connection.scalars(select(results.c.id).filter_by(status="supported")))
    scopes = scopes_along("versions", overview, scope)
    verdicts: dict[str, list[list[bool]]] = defaultdict(lambda: [[] for _ in scopes])
    of_cells = timelines(
        connection, overview.series_of(scope.framework, scope.device), *only(frozenset(), frozenset(), scope.mode)
    )
    for position, each in enumerate(scopes):
        for (_, dtype, _), found in candidates_among(of_cells, overview, each).items():
            if measured := [reference.result_id in supported for reference in found if reference.is_known]:
                verdicts[dtype][position].append(all(measured))
    shares = {
        dtype: [round(100 * sum(each) / len(each)) if each else None for each in verdicts[dtype]]
        for dtype in sorted(verdicts, key=dtype_order)
    }
    return Trend([each.version or "" for each in scopes], {dtype: row for dtype, row in shares.items() if any(row)})


def trend(connection: Connection, overview: Overview, scope: Scope) -> Trend:
    return overview.remember(("trend", scope), lambda: _trend(connection, overview, scope))
