"""The application, put together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from dtypematrix import __version__
from dtypematrix_server import bodies
from dtypematrix_server.catalogue import routes as catalogue
from dtypematrix_server.catalogue.service import Catalogue
from dtypematrix_server.dashboard import routes as dashboard
from dtypematrix_server.database import Database
from dtypematrix_server.front import Front
from dtypematrix_server.health import routes as health
from dtypematrix_server.health.metrics import Metrics
from dtypematrix_server.history import routes as history
from dtypematrix_server.notes import routes as notes
from dtypematrix_server.probes import routes as probes
from dtypematrix_server.probes.service import Dispatcher
from dtypematrix_server.probes.waiting import Bell
from dtypematrix_server.problems import Problem, handle_errors
from dtypematrix_server.runs import routes as runs
from dtypematrix_server.settings import ServerSettings
from dtypematrix_server.shipped.loading import load_shipped
from dtypematrix_server.support import routes as support
from dtypematrix_server.support.quick import QuickAnswers
from dtypematrix_server.tokens import private


def _describe_handmade_bodies(app: FastAPI) -> None:
    """Bodies are read, and problems written, by our own code, so FastAPI does not learn their schemas."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        models: list[type[BaseModel]] = [*bodies.MODELS, Problem]
        _, schemas = models_json_schema(
            [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
        )
        document["components"]["schemas"] |= schemas["$defs"]
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def prepared_database(settings: ServerSettings) -> Database:
    # A report or a matrix is a million small objects and no cycles. At the default, collecting takes half the time.
    gc.set_threshold(200_000)
    database = Database(settings.database_url)
    database.migrate()
    if settings.bundled:
        load_shipped(database)
    return database


def create_app(settings: ServerSettings | None = None) -> FastAPI:
    settings, bell = settings or ServerSettings(), Bell()
    database, names, metrics = prepared_database(settings), Catalogue(), Metrics()
    quick = QuickAnswers(database, names)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        bell.stop_waiting_on_signals()
        yield
        quick.index.close()
        database.close()

    app: FastAPI = FastAPIOffline(
        title="dtypematrix",
        version=__version__,
        summary="Does this op work, in this dtype, on this device? Measured answers.",
        redoc_url=None,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.database, app.state.metrics, app.state.quick = database, metrics, quick
    app.state.dispatcher = Dispatcher(database, names, settings, bell)
    app.add_middleware(GZipMiddleware, minimum_size=8192, compresslevel=4)
    gate = private.Gate(database) if settings.private else None
    app.add_middleware(Front, prefix=settings.root_path, quick=quick, metrics=metrics, gate=gate)
    handle_errors(app)
    for feature in (support, history, runs, probes, notes, catalogue, health, dashboard, private):
        app.include_router(feature.router)
    app.mount("/ui/static", StaticFiles(packages=[("dtypematrix_server.dashboard", "static")]))
    _describe_handmade_bodies(app)
    return app
