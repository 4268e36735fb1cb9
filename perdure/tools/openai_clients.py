"""OpenAI's own clients, on a transport that hands each request to the worker and opens no connection."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import httpx2

from perdure.spec.errors import Fault

if TYPE_CHECKING:
    from openai import AsyncOpenAI, OpenAI

# The model's real address and key stay with the worker, which also makes the retries.
_SETTINGS: dict[str, Any] = {"base_url": "http://perdure.invalid/v1", "api_key": "unused", "max_retries": 0}
_FAULT = "perdure_fault"


@dataclass(frozen=True)
class HttpReply:
    status: int
    body: bytes
    media_type: str = "application/json"
    fault: Fault | None = None


# Given a request's path and body.
Serve = Callable[[str, bytes], Coroutine[Any, Any, HttpReply]]


class _Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    def __init__(self, serve: Serve, loop: asyncio.AbstractEventLoop) -> None:
        self._serve = serve
        self._loop = loop

    def _submit(self, request: httpx2.Request, body: bytes) -> Future[HttpReply]:
        return asyncio.run_coroutine_threadsafe(self._serve(request.url.path, body), self._loop)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return _response(self._submit(request, request.read()).result())

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return _response(await asyncio.wrap_future(self._submit(request, await request.aread())))


def _response(reply: HttpReply) -> httpx2.Response:
    headers = {"content-type": reply.media_type, "x-should-retry": "false"}
    return httpx2.Response(reply.status, headers=headers, content=reply.body, extensions={_FAULT: reply.fault})


def sync_client(serve: Serve, loop: asyncio.AbstractEventLoop) -> "OpenAI":
    from openai import OpenAI

    return OpenAI(**_SETTINGS, http_client=httpx2.Client(transport=_Transport(serve, loop), trust_env=False))


def async_client(serve: Serve, loop: asyncio.AbstractEventLoop) -> "AsyncOpenAI":
    from openai import AsyncOpenAI

    return AsyncOpenAI(**_SETTINGS, http_client=httpx2.AsyncClient(transport=_Transport(serve, loop), trust_env=False))


def fault_behind(error: BaseException) -> Fault | None:
    """The failed model call that an exception comes from, however a framework has wrapped the SDK's."""
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        response = getattr(cause, "response", None)
        if isinstance(response, httpx2.Response) and _FAULT in response.extensions:
            fault: Fault | None = response.extensions[_FAULT]
            return fault
        cause = cause.__cause__
    return None
