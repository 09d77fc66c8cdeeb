"""What routes ask for."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy import Connection

from dtypematrix_server.catalogue.service import Known
from dtypematrix_server.database import Database
from dtypematrix_server.probes.service import Dispatcher

Read = Callable[[], AbstractContextManager[tuple[Connection, Known]]]


async def _dispatcher(request: Request) -> Dispatcher:
    dispatcher: Dispatcher = request.app.state.dispatcher
    return dispatcher


TheDispatcher = Annotated[Dispatcher, Depends(_dispatcher)]


async def _database(dispatcher: TheDispatcher) -> Database:
    return dispatcher.database


async def _reading(dispatcher: TheDispatcher) -> Read:
    @contextmanager
    def read() -> Iterator[tuple[Connection, Known]]:
        with dispatcher.database.read() as connection:
            yield connection, dispatcher.catalogue.as_seen_by(connection)

    return read


async def _site(request: Request) -> str:
    return str(request.base_url).rstrip("/")


TheDatabase = Annotated[Database, Depends(_database)]
# Opens a read transaction, with the names and runs that it sees.
Reading = Annotated[Read, Depends(_reading)]
Site = Annotated[str, Depends(_site)]


def _everything(read: Reading) -> Known:
    with read() as (_, known):
        return known


Everything = Annotated[Known, Depends(_everything)]
