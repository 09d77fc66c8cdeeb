"""For how long a status has held, and whether it was seen to begin."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from packaging.version import Version

from dtypematrix.answering.measurements import Measurement, by_version, combined_verdict
from dtypematrix.names.versions import Rank, releases_between
from dtypematrix.reports.samples import is_a_change_of_samples
from dtypematrix.reports.statuses import AnswerVerdict


class Held(NamedTuple):
    """The fields of an answer that have these names."""

    since: str | None = None
    changed_after: str | None = None
    measured_from: str | None = None

    def in_words(self, until: str | None = None) -> str | None:
        """`until` is for a version that is not the newest, after which the status may have changed."""
        if self.since is None:
            to = f" to {until}" if until and until != self.measured_from else ""
            return self.measured_from and f"in every release measured, from {self.measured_from}{to}"
        gap = self.changed_after and releases_between(Version(self.changed_after), Version(self.since))
        return f"since {self.since} ({gap} not measured)" if gap else f"since {self.since}"


def _back_from(start: Rank, verdict: AnswerVerdict, measurements: Iterable[Measurement]) -> tuple[Rank, Rank | None]:
    """The oldest version from which the verdict holds up to the start, and the version before that, if any."""
    for version, of_the_version in reversed(
        by_version(each for each in measurements if each.origin.rank < start).items()
    ):
        if version == start.version:
            continue
        if combined_verdict(of_the_version) != verdict:
            return start, of_the_version[0].origin.rank
        start = of_the_version[0].origin.rank
    return start, None


def _only_samples_changed(before: Rank, after: Rank, measurements: Sequence[Measurement]) -> bool:
    older = [each.result for each in measurements if each.version == before.version]
    newer = [each.result for each in measurements if each.version == after.version]
    return all(is_a_change_of_samples(*sides) for sides in product(older, newer))


def held(chosen: Sequence[Measurement], in_scope: Sequence[Measurement]) -> Held:
    """Only the answer's own models can show a change. Others of its backend can show that it is older still."""
    verdict = combined_verdict(chosen)
    if verdict in ("unknown", "varies"):
        return Held()
    devices = {each.origin.device for each in chosen}
    own = [each for each in in_scope if each.origin.device in devices]
    first, before = _back_from(chosen[0].origin.rank, verdict, own)
    if before is not None and _only_samples_changed(before, first, own):
        return Held()
    kinds = {(each.backend, each.is_a_dry_run) for each in devices}
    alike = [each for each in in_scope if (each.origin.device.backend, each.is_a_dry_run) in kinds]
    first, _ = _back_from(first, verdict, (each for each in alike if before is None or each.origin.rank > before))
    if before is None:
        return Held(measured_from=str(first.version))
    return Held(str(first.version), str(before.version), str(first.version))
