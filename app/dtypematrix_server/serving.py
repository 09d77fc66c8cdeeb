"""Running the server, alone or with a worker for this machine."""

import asyncio
import os
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn
from sqlalchemy import select

from dtypematrix.cli.terminal import complain, out
from dtypematrix.errors import Unavailable
from dtypematrix.names.frameworks import DEFAULT_FRAMEWORK
from dtypematrix_server import logs
from dtypematrix_server.app import create_app, prepared_database
from dtypematrix_server.health.metrics import SHARED_FOLDER_VARIABLE
from dtypematrix_server.settings import ServerSettings
from dtypematrix_server.storage.database import Database
from dtypematrix_server.storage.tables import workers
from dtypematrix_server.tokens.service import create_token, revoke_token

_SHUTDOWN_SECONDS = 10


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Unavailable(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None


def _end_quietly_on_signals() -> None:
    """uvicorn shuts down on these, then raises them again, which would cut our own clean-up short."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))


def serve_alone(host: str, port: int, processes: int) -> None:
    # uvicorn would report a taken port or a bad database with a traceback, once for each process.
    _listen(host, port).close()
    prepared_database(ServerSettings()).close()
    _end_quietly_on_signals()
    with tempfile.TemporaryDirectory() as folder:
        if processes > 1:
            os.environ.setdefault(SHARED_FOLDER_VARIABLE, folder)  # So that any of them can give the metrics of all.
        uvicorn.run(
            "dtypematrix_server.app:create_app",
            factory=True,
            host=host,
            port=port,
            workers=processes,
            log_config=logs.CONFIG,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )


def _has_swept(database: Database, name: str) -> bool:
    with database.read() as connection:
        return bool(connection.scalar(select(workers.c.id).filter_by(name=name, state="idle")))


async def _work_for(url: str, token: str, has_swept: Callable[[], bool]) -> None:
    worker = await asyncio.create_subprocess_exec(
        *[sys.executable, "-m", "dtypematrix", "worker", "--framework", DEFAULT_FRAMEWORK],
        env=os.environ | {"DTYPEMATRIX_URL": url, "DTYPEMATRIX_TOKEN": token, "no_proxy": "127.0.0.1"},
        stdin=asyncio.subprocess.DEVNULL,
        process_group=0,  # Ctrl-C comes to us alone, and we pass it on once.
    )
    try:
        while worker.returncode is None and not await asyncio.to_thread(has_swept):
            await asyncio.sleep(0.2)
        if worker.returncode is not None:
            complain("This machine was not probed. The server goes on with what it has.")
        out.print(f"\nDashboard  {url}/")
        out.print(f"Try        curl '{url}/support?op=mul&dtype=float8_e4m3fn&device=cpu'")
        out.print("Ctrl-C stops the server.")
        await worker.wait()
    finally:
        if worker.returncode is None:
            worker.terminate()
            await worker.wait()


async def _serve_with_a_worker(
    server: uvicorn.Server, listener: socket.socket, token: str, has_swept: Callable[[], bool]
) -> None:
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    out.print(f"Serving on {url}/")
    working = asyncio.create_task(_work_for(url, token, has_swept))
    try:
        await server.serve([listener])
    finally:
        listener.close()  # Or the worker's farewell would wait for an answer.
        working.cancel()
        with suppress(asyncio.CancelledError):
            await working


def serve_and_probe(port: int) -> None:
    _end_quietly_on_signals()
    with _listen("127.0.0.1", port) as listener:
        out.print("Opening the database. The first time, the shipped measurements take a few seconds to load.")
        app = create_app()
        database: Database = app.state.database
        # The worker's token lives in memory, and no longer than this process.
        name = f"up-{secrets.token_hex(4)}"
        with database.write() as connection:
            token = create_token(connection, name, "upload")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_SECONDS)
        try:
            asyncio.run(
                _serve_with_a_worker(uvicorn.Server(config), listener, token, lambda: _has_swept(database, name))
            )
        finally:
            with closing(database), database.write() as connection:
                revoke_token(connection, name)
