"""The HTTP client."""

from typing import Any, Self

import httpx
import stamina
from pydantic import ValidationError

from dtypematrix.answers import Answer
from dtypematrix.errors import BadInput, BadName, Unavailable
from dtypematrix.report import Report
from dtypematrix.settings import ClientSettings

_UPLOAD_SECONDS = 120


class _TryAgain(Unavailable):
    """The server is away or busy."""


class Client:
    """Talks to one server. `url` and `token` default to DTYPEMATRIX_URL and DTYPEMATRIX_TOKEN."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 10,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        settings = ClientSettings()
        self.url = (url or settings.url).strip().rstrip("/")
        if "://" not in self.url:
            self.url = f"http://{self.url}"
        self._token = (token or settings.token.get_secret_value()).strip()
        try:
            self._http = httpx.Client(base_url=self.url, timeout=timeout, transport=transport)
        except httpx.InvalidURL as error:
            raise Unavailable(f"{self.url!r} is not a server's address: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def support(
        self,
        op: str,
        dtype: str,
        device: str,
        *,
        framework: str | None = None,
        version: str | None = None,
        mode: str | None = None,
        case: str | None = None,
    ) -> Answer:
        optional = {"framework": framework, "version": version, "mode": mode, "case": case}
        params = {"op": op, "dtype": dtype, "device": device} | {k: v for k, v in optional.items() if v}
        response = self._request("GET", "/support", params=params)
        try:
            return Answer.model_validate_json(response.content)
        except ValidationError:
            raise Unavailable(f"{self.url} did not answer as a dtypematrix server does.") from None

    def require_token(self) -> None:
        """Fail before work is done that could not be uploaded."""
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise Unavailable(
                "Uploading needs a token in DTYPEMATRIX_TOKEN. "
                "Make one on the server with: dtypematrix token create NAME --scope upload"
            )

    def upload(self, report: Report) -> bool:
        """Store a report. False means that the server had it already."""
        self.require_token()
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        # Repeating an upload changes nothing, so it is safe to retry.
        send = stamina.retry(on=_TryAgain, attempts=4, timeout=None)(self._request)
        response = send("POST", "/runs", content=report.to_json(), headers=headers, timeout=_UPLOAD_SECONDS)
        return response.status_code == httpx.codes.CREATED

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.RequestError as error:
            raise _TryAgain(
                f"Cannot reach {self.url} ({error}). Start it with `dtypematrix up`, or set DTYPEMATRIX_URL."
            ) from None
        if response.is_success:
            return response
        is_problem = response.headers.get("content-type", "").startswith("application/problem+json")
        problem = response.json() if is_problem else {}
        if "choices" in problem:
            raise BadName(problem["detail"], problem["choices"])
        if is_problem and response.status_code in (409, 413, 422):
            raise BadInput(problem["detail"])
        message = f"{self.url} answered {response.status_code}: {problem.get('detail', response.reason_phrase)}"
        raise (_TryAgain if response.status_code in (502, 503, 504) else Unavailable)(message)
