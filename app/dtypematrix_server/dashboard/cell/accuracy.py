"""One cell's errors in ulps, by framework, device and version."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection

from dtypematrix.answering.answers import Answer
from dtypematrix.answering.measurements import Measurement, by_version, least_accurate
from dtypematrix.answering.questions import Question
from dtypematrix.reports.accuracy import Accuracy
from dtypematrix_server.storage.overview import Overview
from dtypematrix_server.support.service import latest_measurements

# For each of the answer's own devices. Any other has only its newest.
_MOST_ROWS = 8


class ErrorRow(NamedTuple):
    """Successive versions that have the same figures on one device, oldest first."""

    framework: str
    device: str
    versions: list[str]
    accuracy: Accuracy
    is_current: bool


def in_other_frameworks(connection: Connection, overview: Overview, question: Question) -> list[Measurement]:
    others = sorted(set(overview.vocabulary.frameworks) - {question.scope.framework})
    questions = [replace(question, scope=replace(question.scope, framework=each)) for each in others]
    return [measurement for each in questions for measurement in latest_measurements(connection, overview, each)]


def _rows_of_a_device(framework: str, device: str, measured: list[Measurement], answer: Answer) -> Iterator[ErrorRow]:
    """Newest first."""
    figures = {
        str(version): accuracy
        for version, group in by_version(measured).items()
        if (accuracy := least_accurate([each.result for each in reversed(group)]))
    }
    is_asked_about = framework == answer.framework and device in answer.measured_on
    most = _MOST_ROWS if is_asked_about else 1
    for count, (accuracy, alike) in enumerate(groupby(reversed(figures), figures.__getitem__)):
        versions = list(alike)[::-1]
        is_current = is_asked_about and answer.version in versions
        if count < most or is_current:
            yield ErrorRow(framework, device, versions, accuracy, is_current)


def side_by_side(measurements: Sequence[Measurement], answer: Answer) -> list[ErrorRow]:
    """The answer's framework comes first."""
    if answer.case:
        return []
    by_device = defaultdict(list)
    for each in measurements:
        by_device[each.origin.framework, each.origin.device.model].append(each)
    in_order = sorted(by_device, key=lambda key: (key[0] != answer.framework, key))
    return [row for key in in_order for row in _rows_of_a_device(*key, by_device[key], answer)]
