"""Streaming from OpenAI-compatible servers, and saying what went wrong with one."""

import time
from collections.abc import AsyncGenerator
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from perdure.llm.endpoints import Endpoint, Transient
from perdure.spec.errors import Fault
from perdure.spec.values import Json, encode, preview

_REFUSALS = {401: "model_unauthorized", 403: "model_unauthorized", 404: "model_not_found"}


class Servers:
    def __init__(self) -> None:
        self._clients: dict[Endpoint, openai.AsyncOpenAI] = {}

    async def stream(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json]:
        try:
            # `post` and not `chat.completions.create`, which spends milliseconds walking every message's types.
            stream = await self.client(endpoint).post(
                "/chat/completions",
                content=encode(body),
                cast_to=object,
                options={"timeout": openai.Timeout(None, connect=5)},
                stream=True,
                stream_cls=openai.AsyncStream[Any],
            )
            async with stream:
                async for chunk in stream:
                    yield chunk
        except openai.APIError as error:
            raise _explained(error, endpoint) from None

    def client(self, endpoint: Endpoint) -> openai.AsyncOpenAI:
        if endpoint not in self._clients:
            self._clients[endpoint] = openai.AsyncOpenAI(
                base_url=endpoint.base_url,
                api_key=endpoint.api_key or "none",
                default_headers=dict(endpoint.headers),
                max_retries=0,
                http_client=openai.DefaultAioHttpClient(),
            )
        return self._clients[endpoint]

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()


def _explained(error: openai.APIError, endpoint: Endpoint) -> Fault:
    subject = f"The server of model {endpoint.model}"
    if isinstance(error, openai.APIConnectionError):
        return Transient(f"{subject} cannot be reached, or dropped the connection.")
    said = str(error.body.get("message", error.message) if isinstance(error.body, dict) else error.message)
    said = preview(said.replace(endpoint.api_key, "[key]") if len(endpoint.api_key) > 7 else said, 300)
    if not isinstance(error, openai.APIStatusError):
        return Transient(f"{subject} reported an error: {said}")
    status = error.status_code
    if status in (408, 409, 429) or status >= 500:
        return Transient(f"{subject} answered {status}: {said}", _seconds(error.response.headers.get("retry-after")))
    return Fault(_REFUSALS.get(status, "model_refused"), f"{subject} answered {status}: {said}")


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        if retry_after[0].isdigit():
            return float(retry_after)
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return None
