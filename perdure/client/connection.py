"""Requests that are safe to repeat, and streams that resume."""

import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

import httpx2

from perdure.client.transports import AsyncTransport, Transport
from perdure.spec.errors import Fault
from perdure.spec.values import Json, decode, encode

_THIS_MACHINE = ("127.0.0.1", "localhost", "::1")


class ApiError(Fault):
    """A refusal. It has `status`, `code` and `message`, and for invalid input `details["errors"]`."""

    def __init__(self, status: int, code: str, message: str, **details: Any) -> None:
        super().__init__(code, message, **details)
        self.status = status


class Dropped(Fault):
    """The server cannot be reached, or the connection broke."""


class Connection:
    _transport_type: Callable[..., Transport] = AsyncTransport

    def __init__(self, url: str, key: str, patience: float = 120) -> None:
        """`patience` is how long to keep trying a server that was there, and may be restarting."""
        self.url = url
        self._patience = patience
        self._transport = self._transport_type(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx2.Timeout(330, connect=5),
            # Each open stream holds a connection, so a cap would make calls wait behind them.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            # A proxy cannot reach this machine's loopback, and should not see the key.
            mounts={f"all://{urlsplit(url).netloc}": None} if urlsplit(url).hostname in _THIS_MACHINE else None,
        )
        self._heard_at: float | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, body: object, headers: dict[str, str], **form: Any
    ) -> AsyncIterator[httpx2.Response]:
        content = None if body is None else encode(body)
        headers = headers | ({"Content-Type": "application/json"} if content else {})
        try:
            response = await self._transport.send(method, path, content=content, headers=headers, **form)
            try:
                if response.is_error:
                    raise await self._refusal(response)
                yield response
            finally:
                await self._transport.release(response)
            self._heard_at = time.monotonic()
        except httpx2.TransportError as error:
            if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.UnsupportedProtocol):
                self._heard_at = time.monotonic()
            raise Dropped(
                "unreachable", f"Perdure cannot be reached at {self.url}. Is `perdure dev` running?"
            ) from None

    async def _refusal(self, response: httpx2.Response) -> ApiError:
        problem = {"code": "http", "detail": str(response)}
        if "problem" in response.headers.get("content-type", ""):
            problem = decode(await self._transport.read(response))
        return ApiError(response.status_code, problem["code"], problem["detail"], errors=problem.get("errors"))

    async def _pause(self, error: Fault, since: float) -> None:
        """Raises unless it is worth trying again. A server that never answered is not waited for."""
        passing = isinstance(error, Dropped) or (isinstance(error, ApiError) and error.status in (502, 503, 504))
        if not passing or self._heard_at is None or time.monotonic() > since + self._patience:
            raise error
        await self._transport.sleep(0.5)

    async def call(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Any:
        async with self._open(method, path, body, headers or {}) as response:
            return decode(await self._transport.read(response))

    async def once(self, path: str, body: object) -> Any:
        """A POST that takes effect once, however often a broken connection makes it go."""
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        since = None
        while True:
            try:
                return await self.call("POST", path, body, headers)
            except Dropped as error:
                since = since or time.monotonic()
                await self._pause(error, since)

    async def pages(self, path: str) -> AsyncGenerator[Any]:
        """Every item of a list. `path` may have a query."""
        following = path
        while True:
            page = await self.call("GET", following)
            for item in page["data"]:
                yield item
            if page["next"] is None:
                return
            # A list that always fits one page takes no `limit`, so only later pages ask for one.
            following = path + ("&" if "?" in path else "?") + urlencode({"limit": 1000, "cursor": page["next"]})

    async def send_form(self, path: str, files: list[tuple[str, tuple[str, bytes]]], fields: Json) -> Json:
        async with self._open("POST", path, None, {}, files=files, data=fields) as response:
            return dict(decode(await self._transport.read(response)))

    async def _stream(self, method: str, path: str, body: object, after: int, **headers: str) -> AsyncGenerator[Json]:
        headers |= {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        async with (
            self._open(method, path, body, headers) as response,
            aclosing(self._transport.events(response)) as events,
        ):
            async for event in events:
                yield {"seq": int(event.id or after), **decode(event.data)}

    async def _follow(self, conversation: str, after: int) -> AsyncGenerator[Json]:
        while True:
            try:
                async with aclosing(self._stream("GET", f"{conversation}/events", None, after)) as events:
                    async for event in events:
                        after = event["seq"]
                        yield event
                await self._transport.sleep(0.1)
            except (Dropped, ApiError) as error:
                await self._pause(error, self._heard_at or 0)

    async def _send_and_follow(self, conversation: str, message: Json) -> AsyncGenerator[Json]:
        """Sends a message, and yields the conversation's events from its turn's first."""
        after = None
        since = None
        key = {"Idempotency-Key": secrets.token_hex(16)}
        while after is None:
            try:
                async with aclosing(self._stream("POST", f"{conversation}/messages", message, 0, **key)) as events:
                    async for event in events:
                        after = event["seq"]
                        yield event
            except Dropped as error:
                since = since or time.monotonic()
                await self._pause(error, since)
        async with aclosing(self._follow(conversation, after)) as events:
            async for event in events:
                yield event
