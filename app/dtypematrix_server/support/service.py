"""Fetching the measurements that the rules in `dtypematrix.answers` need."""

from collections import defaultdict

from sqlalchemy import ColumnElement, Connection, select

from dtypematrix.answers import Answer, Measurement, Origin, answer_from
from dtypematrix.questions import Question
from dtypematrix.report import Result
from dtypematrix_server.catalogue.service import Known
from dtypematrix_server.tables import cells, environments, latest, results, runs, stamps

_MEASUREMENTS = (
    select(results.c.body, *runs.c["environment_id", "report_id", "finished_at", "source", "device_name"])
    .select_from(latest)
    .join(cells, cells.c.id == latest.c.cell_id)
    .join(environments, environments.c.id == latest.c.environment_id)
    .join(results, results.c.id == latest.c.result_id)
    .join(stamps, stamps.c.id == latest.c.stamp_id)
    .join(runs, runs.c.id == stamps.c.run_id)
)


def measurements_by_cell(
    connection: Connection, known: Known, *conditions: ColumnElement[bool]
) -> dict[tuple[str, str], list[Measurement]]:
    found = defaultdict(list)
    for row in connection.execute(_MEASUREMENTS.where(*conditions)):
        environment = known.environments[row.environment_id]
        origin = Origin(
            run=row.report_id,
            finished_at=row.finished_at,
            source=row.source,
            version=environment.version,
            device=environment.identity,
            device_name=row.device_name,
            variant=environment.variant,
        )
        result = Result.from_stored(row.body)
        found[result.op, result.dtype].append(Measurement(origin, result))
    return found


def ask(connection: Connection, known: Known, question: Question, site: str) -> Answer:
    scope = question.scope
    measurements = measurements_by_cell(
        connection,
        known,
        cells.c.op == question.op,
        cells.c.dtype == question.dtype,
        cells.c.mode == scope.mode,
        environments.c.framework == scope.framework,
    )
    siblings = known.vocabulary.devices.siblings(scope.device) if scope.device else set()
    return answer_from(question, measurements[question.op, question.dtype], siblings, site)
