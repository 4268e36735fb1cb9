"""Requests that are safe to repeat, and streams that resume."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import urlencode

import httpx2

from perdure.spec.errors import Fault
from perdure.spec.values import Json, decode, encode


class ApiError(Fault):
    """A refusal. It has `status`, `code` and `message`, and for invalid input `details["errors"]`."""

    def __init__(self, status: int, code: str, message: str, **details: Any) -> None:
        super().__init__(code, message, **details)
        self.status = status


class Dropped(Fault):
    """The server cannot be reached, or the connection broke."""


class Connection:
    def __init__(self, url: str, key: str, patience: float = 120) -> None:
        """`patience` is how long to keep trying a server that was there, and may be restarting."""
        self.url = url
        self._patience = patience
        headers = {"Authorization": f"Bearer {key}"}
        self._http = httpx2.Client(base_url=url, headers=headers, timeout=httpx2.Timeout(330, connect=5))
        self._heard_at: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()

    @contextmanager
    def _open(
        self, method: str, path: str, body: object, headers: dict[str, str], **form: Any
    ) -> Iterator[httpx2.Response]:
        try:
            content = None if body is None else encode(body)
            headers = headers | ({"Content-Type": "application/json"} if content else {})
            with self._http.stream(method, path, content=content, headers=headers, **form) as response:
                if response.is_error:
                    is_problem = "problem" in response.headers.get("content-type", "")
                    problem = decode(response.read()) if is_problem else {"code": "http", "detail": str(response)}
                    raise ApiError(
                        response.status_code, problem["code"], problem["detail"], errors=problem.get("errors")
                    )
                yield response
                self._heard_at = time.monotonic()
        except httpx2.TransportError as error:
            if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.UnsupportedProtocol):
                self._heard_at = time.monotonic()
            raise Dropped(
                "unreachable", f"Perdure cannot be reached at {self.url}. Is `perdure dev` running?"
            ) from None

    def _pause(self, error: Fault, since: float) -> None:
        """Raises unless it is worth trying again. A server that never answered is not waited for."""
        passing = isinstance(error, Dropped) or (isinstance(error, ApiError) and error.status in (502, 503, 504))
        if not passing or self._heard_at is None or time.monotonic() > since + self._patience:
            raise error
        time.sleep(0.5)

    def call(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Any:
        with self._open(method, path, body, headers or {}) as response:
            return decode(response.read())

    def once(self, path: str, body: object) -> Any:
        """A POST that takes effect once, however often a broken connection makes it go."""
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        since = None
        while True:
            try:
                return self.call("POST", path, body, headers)
            except Dropped as error:
                since = since or time.monotonic()
                self._pause(error, since)

    def pages(self, path: str) -> Iterator[Json]:
        """Every item of a list. `path` ends in its query, or in a question mark."""
        page = self.call("GET", path)
        yield from page["data"]
        # A list that always fits one page takes no `limit`, so only later pages ask for one.
        while page["next"] is not None:
            page = self.call("GET", f"{path}&{urlencode({'limit': 1000, 'cursor': page['next']})}")
            yield from page["data"]

    def send_form(self, path: str, files: list[tuple[str, tuple[str, bytes]]], fields: Json) -> Json:
        with self._open("POST", path, None, {}, files=files, data=fields) as response:
            return dict(decode(response.read()))

    def _stream(self, method: str, path: str, body: object, after: int, **headers: str) -> Iterator[Json]:
        with self._open(
            method, path, body, {"Accept": "text/event-stream", "Last-Event-ID": str(after), **headers}
        ) as response:
            for event in httpx2.EventSource(response):
                yield {"seq": int(event.id or after), **decode(event.data)}

    def follow(self, conversation: str, after: int) -> Iterator[Json]:
        while True:
            try:
                for event in self._stream("GET", f"{conversation}/events", None, after):
                    after = event["seq"]
                    yield event
                time.sleep(0.1)
            except (Dropped, ApiError) as error:
                self._pause(error, self._heard_at or 0)

    def send_and_follow(self, conversation: str, message: Json) -> Iterator[Json]:
        """Sends a message, and yields the conversation's events from its turn's first."""
        after = None
        since = None
        key = {"Idempotency-Key": secrets.token_hex(16)}
        while after is None:
            try:
                for event in self._stream("POST", f"{conversation}/messages", message, 0, **key):
                    after = event["seq"]
                    yield event
            except Dropped as error:
                since = since or time.monotonic()
                self._pause(error, since)
        yield from self.follow(conversation, after)
