"""What every request passes first: the path prefix, private mode, quick answers, metrics and the log.

It is plain ASGI, since FastAPI's own middleware and parameter parsing cost more than a whole answer does.
"""

import logging
import time
from contextlib import suppress
from functools import lru_cache

from pydantic_core import to_json
from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dtypematrix_server.health.metrics import Metrics
from dtypematrix_server.support.quick import QuickAnswers
from dtypematrix_server.tokens.private import Gate
from dtypematrix_server.web.etags import etag_of

log = logging.getLogger("dtypematrix.requests")


@lru_cache(maxsize=64)
def _site(scheme: str, host: bytes, prefix: str) -> bytes:
    scope = {"type": "http", "scheme": scheme, "headers": [(b"host", host)], "path": "/", "root_path": prefix}
    return to_json(str(Request(scope).base_url).rstrip("/"))[1:-1]


class FrontMiddleware:
    def __init__(self, app: ASGIApp, prefix: str, quick: QuickAnswers, metrics: Metrics, gate: Gate | None) -> None:
        self._app, self._prefix, self._quick, self._metrics, self._gate = app, prefix, quick, metrics, gate

    async def _answered_quickly(self, scope: Scope, send: Send) -> int | None:
        headers, body = dict(scope["headers"]), None
        if b"host" in headers:
            with suppress(SQLAlchemyError):  # The route will meet it too, and say so properly.
                site = _site(scope["scheme"], headers[b"host"], self._prefix)
                body = await self._quick.answer(scope["query_string"].decode("latin-1"), site)
        if body is None:
            return None
        etag = etag_of(body).encode()
        status, sent = 304, [(b"etag", etag), (b"cache-control", b"no-cache")]
        if etag not in headers.get(b"if-none-match", b""):
            status = 200
            sent += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": body if status == 200 else b""})
        return status

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status, path = time.perf_counter(), 500, scope["path"]
        if self._prefix:
            # A proxy may or may not strip the prefix.
            if path == self._prefix or path.startswith(self._prefix + "/"):
                path = path.removeprefix(self._prefix) or "/"
            scope["path"], scope["root_path"] = self._prefix + path, self._prefix
        refusal = await self._gate.refusal(scope, path) if self._gate else None
        is_a_lookup = path == "/support" and scope["method"] == "GET"
        if is_a_lookup and refusal is None and (quick_status := await self._answered_quickly(scope, send)):
            return self._metrics.observe("GET", "/support", quick_status, time.perf_counter() - start)

        async def watching(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (refusal or self._app)(scope, receive, watching)
        finally:
            # The route's pattern, never the address: that has no bound, and somebody may have put a token in it.
            route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - start
            method = scope["method"] if route != "other" and status != 405 else "other"
            self._metrics.observe(method, route, status, seconds)
            is_routine = status < 400 and route.endswith(("/claim", "/heartbeat"))
            if status >= 500 or not (is_routine or method in ("GET", "other")):
                fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
                log.log(logging.WARNING if status >= 500 else logging.INFO, "request", extra=fields)
