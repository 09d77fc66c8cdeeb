"""Results together with where they came from, and the choice of those that decide a question."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from packaging.version import Version

from dtypematrix.names.devices import Device
from dtypematrix.names.versions import newest, public_version
from dtypematrix.questions import Scope
from dtypematrix.report import Report, Result
from dtypematrix.statuses import AnswerStatus


@dataclass(frozen=True)
class Origin:
    """The run that a measurement comes from."""

    run: str
    finished_at: datetime
    source: str
    framework: str
    version: str
    device: Device
    device_name: str
    variant: Mapping[str, str]
    driver: str | None = None

    @classmethod
    def of(cls, report: Report, source: str) -> Self:
        where = report.environment
        identity = (where.framework, where.version, where.device, where.device_name, where.variant)
        return cls(str(report.id), report.finished_at, source, *identity, where.details.get("driver"))

    @property
    def order(self) -> tuple[Version, datetime, str]:
        """By version, then by time, and never by arrival."""
        return public_version(self.version), self.finished_at, self.run

    @property
    def environment(self) -> tuple[str, str, Device, tuple[tuple[str, str], ...]]:
        return self.framework, self.version, self.device, tuple(sorted(self.variant.items()))

    def is_on(self, device: str | None) -> bool:
        return device is None or device in self.device.selectors

    def is_in(self, scope: Scope) -> bool:
        return scope.covers(self)


@dataclass(frozen=True)
class Measurement:
    origin: Origin
    result: Result

    @property
    def version(self) -> Version:
        return public_version(self.origin.version)


def known(measurements: Iterable[Measurement]) -> list[Measurement]:
    return [each for each in measurements if each.result.status != "unknown"]


def deciding(measurements: Iterable[Measurement], scope: Scope) -> list[Measurement]:
    """Of one measurement for each environment, those that decide, latest first.

    Unknown ones do so only where there are no others.
    """
    matching = [each for each in measurements if each.origin.is_in(scope)]
    candidates = known(matching) or matching
    if len(candidates) <= 1:
        return candidates
    version = newest(each.version for each in candidates)
    return sorted((each for each in candidates if each.version == version), key=lambda m: m.origin.order, reverse=True)


def combined_status(measurements: Iterable[Measurement]) -> AnswerStatus:
    statuses = {each.result.status for each in measurements} or {"unknown"}
    return statuses.pop() if len(statuses) == 1 else "varies"


def combined_reason(measurements: Sequence[Measurement]) -> str | None:
    if not measurements:
        return "No run has measured this."
    if combined_status(measurements) != "varies":
        return measurements[0].result.reason
    parts = {f"{m.result.status} on {m.origin.device.model} ({m.origin.version})" for m in measurements}
    return "; ".join(sorted(parts))


def agreed(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
