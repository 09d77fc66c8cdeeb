"""What routes ask for."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import Connection

from dtypematrix_server.storage.database import Database
from dtypematrix_server.storage.overview import Overview, OverviewCache

Read = Callable[[], AbstractContextManager[tuple[Connection, Overview]]]


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _reading(request: Request) -> Read:
    overviews: OverviewCache = request.app.state.overviews
    return overviews.read


async def _site(request: Request) -> str:
    return str(request.base_url).rstrip("/")


TheDatabase = Annotated[Database, Depends(_database)]
# Call it to open a read transaction, which comes with the overview that it sees.
Reading = Annotated[Read, Depends(_reading)]
Site = Annotated[str, Depends(_site)]


def _overview(read: Reading) -> Overview:
    with read() as (_, overview):
        return overview


TheOverview = Annotated[Overview, Depends(_overview)]
