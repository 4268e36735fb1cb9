"""HTTP to one configured origin: tools, other apps' knowledge, and the transport of MCP and A2A."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache
from ssl import SSLContext
from typing import Any

import httpx2
from msgspec import DecodeError

from perdure.llm.endpoints import expand
from perdure.spec.errors import Fault
from perdure.spec.remotes import Service
from perdure.spec.values import Json, decode, encode, preview
from perdure.tools.attempts import MAX_RESULT_BYTES
from perdure.tools.context import ToolContext, ToolError, Unsure


def filled(text: str | None) -> str:
    try:
        return expand(text or "")
    except Fault as fault:
        raise ToolError("service_not_configured", f"{fault.details['variable']} is not set.") from None


@cache
def _trusted() -> SSLContext:
    return httpx2.create_ssl_context()


def client_for(service: Service, url: str, timeout: float | None) -> httpx2.AsyncClient:
    home = httpx2.URL(url)

    async def stay_home(request: httpx2.Request) -> None:
        if (request.url.scheme, request.url.netloc) != (home.scheme, home.netloc):
            raise ToolError("address_refused", "The service points to an address that the operator did not configure.")

    headers = {name: filled(value) for name, value in service.headers.items()}
    headers |= {"Authorization": f"Bearer {filled(service.api_key)}"} if service.api_key else {}
    limits = httpx2.Timeout(timeout, connect=5)
    return httpx2.AsyncClient(headers=headers, timeout=limits, verify=_trusted(), event_hooks={"request": [stay_home]})


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        yield from (cause for inner in getattr(error, "exceptions", ()) for cause in _causes(inner))
        error = error.__cause__


@contextmanager
def explained(name: str, sent: bool = True) -> Iterator[None]:
    """Tells a call that never left from one whose outcome is unknown. An error's text may hold a secret."""
    try:
        yield
    except Unsure:
        raise
    except Exception as error:
        causes = list(_causes(error))
        if known := next((cause for cause in causes if isinstance(cause, ToolError)), None):
            raise known from None
        if not sent or any(isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) for cause in causes):
            cause = f"Service {name} cannot be reached ({type(causes[-1]).__name__})."
            raise ToolError("service_unavailable", cause, retryable=True) from error
        raise Unsure(
            "service_failed", f"Service {name} gave no usable answer ({type(causes[-1]).__name__})."
        ) from error


async def _bounded(parts: AsyncIterator[bytes]) -> bytes:
    body = bytearray()
    async for part in parts:
        body += part
        if len(body) > MAX_RESULT_BYTES:
            raise OverflowError
    return bytes(body)


async def post(name: str, service: Service, url: str, body: Json, timeout: float, headers: dict[str, str]) -> Any:
    with explained(name):
        async with (
            client_for(service, url, timeout) as http,
            http.stream(
                "POST", url, content=encode(body), headers={"Content-Type": "application/json", **headers}
            ) as reply,
        ):
            data = await _bounded(reply.aiter_bytes())
        if reply.is_success:
            return decode(data or b"null")
    if not reply.is_client_error or reply.status_code in (408, 409):
        raise Unsure("service_failed", f"Service {name} answered {reply.status_code}.")
    try:
        said = decode(data)
        code = str(said["code"])
        message = str(said.get("message") or said["detail"])
    except (DecodeError, KeyError, TypeError, RecursionError):
        code = "service_refused"
        message = f"Service {name} answered {reply.status_code}."
    raise ToolError(preview(code, 64), preview(message, 1000), retryable=reply.status_code == 429)


def context_for(ctx: ToolContext) -> Json:
    named = {"idempotencyKey": ctx.idempotency_key, "conversationId": ctx.conversation_id, "runId": ctx.run_id}
    return {"tenant": ctx.tenant, "user": ctx.user_if_any, "locale": ctx.locale, "metadata": ctx.metadata, **named}
