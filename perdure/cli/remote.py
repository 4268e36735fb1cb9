"""The command line's connection to a running API."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import httpx2

from perdure.spec.errors import Fault
from perdure.spec.values import Json, decode, encode

# How long to keep trying a server that was there a moment ago, and may be restarting.
PATIENCE = 120


class Dropped(Fault):
    pass


def _kept(data: Path, name: str) -> str | None:
    return (data / name).read_text().strip() if (data / name).is_file() else None


class Remote:
    def __init__(self, url: str | None, key: str | None, data: Path) -> None:
        self.url = url or _kept(data, "api.url") or "http://127.0.0.1:8000"
        key = key or _kept(data, "admin.key")
        if key is None:
            raise Fault("no_key", "No API key. Pass --key, or run this in the folder where `perdure dev` runs.")
        headers = {"Authorization": f"Bearer {key}"}
        self._http = httpx2.Client(base_url=self.url, headers=headers, timeout=httpx2.Timeout(330, connect=5))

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
                    raise Fault(problem["code"], problem["detail"])
                yield response
        except httpx2.TransportError as error:
            cause = f"Perdure cannot be reached at {self.url}. Is `perdure dev` running?"
            raise Dropped("unreachable", cause, connected=not isinstance(error, httpx2.ConnectError)) from None

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self._open(method, path, body, {}) as response:
            return decode(response.read())

    def pages(self, path: str) -> Iterator[Json]:
        """Every item of a list. `path` ends in its query, or in a question mark."""
        cursor: str | None = ""
        while cursor is not None:
            page = self.call("GET", f"{path}&limit=5000{cursor}")
            yield from page["data"]
            cursor = page["next"] and f"&{urlencode({'cursor': page['next']})}"

    def send_form(self, path: str, files: list[tuple[str, tuple[str, bytes]]], fields: Json) -> Json:
        with self._open("POST", path, None, {}, files=files, data=fields) as response:
            return dict(decode(response.read()))

    def upload(self, path: Path, user: str | None) -> Json:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise Fault("bad_input", f"{path} cannot be read: {error.strerror}.") from None
        return self.send_form("/v1/files", [("file", (path.name, data))], {"user": user} if user else {})

    def _stream(self, method: str, path: str, body: object, after: int) -> Iterator[Json]:
        with self._open(method, path, body, {"Accept": "text/event-stream", "Last-Event-ID": str(after)}) as response:
            for event in httpx2.EventSource(response):
                yield {"seq": int(event.id or after), **decode(event.data)}

    def events(self, conversation: str, after: int) -> Iterator[Json]:
        """The conversation's events without end, through restarts of the server."""
        heard_at = time.monotonic()
        while True:
            try:
                for event in self._stream("GET", f"{conversation}/events", None, after):
                    after = event["seq"]
                    yield event
            except Dropped as error:
                heard_at = time.monotonic() if error.details["connected"] else heard_at
                if time.monotonic() - heard_at > PATIENCE:
                    raise
            time.sleep(1)

    def turn_events(self, conversation: str, message: Json) -> Iterator[Json]:
        """Sends a message, and yields the conversation's events from then on."""
        after = None
        try:
            for event in self._stream("POST", f"{conversation}/messages", message, 0):
                after = event["seq"]
                yield event
        except Dropped:
            if after is None:
                raise
        yield from self.events(conversation, after or 0)
