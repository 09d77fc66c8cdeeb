from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel
from sqlalchemy.exc import SQLAlchemyError

from dtypematrix_server.health.metrics import Metrics
from dtypematrix_server.probes.service import TheDispatcher
from dtypematrix_server.storage.revision import current_revision
from dtypematrix_server.web.dependencies import Reading, TheDatabase
from dtypematrix_server.web.problems import documented

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def is_alive() -> Health:
    """The process is serving."""
    return Health()


@router.get("/readyz", responses=documented(503))
def is_ready(database: TheDatabase) -> Health:
    """The database answers too."""
    with database.read() as connection:
        current_revision(connection)
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, read: Reading, dispatcher: TheDispatcher) -> Response:
    """For Prometheus."""
    metrics: Metrics = request.app.state.metrics
    with suppress(SQLAlchemyError):  # They matter most when the database is away.
        with read() as (_, overview):
            metrics.count_runs(overview)
        with dispatcher.reading() as queue:
            metrics.count_the_fleet(queue)
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)
