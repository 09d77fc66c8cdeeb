"""Running the server, alone or with a worker for this machine."""

import asyncio
import os
import secrets
import signal
import socket
import sys
from contextlib import closing, suppress

import uvicorn

from dtypematrix.cli.terminal import complain, out
from dtypematrix.errors import Unavailable
from dtypematrix_server.app import create_app
from dtypematrix_server.database import Database
from dtypematrix_server.settings import ServerSettings
from dtypematrix_server.tokens.service import create_token, revoke_token

_SHUTDOWN_SECONDS = 10


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Unavailable(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None


def _end_quietly_on_signals() -> None:
    """uvicorn shuts down on these, then raises them again, which would cut our own clean-up short."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))


def serve_alone(host: str, port: int, workers: int) -> None:
    # uvicorn would report a taken port or a bad database with a traceback, once for each process.
    _listen(host, port).close()
    with closing(Database(ServerSettings().database_url)) as database:
        database.migrate()
    _end_quietly_on_signals()
    uvicorn.run(
        "dtypematrix_server.app:create_app",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        access_log=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )


async def _probe_this_machine(url: str, token: str) -> None:
    worker = await asyncio.create_subprocess_exec(
        *[sys.executable, "-m", "dtypematrix", "probe", "--upload"],
        env=os.environ | {"DTYPEMATRIX_URL": url, "DTYPEMATRIX_TOKEN": token, "no_proxy": "127.0.0.1"},
        stdin=asyncio.subprocess.DEVNULL,
        process_group=0,  # Ctrl-C comes to us alone, and we pass it on once.
    )
    try:
        if await worker.wait():
            complain("This machine was not probed. The server goes on with what it has.")
    finally:
        if worker.returncode is None:
            worker.terminate()
            await worker.wait()
    out.print(f"\nDashboard  {url}/")
    out.print(f"Try        curl '{url}/support?op=mul&dtype=float8_e4m3fn&device=cpu'")
    out.print("Ctrl-C stops the server.")


async def _serve_while_probing(server: uvicorn.Server, listener: socket.socket, token: str) -> None:
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    out.print(f"Serving on {url}/ and probing this machine.")
    probing = asyncio.create_task(_probe_this_machine(url, token))
    try:
        await server.serve([listener])
    finally:
        probing.cancel()
        with suppress(asyncio.CancelledError):
            await probing


def serve_and_probe(port: int) -> None:
    _end_quietly_on_signals()
    with _listen("127.0.0.1", port) as listener:
        app = create_app()
        database: Database = app.state.database
        # The worker's token lives in memory, and no longer than this process.
        name = f"up-{secrets.token_hex(4)}"
        with database.write() as connection:
            token = create_token(connection, name, "upload")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_SECONDS)
        try:
            asyncio.run(_serve_while_probing(uvicorn.Server(config), listener, token))
        finally:
            with closing(database), database.write() as connection:
                revoke_token(connection, name)
