"""Results together with where they came from, and the choice of those that decide a question."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Self, TypeVar

from packaging.version import Version

from dtypematrix.answering.questions import Question, Scope
from dtypematrix.names.devices import Device
from dtypematrix.names.versions import Rank, answering_version, public_version, rank_of
from dtypematrix.reports import dry_runs
from dtypematrix.reports.accuracy import Accuracy
from dtypematrix.reports.corrections import corrected
from dtypematrix.reports.format import CaseResult, Environment, Report, Result
from dtypematrix.reports.references import HowChecked, check_against
from dtypematrix.reports.statuses import DRY_RUNS, WORKING, AnswerStatus, AnswerVerdict, DryRun
from dtypematrix.reports.wording import counted

_Value = TypeVar("_Value")
MeasurementsOf = Callable[[Question], Sequence["Measurement"]]
MAY_HAVE_FALLEN_BACK = "This backend does not reveal its fallbacks, so the op may have run on the CPU."
# The details of a report that say how its framework was built.
_BUILD_DETAILS = ("blas", "onednn", "distribution")


def build_in(details: Mapping[str, str]) -> dict[str, str]:
    return {name: details[name] for name in _BUILD_DETAILS if name in details}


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
    # The library that the framework was built to take functions such as sqrt from.
    math_library: str | None = None
    build: Mapping[str, str] = field(default_factory=dict)
    # For a nightly or a commit that an earlier run measured too: when the first such run finished.
    first_measured_at: datetime | None = None

    @classmethod
    def of(cls, report: Report, source: str) -> Self:
        return cls.in_environment(report.environment, str(report.id), report.finished_at, source)

    @classmethod
    def in_environment(cls, environment: Environment, run: str, finished_at: datetime, source: str) -> Self:
        return cls(
            run=run,
            finished_at=finished_at,
            source=source,
            framework=environment.framework,
            version=environment.version,
            device=environment.device,
            device_name=environment.device_name,
            variant=environment.variant,
            driver=environment.details.get("driver"),
            math_library=environment.details.get("math_library"),
            build=build_in(environment.details),
        )

    @cached_property
    def rank(self) -> Rank:
        return rank_of(public_version(self.version), self.first_measured_at or self.finished_at)

    @cached_property
    def order(self) -> tuple[Rank, datetime, str]:
        """By version, then by time, and never by arrival."""
        return self.rank, self.finished_at, self.run

    @cached_property
    def environment(self) -> tuple[str, str, Device, tuple[tuple[str, str], ...]]:
        return self.framework, self.version, self.device, tuple(sorted(self.variant.items()))

    def is_on(self, device: str | None) -> bool:
        """None stands for any device at all."""
        return device is None or device in self.device.selectors


@dataclass(frozen=True)
class Measurement:
    origin: Origin
    result: Result
    # A later release gave it a status that reads as unknown here. No older or other result may answer in its place.
    has_unfamiliar_status: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "result", corrected(self.origin.framework, self.result))

    @property
    def version(self) -> Version:
        return self.origin.rank.version

    @property
    def is_a_dry_run(self) -> bool:
        return self.origin.device.is_a_dry_run

    @property
    def status(self) -> AnswerStatus:
        return self.result.status

    @property
    def dry_run(self) -> DryRun | None:
        return DRY_RUNS.get(self.result.verdict) if self.is_a_dry_run else None


def ranks_of(origins: Iterable[Origin]) -> dict[Version, Rank]:
    """The versions of one framework's runs, oldest first. The earliest run of a commit places it."""
    ranks: dict[Version, Rank] = {}
    for rank in sorted(origin.rank for origin in origins):
        ranks.setdefault(rank.version, rank)
    return ranks


def versions_in_order(origins: Iterable[Origin]) -> list[Version]:
    """Oldest first. Use this to order versions, since a commit's name does not say where it belongs."""
    return list(ranks_of(origins))


def by_version(measurements: Iterable[Measurement]) -> dict[Version, list[Measurement]]:
    """Oldest version first, and within each the oldest run."""
    groups: dict[Version, list[Measurement]] = {}
    for each in sorted(measurements, key=lambda each: each.origin.order):
        groups.setdefault(each.version, []).append(each)
    return groups


def conclusive(measurements: Iterable[Measurement]) -> list[Measurement]:
    """Those whose probe reached a verdict."""
    return [each for each in measurements if each.result.verdict != "unknown" or each.has_unfamiliar_status]


def real(measurements: Iterable[Measurement]) -> list[Measurement]:
    return [each for each in measurements if not each.is_a_dry_run]


