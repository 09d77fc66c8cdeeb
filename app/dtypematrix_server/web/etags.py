"""ETags: a hash of the body, so that every replica gives the same."""

import hashlib

from fastapi import Request, Response


def etag_of(body: bytes) -> str:
    return f'"{hashlib.sha256(body).hexdigest()[:32]}"'


def tagged(request: Request, body: bytes, media_type: str = "application/json", etag: str | None = None) -> Response:
    headers = {"ETag": etag or etag_of(body), "Cache-Control": "no-cache"}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=media_type)
