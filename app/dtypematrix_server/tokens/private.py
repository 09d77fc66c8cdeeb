"""Private mode, in which reading needs a token too. A browser keeps its token in a cookie, which can only read."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.types import Scope

from dtypematrix_server.storage.database import Database
from dtypematrix_server.tokens.service import authenticate
from dtypematrix_server.web.bodies import MAX_SMALL_BYTES, form_field
from dtypematrix_server.web.dependencies import TheDatabase
from dtypematrix_server.web.problems import Unauthorized, respond
from dtypematrix_server.web.rendering import COOKIE, is_page, query, render, root_of

_OPEN_PATHS = ("/healthz", "/readyz", "/ui/login", "/ui/logout")
# A revoked token goes on reading for this long.
_TRUSTED_SECONDS = 1

router = APIRouter(include_in_schema=False)

SentToken = Annotated[str, Depends(form_field("token", MAX_SMALL_BYTES))]


def _is_valid(database: Database, secret: str) -> bool:
    with database.read() as connection:
        return authenticate(connection, secret) is not None


class Gate:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._trusted_until: dict[str, float] = {}

    async def refusal(self, scope: Scope, path: str) -> Response | None:
        if path in _OPEN_PATHS or path.startswith("/ui/static/"):
            return None
        request = Request(scope)
        scheme, _, sent = request.headers.get("authorization", "").partition(" ")
        secret = sent.strip() if scheme.lower() == "bearer" else request.cookies.get(COOKIE, "")
        if self._trusted_until.get(secret, 0) > time.monotonic():
            return None
        try:
            if secret != "" and await run_in_threadpool(_is_valid, self._database, secret):
                self._trusted_until[secret] = time.monotonic() + _TRUSTED_SECONDS
                return None
        except SQLAlchemyError as error:
            return respond(request, error)
        if is_page(request) or path == "/docs":
            return RedirectResponse(f"{root_of(request)}/ui/login?{query(next=f'{path}?{request.url.query}')}", 303)
        return respond(request, Unauthorized("This server is private. Send a token as `Authorization: Bearer`."))


@router.get("/ui/login")
def login_page(request: Request) -> Response:
    return render(request, "login.html", is_wrong=False)


@router.post("/ui/login")
def log_in(request: Request, sent: SentToken, database: TheDatabase, next: str = "/") -> Response:
    secret = sent.strip()
    if not _is_valid(database, secret):
        return render(request, "login.html", 401, is_wrong=True)
    is_ours = next.partition("?")[0] in ("/", "/docs") or next.startswith("/ui/")
    response = RedirectResponse(root_of(request) + (next if is_ours else "/"), 303)
    options = {"path": root_of(request) or "/", "max_age": 30 * 86400, "secure": request.url.scheme == "https"}
    response.set_cookie(COOKIE, secret, httponly=True, samesite="lax", **options)  # type: ignore[arg-type]
    return response


@router.post("/ui/logout")
def log_out(request: Request) -> Response:
    response = RedirectResponse(f"{root_of(request)}/ui/login", 303)
    response.delete_cookie(COOKIE, path=root_of(request) or "/")
    return response