def deciding(measurements: Iterable[Measurement], scope: Scope) -> list[Measurement]:
    """Return the measurements that decide the answer, newest first.

    Pass one for each environment. Those of the newest version in scope decide. A dry run counts only if no real
    device has a verdict in any of the scope's versions, and an inconclusive measurement only if all are.
    """
    in_scope = [each for each in measurements if scope.covers(each.origin)]
    with_a_verdict = conclusive(in_scope)
    candidates = real(with_a_verdict) or with_a_verdict or real(in_scope) or in_scope
    if len(candidates) <= 1:
        return candidates
    groups = by_version(candidates)
    version = answering_version(groups)
    return [] if version is None else groups[version][::-1]


def combined_status(measurements: Iterable[Measurement]) -> AnswerStatus:
    statuses = {each.result.status for each in measurements} or {"unknown"}
    return statuses.pop() if len(statuses) == 1 else "varies"


def combined_verdict(measurements: Iterable[Measurement]) -> AnswerVerdict:
    verdicts = {each.result.verdict for each in measurements} or {"unknown"}
    return verdicts.pop() if len(verdicts) == 1 else "varies"


def combined_dry_run(measurements: Iterable[Measurement]) -> DryRun | None:
    return agreed(each.dry_run for each in measurements)


def reason_of(origins: Sequence[Origin], said: Sequence[tuple[str | None, tuple[str, ...]]]) -> str | None:
    """For runs that agree, newest first. `said` has the `reason` and the `reaches` of each one's result."""
    first = origins[0]
    if not first.device.is_a_dry_run:
        return said[0][0]
    found = [dry_runs.DryRunFinding(origin.device.arch, *each) for origin, each in zip(origins, said, strict=True)]
    return dry_runs.reason_from(f"{first.framework} {first.rank.version}", found)


def combined_reason(measurements: Sequence[Measurement]) -> str | None:
    if not measurements:
        return "No run has measured this."
    if combined_status(measurements) != "varies":
        said = [(each.result.reason, each.result.reaches) for each in measurements]
        return reason_of([each.origin for each in measurements], said)
    parts = {f"{m.result.verdict} on {m.origin.device.model} ({m.origin.version})" for m in measurements}
    return "; ".join(sorted(parts))


def agreed(values: Iterable[_Value]) -> _Value | None:
    """The value that all share, or None if they differ."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def merged_caveats(results: Sequence[Result]) -> list[CaseResult]:
    """Each caveat once, serious ones first. The results come newest first, and the newest wording is kept."""
    merged: dict[tuple[str, str], CaseResult] = {}
    for result in reversed(results):
        for caveat in result.caveats:
            key = (caveat.name, caveat.status)
            hides_a_serious_one = key in merged and merged[key].severity == "serious" and caveat.severity != "serious"
            if not hides_a_serious_one:
                merged[key] = caveat
    return sorted(merged.values(), key=lambda caveat: caveat.severity != "serious")


def count_serious_caveats(results: Sequence[Result]) -> int:
    return len({(caveat.name, caveat.status) for result in results for caveat in result.serious_caveats})


def count_dropped_cases(results: Sequence[Result]) -> int:
    """The most that any of the results dropped."""
    return max((len(each.dropped_cases) for each in results), default=0)


def least_accurate(results: Sequence[Result]) -> Accuracy | None:
    """Of equals, the first."""
    return max((each.accuracy for each in results if each.accuracy), key=lambda each: each.ulps, default=None)


def checks_of(results: Sequence[Result]) -> list[HowChecked]:
    """The distinct ways in which the results' values were checked. A refused op has no values."""
    checks = []
    for result in results:
        if result.reaches or (result.status == "partial" and any(case.reaches for case in result.cases)):
            checks.append(HowChecked(dry_runs.NO_VALUE_CHECKED, None))
        elif result.reference and result.status not in ("unsupported", "unknown"):
            checks.append(check_against(result.reference, result.checked_against))
        elif result.status in WORKING:
            checks.append(HowChecked("The report does not say how values were checked.", None))
    return list(dict.fromkeys(checks))


def how_checked(results: Sequence[Result]) -> str | None:
    """In plain sentences. None if there is nothing to say, as of a refused op."""
    sentences = [check.sentence for check in checks_of(results)]
    if len(sentences) > 1:
        sentences.insert(0, "The environments were checked in different ways.")
    if any(each.may_have_fallen_back for each in results):
        sentences.append(MAY_HAVE_FALLEN_BACK)
    if dropped := count_dropped_cases(results):
        verb = "was" if dropped == 1 else "were"
        sentences.append(f"{counted(dropped, 'ordinary case')} could not be judged, and {verb} dropped.")
    return " ".join(sentences) or None


def on_model(model: str | None, measured: Sequence[Measurement]) -> list[Measurement]:
    """Its own alone, where a scope would take in the dry runs of its architecture too."""
    return [each for each in measured if each.origin.device.model == model]


def answering_scope(asked: Scope, chosen: Sequence[Measurement]) -> Scope:
    """The scope that was asked about, narrowed to the version of the deciding measurements."""
    if conclusive(chosen):
        return replace(asked, version=str(chosen[0].version))
    return asked
