from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Request, Response

from dtypematrix.report import MAX_BYTES, Report, parse_report
from dtypematrix_server.probes.service import TheDispatcher
from dtypematrix_server.runs.retraction import Affected, one_run, runs_of_token, set_retracted
from dtypematrix_server.runs.service import Run, get_run, page_of_runs, report_of
from dtypematrix_server.storage.store import store
from dtypematrix_server.storage.uploads import Upload
from dtypematrix_server.tokens.guard import AdminToken, UploadToken
from dtypematrix_server.web.bodies import described, read_body
from dtypematrix_server.web.dependencies import TheDatabase
from dtypematrix_server.web.paging import Page, Paged
from dtypematrix_server.web.problems import documented

router = APIRouter(tags=["runs"], responses=documented(422, 503))

TokenName = Annotated[str, Query(description="The name of the token that uploaded them.")]


async def _report_body(request: Request) -> bytes:
    return await read_body(request, MAX_BYTES)


@router.post(
    "/runs",
    status_code=201,
    responses={200: {"model": Run, "description": "Already stored"}, **documented(401, 403, 409, 413)},
    openapi_extra=described(Report),
)
def upload_run(
    token: UploadToken,
    body: Annotated[bytes, Depends(_report_body)],
    database: TheDatabase,
    dispatcher: TheDispatcher,
    response: Response,
    job: Annotated[UUID | None, Query(description="The live probe that this report answers.")] = None,
) -> Run:
    """Store a report, whole or not at all. Needs the upload scope."""
    upload = Upload.of(parse_report(body))
    with database.write() as connection:
        if not store(connection, upload, token.id):
            response.status_code = 200
        if job is not None:
            dispatcher.queue_in(connection).complete(str(job), upload)
        run = get_run(connection, upload.header.id)
    if job is not None:
        dispatcher.long_polls.wake_all()
    return run


@router.get("/runs")
def list_runs(database: TheDatabase, paging: Paged) -> Page[Run]:
    """Runs, last to arrive first."""
    with database.read() as connection:
        return page_of_runs(connection, paging)


@router.get("/runs/{run}", responses=documented(404), response_model_exclude_defaults=True)
def read_run(run: UUID, database: TheDatabase) -> Report:
    """A run with all of its results, as a report."""
    with database.read() as connection:
        return report_of(connection, run)


@router.post("/runs/{run}/retract", responses=documented(401, 403, 404))
def retract_run(_: AdminToken, run: UUID, database: TheDatabase) -> Affected:
    """Take a run out of answers and history. Nothing is deleted. Like the routes below, it needs the admin scope."""
    with database.write() as connection:
        return set_retracted(connection, one_run(connection, run), True)


@router.post("/runs/{run}/restore", responses=documented(401, 403, 404))
def restore_run(_: AdminToken, run: UUID, database: TheDatabase) -> Affected:
    with database.write() as connection:
        return set_retracted(connection, one_run(connection, run), False)


@router.post("/runs/retract", responses=documented(401, 403))
def retract_runs_of_token(_: AdminToken, token: TokenName, database: TheDatabase) -> Affected:
    with database.write() as connection:
        return set_retracted(connection, runs_of_token(connection, token), True)


@router.post("/runs/restore", responses=documented(401, 403))
def restore_runs_of_token(_: AdminToken, token: TokenName, database: TheDatabase) -> Affected:
    with database.write() as connection:
        return set_retracted(connection, runs_of_token(connection, token), False)
