from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from dtypematrix_server.catalogue.service import current_revision
from dtypematrix_server.dependencies import TheDatabase
from dtypematrix_server.problems import documented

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
