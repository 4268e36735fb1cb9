"""Asking a model: bounded retries, and then the fallback model."""

import logging
from contextlib import suppress

from perdure.limits.breaker import Breaker
from perdure.limits.caps import Caps
from perdure.limits.retries import retrying
from perdure.llm.endpoints import Endpoint, Transient, resolve
from perdure.llm.exchange import Exchange
from perdure.llm.profiles import Asker, Profile
from perdure.llm.prompt import window_bytes
from perdure.llm.relay.exchange import RelayedExchange
from perdure.llm.requests import Answer, Request
from perdure.llm.servers import Servers
from perdure.spec.app import App, Model
from perdure.spec.errors import Fault

log = logging.getLogger(__name__)

MAX_RETRY_AFTER = 30


class Models:
    # Set only in a replay, where guards that would call a model or a tool give the verdicts that were recorded.
    recorded_trips: set[str] | None = None

    def __init__(self) -> None:
        self._servers = Servers()
        self._profiles: dict[Endpoint, Profile] = {}
        self._breakers: dict[Endpoint, Breaker] = {}
        self._caps = Caps()

    async def ask(self, app: App, name: str, request: Request) -> Answer:
        tried = [name]
        while True:
            model = app.model(tried[-1])
            try:
                return await self._guarded(model, request)
            except Fault as fault:
                replaceable = isinstance(fault, Transient) or fault.code in ("model_not_configured", "prompt_too_long")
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
            parts = (self._servers, self._profile(endpoint), model, endpoint, request)
            try:
                return await (
                    RelayedExchange(*parts, request.relayed) if request.relayed else Exchange(*parts)
                ).answer()
            except Fault as fault:
                log.warning("%s", fault.message)
                request.on_text(str)
                raise

        def may_pass(error: BaseException) -> bool:
            return isinstance(error, Transient) and (error.retry_after or 0) <= MAX_RETRY_AFTER

        return await retrying(attempt, retries, on_error=may_pass, first_pause=0.5, longest_pause=8)

    def _profile(self, endpoint: Endpoint) -> Profile:
        if endpoint not in self._profiles:
            self._profiles[endpoint] = Profile(endpoint)
        return self._profiles[endpoint]

    def room(self, app: App, name: str, tenant: str) -> int:
        """The bytes that a prompt may take, by what the model's server has shown so far."""
        model = app.model(name)
        try:
            return self._profile(resolve(model)).room(model, Asker(tenant, ""))
        except Fault:  # Its fallback may yet answer.
            return window_bytes(model)

    def prepare(self, app: App) -> None:
        """Spares the first turn the import of an SDK."""
        for name in ("default", *app.models):
            with suppress(Fault):
                endpoint = resolve(app.model(name))
                if not app.model(name).provider:
                    self._servers.client(endpoint)

    async def close(self) -> None:
        await self._servers.close()
