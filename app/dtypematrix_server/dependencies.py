"""What routes ask for."""

from typing import Annotated

from fastapi import Depends, Request

from dtypematrix_server.catalogue.service import Catalogue
from dtypematrix_server.database import Database


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _catalogue(request: Request) -> Catalogue:
    catalogue: Catalogue = request.app.state.catalogue
    return catalogue


async def _site(request: Request) -> str:
    return str(request.base_url).rstrip("/")


TheDatabase = Annotated[Database, Depends(_database)]
TheCatalogue = Annotated[Catalogue, Depends(_catalogue)]
Site = Annotated[str, Depends(_site)]
