"""The command line's connection to a running API."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._http = httpx2.Client(base_url=self.url, headers=headers, timeout=httpx2.Timeout(330, connect=5))

    @contextmanager
    def _open(self, method: str, path: str, body: object, headers: dict[str, str]) -> Iterator[httpx2.Response]:
        try:
            content = None if body is None else encode(body)
            with self._http.stream(method, path, content=content, headers=headers) as response:
                if response.is_error:
                    is_problem = "problem" in response.headers.get("content-type", "")
                    problem = decode(response.read()) if is_problem else {"code": "http", "detail": str(response)}
                    raise Fault(problem["code"], problem["detail"])
                yield response
        except httpx2.TransportError:
            raise Dropped(
                "unreachable", f"Perdure cannot be reached at {self.url}. Is `perdure dev` running?"
            ) from None

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self._open(method, path, body, {}) as response:
            return decode(response.read())

    def _stream(self, method: str, path: str, body: object, after: int) -> Iterator[tuple[int, Json]]:
        with self._open(method, path, body, {"Accept": "text/event-stream", "Last-Event-ID": str(after)}) as response:
            for event in httpx2.EventSource(response):
                yield int(event.id or after), decode(event.data)

    def turn_events(self, conversation: str, message: Json) -> Iterator[Json]:
        """Sends a message, and yields the conversation's events from then on, through waits and restarts."""
        after, dropped_at = 0, None
        stream = self._stream("POST", f"{conversation}/messages", message, 0)
        started = False
        while True:
            try:
                for after, event in stream:  # noqa: B007
                    started, dropped_at = True, None
                    yield event
            except Dropped:
                dropped_at = dropped_at or time.monotonic()
                if not started or time.monotonic() - dropped_at > PATIENCE:
                    raise
                time.sleep(1)
            stream = self._stream("GET", f"{conversation}/events", None, after)
