"""The part of an answer that follows from statuses alone.

Which runs decide, since when the status has held and what is known nearby do not depend on the op or on the details
of its results. So the answer rules run once for all the cells that share their patterns, on stand-in results.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from cachetools import FIFOCache

from dtypematrix.answering.answers import answer_from
from dtypematrix.answering.hints import Hint, hint_about_a_model
from dtypematrix.answering.measurements import Measurement
from dtypematrix.answering.questions import Question, Scope
from dtypematrix.names.backends import Backend
from dtypematrix.reports.format import Result
from dtypematrix.reports.statuses import Status
from dtypematrix_server.support.cell_histories import CellHistory, Point, answering, bearing_on_the_answer
from dtypematrix_server.support.index import Pattern, SeriesIndex

# An answer's fields take about 3 KB, and a device's hints 1 KB.
_MOST_ANSWERS = 30_000
_MOST_DEVICE_HINTS = 60_000

_VERDICT_FIELDS = {
    "device",
    "framework",
    "version",
    "mode",
    "case",
    "status",
    "supported",
    "action",
    "dry_run",
    "since",
    "changed_after",
    "measured_from",
}
_STAND_INS = {
    status: Result(op="mul", dtype="bool", mode="forward", probe="-", status=status) for status in get_args(Status)
}
_STAND_INS["accepted"] = _STAND_INS["unknown"].model_copy(update={"reaches": ("-",)})

# A cell's pattern in each of several series.
_Patterns = tuple[Pattern | None, ...]


@dataclass(frozen=True)
class StatusFields:
    # The answer's fields from `device` to `measured_from`.
    verdict: dict[str, object]
    # The reason, if the status is `varies`.
    disagreement: str | None
    measured_on: list[str]
    measured_backends: set[Backend]
    evidence: list[dict[str, object]]
    own_hints: list[Hint]
    # The question's scope, narrowed to the version that answers.
    answering_scope: Scope
    # Latest first. Empty if the scope has no known result.
    deciders: list[Point]


def _histories(indexes: Sequence[SeriesIndex], patterns: _Patterns) -> list[CellHistory]:
    return [CellHistory(number, indexes[number], pattern) for number, pattern in enumerate(patterns) if pattern]


def _stand_ins(points: Iterable[Point]) -> list[Measurement]:
    return [Measurement(point.run.origin, _STAND_INS[point.status]) for point in points]


class StatusFieldsCache:
    """The caches' keys hold patterns, each of which belongs to one index, so no entry can be used with another."""

    def __init__(self) -> None:
        self._fields = FIFOCache[object, StatusFields](_MOST_ANSWERS)
        self._device_hints = FIFOCache[object, Hint | None](_MOST_DEVICE_HINTS)

    def of(self, scope: Scope, indexes: Sequence[SeriesIndex], cell_id: int) -> StatusFields:
        """`indexes` are those of the scope's devices."""
        patterns = tuple([index.pattern_of(cell_id) for index in indexes])
        fields = self._fields.get((scope, patterns))
        if fields is None:
            points = bearing_on_the_answer(_histories(indexes, patterns), scope.version)
            by_report_id = {point.run.origin.run: point for point in points}
            answer = answer_from(Question("mul", "bool", scope), _stand_ins(points))
            fields = StatusFields(
                verdict=answer.model_dump(include=_VERDICT_FIELDS),
                disagreement=answer.reason if answer.status == "varies" else None,
                measured_on=answer.measured_on,
                measured_backends={evidence.backend for evidence in answer.evidence if not evidence.dry_run},
                evidence=[evidence.model_dump(mode="json") for evidence in answer.evidence],
                own_hints=answer.related,
                answering_scope=replace(scope, version=answer.version),
                deciders=[by_report_id[evidence.run] for evidence in answer.evidence],
            )
            self._fields[scope, patterns] = fields
        return fields

    def hint_about(self, model: str, scope: Scope, indexes: Sequence[SeriesIndex], cell_id: int) -> Hint | None:
        """Return what an answer in this scope says of another model, whose indexes these are.

        Each model is looked at apart, since few cells have the same patterns on all of them at once.
        """
        patterns = tuple([index.pattern_of(cell_id) for index in indexes])
        key = (scope.version, patterns)
        if key not in self._device_hints:
            histories = _histories(indexes, patterns)
            points = answering(histories, scope.version) or answering(histories, None)
            self._device_hints[key] = hint_about_a_model(model, _stand_ins(points), scope)
        return self._device_hints[key]
