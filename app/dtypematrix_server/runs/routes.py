from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Request, Response
from starlette.requests import ClientDisconnect

from dtypematrix.errors import BadInput
from dtypematrix.report import MAX_BYTES, Report, parse_report
from dtypematrix_server.dependencies import TheDatabase
from dtypematrix_server.paging import Page, Paged
from dtypematrix_server.problems import TooLarge, documented
from dtypematrix_server.runs.service import Run, get_run, page_of_runs, report_of
from dtypematrix_server.runs.store import Upload, store
from dtypematrix_server.tokens.guard import NeedsScope
from dtypematrix_server.tokens.service import Token

router = APIRouter(tags=["runs"], responses=documented(422, 503))

Uploader = Annotated[Token, Depends(NeedsScope("upload"))]


async def _body(request: Request, _: Uploader) -> bytes:
    """FastAPI would read a declared body before checking the token, and without a limit."""
    too_large = TooLarge(f"A report has at most {MAX_BYTES >> 20} MiB. Split the run with --shard.")
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                raise too_large
    except ClientDisconnect:
        raise BadInput("The connection closed before the report was complete.") from None
    return bytes(body)


@router.post(
    "/runs",
    status_code=201,
    responses={200: {"model": Run, "description": "Already stored"}, **documented(401, 403, 409, 413)},
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Report"}}},
        }
    },
)
def upload_run(
    token: Uploader, body: Annotated[bytes, Depends(_body)], database: TheDatabase, response: Response
) -> Run:
    """Store a report, whole or not at all. Needs the upload scope."""
    upload = Upload(parse_report(body))
    with database.write() as connection:
        if not store(connection, upload, token.id):
            response.status_code = 200
        return get_run(connection, upload.report.id)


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
