"""Templates, escaped and served under a strict Content-Security-Policy."""

from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from dtypematrix.statuses import MEANINGS

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


def _query(**parameters: str | None) -> str:
    return urlencode({name: value for name, value in parameters.items() if value})


_templates = Environment(
    loader=PackageLoader("dtypematrix_server.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"meanings": MEANINGS, "query": _query}


def _root(request: Request) -> str:
    return request.base_url.path.rstrip("/")


def is_page(request: Request) -> bool:
    path = request.url.path.removeprefix(_root(request))
    return path == "/" or path.startswith("/ui/")


def render(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(root=_root(request), **context), status, _HEADERS)
