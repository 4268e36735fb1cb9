"""Asking a model: one streamed request, bounded retries, and then the fallback model."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from perdure import plugins
from perdure.limits.breaker import Breaker
from perdure.limits.caps import Caps
from perdure.limits.retries import retrying
from perdure.llm.endpoints import Endpoint, Transient, resolve
from perdure.llm.observing import observed_call
from perdure.llm.prompt import Prompt, build, tokens_in
from perdure.llm.stream import Assembler, Call
from perdure.spec.app import App, Model
from perdure.spec.data.replies import Usage
from perdure.spec.data.results import Trace
from perdure.spec.errors import Fault
from perdure.spec.values import Json, encode
from perdure.tools.middleware import Middleware, ModelCall, ModelReply, through

if TYPE_CHECKING:
    from perdure.llm.servers import Servers

log = logging.getLogger(__name__)

MAX_RETRY_AFTER = 30
MAX_CHUNKS = 500_000
MAX_TOKENS = 100_000_000
_SETTINGS = ("temperature", "max_tokens", "max_completion_tokens")


@dataclass
class Answer:
    model: str
    text: str
    thinking: str
    calls: list[Call]
    extra: Json
    # The output limit ended it.
    cut: bool
    usage: Usage

    def trace(self, prompt: Prompt) -> Trace:
        calls = [[call.name, call.arguments] for call in self.calls]
        return {"model": prompt.cue(), "text": self.text, "calls": calls, "cut": self.cut}


async def _no_files(file_id: str) -> bytes:
    raise Fault("bad_input", "This prompt takes no files.")


@dataclass
class Request:
    prompt: Prompt
    read_file: Callable[[str], Awaitable[bytes]] = _no_files
    # Called with a way to read the text so far, whenever that changes. A retry makes it empty again.
    on_text: Callable[[Callable[[], str]], None] = lambda text: None
    retries: int | None = None
    tenant: str = ""
    # The usage of each attempt that the server may bill is added to this, whether or not it gave an answer.
    spent: list[Usage] = field(default_factory=list)
    # The hooks around each attempt, and what they are told beside the messages.
    middleware: Sequence[Middleware] = ()
    call: ModelCall | None = None

    def guard(self, chain: Sequence[Middleware], tenant: str, user: str | None, metadata: Json) -> None:
        if chain:
            self.middleware = chain
            self.call = ModelCall(tenant=tenant, user=user, role=self.prompt.role, metadata=metadata, messages=[])
        if any(each.holds_replies for each in chain):
            self.on_text = lambda text: None


class Models:
    def __init__(self) -> None:
        self._breakers: dict[Endpoint, Breaker] = {}
        self._caps = Caps()

    async def ask(self, app: App, name: str, request: Request) -> Answer:
        tried = [name]
        while True:
            model = app.model(tried[-1])
            try:
                return await self._guarded(model, request)
            except Fault as fault:
                replaceable = isinstance(fault, Transient) or fault.code == "model_not_configured"
                if not replaceable or model.fallback is None or model.fallback in tried:
                    raise
                tried.append(model.fallback)

    async def _guarded(self, model: Model, request: Request) -> Answer:
        endpoint = resolve(model)
        breaker = self._breakers.get(endpoint) or self._breakers.setdefault(
            endpoint, Breaker(f"model {endpoint.model}")
        )
        async with self._caps.held(endpoint, model.max_concurrent, request.tenant):
            if not breaker.allows():
                raise Transient(f"The server of model {endpoint.model} keeps failing, so it was not asked.")
            try:
                answer = await self._with_retries(model, endpoint, request)
            except Transient:
                breaker.note(failed=True)
                raise
        breaker.note(failed=False)
        return answer

    async def _with_retries(self, model: Model, endpoint: Endpoint, request: Request) -> Answer:
        retries = model.retries if request.retries is None else request.retries

        async def attempt() -> Answer:
            try:
                return await self._with_media(model, endpoint, request)
            except Fault as fault:
                log.warning("%s", fault.message)
                request.on_text(str)
                raise

        def may_pass(error: BaseException) -> bool:
            return isinstance(error, Transient) and (error.retry_after or 0) <= MAX_RETRY_AFTER

        return await retrying(attempt, retries, on_error=may_pass, first_pause=0.5, longest_pause=8)

    async def _with_media(self, model: Model, endpoint: Endpoint, request: Request) -> Answer:
        """Unless the app says what the model accepts, media is offered, and described in words if it is refused."""

        async def built(accepts: Sequence[str]) -> tuple[list[Json], int]:
            return await build(request.prompt, model, endpoint.model, accepts, request.read_file)

        messages, estimate = await built(("image", "audio") if model.accepts is None else model.accepts)
        try:
            return await self._once(model, endpoint, request, messages, estimate)
        except Fault as fault:
            offered = model.accepts is None and any(isinstance(message["content"], list) for message in messages)
            if not offered or fault.code != "model_refused":
                raise
        return await self._once(model, endpoint, request, *await built(()))

    async def _once(
        self, model: Model, endpoint: Endpoint, request: Request, messages: list[Json], estimate: int
    ) -> Answer:
        answer = Answer(
            "middleware", "", "", [], {}, False, {"input_tokens": 0, "output_tokens": 0, "estimated": False}
        )

        async def send(sent: list[Json]) -> ModelReply:
            nonlocal answer
            with observed_call(endpoint, request.prompt.role, sent) as finished:
                answer = await self._streamed(model, endpoint, request, sent, estimate)
                finished(answer.text, answer.calls, answer.cut, answer.usage, model.context_window)
            return ModelReply(answer.text, answer.calls)

        if request.call is None:
            await send(messages)
            return answer
        call = replace(request.call, messages=messages)
        reply = await through(request.middleware, "model", call, lambda changed: send(changed.messages), ModelReply)
        return replace(answer, text=reply.text, calls=reply.calls)

    async def _streamed(
        self, model: Model, endpoint: Endpoint, request: Request, messages: list[Json], estimate: int
    ) -> Answer:
        tools = request.prompt.tools
        body = {"model": endpoint.model, "messages": messages, "stream": True}
        body |= {name: value for name in _SETTINGS if (value := getattr(model, name)) is not None}
        body |= {"tools": tools} if tools else {}
        body |= {"stream_options": {"include_usage": True}} if model.stream_usage else {}
        assembler = Assembler([tool["function"]["name"] for tool in tools])
        body |= model.extra_body
        source = _provided(model, body) if model.provider else self._servers.stream(endpoint, body)
        is_billed = False
        try:
            async with asyncio.timeout(model.timeout), aclosing(source) as chunks:
                count = 0
                async for chunk in chunks:
                    is_billed = True
                    if (count := count + 1) > MAX_CHUNKS:
                        raise Fault("model_refused", f"Model {endpoint.model} would not stop. Set max_tokens.")
                    if assembler.feed(chunk):
                        request.on_text(assembler.text)
        except asyncio.CancelledError:
            is_billed = True
            raise
        except TimeoutError:
            is_billed = True
            cause = f"did not answer in time: it must finish within {model.timeout:g} s"
            raise Transient(f"The server of model {endpoint.model} {cause}.") from None
        except (ValueError, TypeError, AttributeError, RecursionError):
            cause = "sent something that is not a chat completion stream"
            raise Transient(f"The server of model {endpoint.model} {cause}.") from None
        finally:
            if is_billed:
                request.spent.append(_usage(assembler, estimate))
        return _answer(assembler, endpoint.model, _usage(assembler, estimate))

    @cached_property
    def _servers(self) -> "Servers":
        from perdure.llm.servers import Servers  # `openai` is slow to import, and an app may use no model.

        return Servers()

    def prepare(self, app: App) -> None:
        """Spares the first turn the import."""
        for name in ("default", *app.models):
            with suppress(Fault):
                endpoint = resolve(app.model(name))
                if not app.model(name).provider:
                    self._servers.client(endpoint)

    async def close(self) -> None:
        if "_servers" in vars(self):
            await self._servers.close()


async def _provided(model: Model, body: Json) -> AsyncGenerator[Json]:
    provider = plugins.require("providers", str(model.provider))
    try:
        async for chunk in provider(body):
            yield chunk
    except Exception as error:
        log.exception("The provider %s failed", model.provider)
        raise Transient(f"The provider {model.provider} raised {type(error).__name__}.") from None


def _answer(assembler: Assembler, model: str, usage: Usage) -> Answer:
    text = assembler.text(True)
    thinking = assembler.thinking()
    calls = assembler.calls()
    reason = assembler.finish_reason
    if reason in (None, "error"):
        raise Transient(f"The stream from model {model} closed before the answer was complete.")
    if reason == "content_filter":
        raise Fault("model_refused", f"The content filter of model {model} stopped the answer.")
    if not text and not calls:
        if reason == "length":
            raise Fault("model_refused", f"Model {model} reached its output limit before it answered. Raise the limit.")
        raise Transient(f"Model {model} gave an empty answer.")
    return Answer(model, text, thinking, calls, assembler.extras(), reason == "length", usage)


def _usage(assembler: Assembler, estimate: int) -> Usage:
    """A count that is missing, or that no call could reach, is estimated."""
    reported = assembler.usage or {}
    given = _plausible(reported.get("prompt_tokens"))
    made = _plausible(reported.get("completion_tokens"))
    calls = [call.name + call.arguments for call in assembler.calls()]
    output = made or tokens_in(len(encode([assembler.text(True), assembler.thinking(), assembler.extras(), calls])))
    return {"input_tokens": given or estimate, "output_tokens": output, "estimated": not (given and made)}


def _plausible(count: object) -> int | None:
    return int(count) if isinstance(count, int | float) and 0 < count <= MAX_TOKENS else None
