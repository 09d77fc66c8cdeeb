"""The names and environments in the database, kept in memory until the measurements change."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from dtypematrix.names.devices import Device, DeviceNames
from dtypematrix.names.frameworks import Backend
from dtypematrix.names.versions import public_version, version_matches
from dtypematrix.questions import Scope, Vocabulary
from dtypematrix_server.tables import cells, environments, runs, state


class KnownEnvironment(BaseModel):
    id: int
    framework: str
    version: str = Field(description="As the framework reported it.")
    backend: Backend
    device: str
    arch: str
    variant: dict[str, str]
    device_names: list[str] = Field(description="As the framework reported them.")
    runs: int
    last_measured_at: datetime

    @property
    def identity(self) -> Device:
        return Device(self.device, self.backend, self.arch)

    def is_in(self, scope: Scope) -> bool:
        return (
            self.framework == scope.framework
            and (scope.device is None or scope.device in self.identity.selectors)
            and version_matches(public_version(self.version), scope.version)
        )


@dataclass(frozen=True)
class Known:
    revision: int
    environments: dict[int, KnownEnvironment]
    vocabulary: Vocabulary


def current_revision(connection: Connection) -> int:
    revision: int = connection.execute(select(state.c.revision)).scalar_one()
    return revision


def _load(connection: Connection, revision: int) -> Known:
    activity: dict[int, list[tuple[str, int, datetime]]] = {}
    group = (runs.c.environment_id, runs.c.device_name)
    totals = select(*group, func.count(), func.max(runs.c.finished_at)).group_by(*group)
    for environment_id, name, count, last in connection.execute(totals):
        activity.setdefault(environment_id, []).append((name, count, last))
    known = {}
    for row in connection.execute(select(environments).order_by(environments.c.id)).mappings():
        names, counts, times = zip(*activity[row["id"]], strict=True)
        summary = {"device_names": sorted(names), "runs": sum(counts), "last_measured_at": max(times)}
        known[row["id"]] = KnownEnvironment.model_validate({**row, **summary})
    vocabulary = Vocabulary(
        ops=frozenset(connection.scalars(select(cells.c.op).distinct())),
        dtypes=frozenset(connection.scalars(select(cells.c.dtype).distinct())),
        frameworks=frozenset(each.framework for each in known.values()),
        devices=DeviceNames([(each.identity, name) for each in known.values() for name in each.device_names]),
    )
    return Known(revision, known, vocabulary)


class Catalogue:
    def __init__(self) -> None:
        self._known: Known | None = None

    def as_seen_by(self, connection: Connection) -> Known:
        known, revision = self._known, current_revision(connection)
        if known is None or known.revision != revision:
            known = self._known = _load(connection, revision)
        return known
