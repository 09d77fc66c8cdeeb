"""The application, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic.json_schema import models_json_schema

from dtypematrix import __version__
from dtypematrix.report import Report
from dtypematrix_server.catalogue import routes as catalogue
from dtypematrix_server.catalogue.service import Catalogue
from dtypematrix_server.dashboard import routes as dashboard
from dtypematrix_server.database import Database
from dtypematrix_server.health import routes as health
from dtypematrix_server.problems import Problem, handle_errors
from dtypematrix_server.runs import routes as runs
from dtypematrix_server.settings import ServerSettings
from dtypematrix_server.support import routes as support


def _describe_handmade_bodies(app: FastAPI) -> None:
    """Reports are read, and problems written, by our own code, so FastAPI does not learn their schemas."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        _, schemas = models_json_schema(
            [(Report, "validation"), (Problem, "serialization")], ref_template="#/components/schemas/{model}"
        )
        document["components"]["schemas"] |= schemas["$defs"]
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def create_app(settings: ServerSettings | None = None) -> FastAPI:
    database = Database((settings or ServerSettings()).database_url)
    database.migrate()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        database.close()

    app: FastAPI = FastAPIOffline(
        title="dtypematrix",
        version=__version__,
        summary="Does this op work, in this dtype, on this device? Measured answers.",
        redoc_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.database = database
    app.state.catalogue = Catalogue()
    app.add_middleware(GZipMiddleware, minimum_size=8192, compresslevel=5)
    handle_errors(app)
    for feature in (support, runs, catalogue, health, dashboard):
        app.include_router(feature.router)
    app.mount("/ui/static", StaticFiles(packages=[("dtypematrix_server.dashboard", "static")]))
    _describe_handmade_bodies(app)
    return app
