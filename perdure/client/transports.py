"""All that differs between the two clients: how they wait for the network and for the clock."""

import asyncio
import time
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any, Protocol

import httpx2


class Transport(Protocol):
    async def send(self, method: str, path: str, **request: Any) -> httpx2.Response:
        """Returns once the headers have come. The caller must `release` the response."""

    async def read(self, response: httpx2.Response) -> bytes: ...

    def events(self, response: httpx2.Response) -> AsyncGenerator[httpx2.ServerSentEvent]: ...

    async def release(self, response: httpx2.Response) -> None: ...

    async def read_file(self, path: Path) -> bytes: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


class AsyncTransport:
    def __init__(self, **options: Any) -> None:
        self._http = httpx2.AsyncClient(**options)

    async def send(self, method: str, path: str, **request: Any) -> httpx2.Response:
        return await self._http.send(self._http.build_request(method, path, **request), stream=True)

    async def read(self, response: httpx2.Response) -> bytes:
        return await response.aread()

    async def events(self, response: httpx2.Response) -> AsyncGenerator[httpx2.ServerSentEvent]:
        async for event in httpx2.EventSource(response):
            yield event

    async def release(self, response: httpx2.Response) -> None:
        await response.aclose()

    async def read_file(self, path: Path) -> bytes:
        return await asyncio.to_thread(path.read_bytes)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await self._http.aclose()


class BlockingTransport:
    """Its coroutines block and never suspend, so code that awaits only them runs with no event loop."""

    def __init__(self, **options: Any) -> None:
        self._http = httpx2.Client(**options)

    async def send(self, method: str, path: str, **request: Any) -> httpx2.Response:
        return self._http.send(self._http.build_request(method, path, **request), stream=True)

    async def read(self, response: httpx2.Response) -> bytes:
        return response.read()

    async def events(self, response: httpx2.Response) -> AsyncGenerator[httpx2.ServerSentEvent]:
        for event in httpx2.EventSource(response):
            yield event

    async def release(self, response: httpx2.Response) -> None:
        response.close()

    async def read_file(self, path: Path) -> bytes:
        return path.read_bytes()  # noqa: ASYNC240

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def close(self) -> None:
        self._http.close()
