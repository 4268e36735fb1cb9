"""One import of an app's tools: their hooks, their concurrency caps, and single attempts to run them."""

import asyncio
import contextvars
import inspect
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from perdure.limits.breaker import Breaker
from perdure.limits.caps import Caps
from perdure.spec import schemas
from perdure.spec.errors import Fault
from perdure.spec.nodes import SchemaRef
from perdure.spec.schemas import json_schema
from perdure.spec.values import Json, normalized
from perdure.spec.version import Version
from perdure.tools.context import ToolContext
from perdure.tools.define import Tool
from perdure.tools.hooks import AppContext, Hook
from perdure.tools.loop import ToolLoop
from perdure.tools.middleware import Middleware

DEFAULT_CONCURRENCY = 200


class Slot:
    """The right to run a tool. It is given back when its holder has left and every attempt has really ended."""

    def __init__(self, tool: Tool, loop: ToolLoop | None, release: Callable[[], None]) -> None:
        """With no loop, the tool's code is Perdure's own, and runs on the worker's."""
        self._tool = tool
        self._loop = loop
        self._release = release
        self._users = 1

    def start(self, values: Json, ctx: ToolContext, timeout: float) -> "asyncio.Task[Any]":
        self._users += 1
        task = asyncio.create_task(self._attempt(values, ctx, timeout))
        task.add_done_callback(self.leave)
        return task

    async def _attempt(self, values: Json, ctx: ToolContext, timeout: float) -> Any:
        tool = self._tool
        if inspect.iscoroutinefunction(tool.function):
            return await self._awaited(lambda: tool.invoke(values, ctx), timeout)
        self._users += 1
        thread = _on_thread(lambda: tool.invoke(values, ctx))
        # A thread cannot be cancelled, so it holds the slot for as long as it runs.
        thread.add_done_callback(self.leave)
        result = await asyncio.shield(thread)
        return await self._awaited(lambda: result, timeout) if inspect.isawaitable(result) else result

    async def _awaited(self, work: Callable[[], Awaitable[Any]], timeout: float) -> Any:
        return await (self._loop.run(work, timeout) if self._loop else work())

    def leave(self, ended: "asyncio.Future[Any] | None" = None) -> None:
        if ended and not ended.cancelled():
            ended.exception()  # Marks it as seen: an abandoned attempt's error is of no more use.
        self._users -= 1
        if not self._users:
            self._release()


def _on_thread(function: Callable[[], Any]) -> "asyncio.Future[Any]":
    """A daemon thread, unlike a pool's, cannot keep the process alive when a tool hangs."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)
        except asyncio.CancelledError:
            future.set_exception(RuntimeError("the tool was cancelled"))
        except SystemExit:
            future.set_exception(RuntimeError("the tool called sys.exit"))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(future)


@dataclass(eq=False)
class Toolbox:
    tools: dict[str, Tool] = field(default_factory=dict)
    hooks: list[Hook] = field(default_factory=list)
    models: dict[str, TypeAdapter[Any]] = field(default_factory=dict)
    middleware: dict[str, Middleware] = field(default_factory=dict)
    # Names the services that it was made for; and for each of their tools, its server, tool or agent in app.yaml.
    remotes: str = ""
    served: dict[str, str] = field(default_factory=dict)
    # They close the links to those services.
    closers: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    loop: ToolLoop = field(default_factory=ToolLoop)
    _schemas: dict[str, Json] = field(default_factory=dict)
    _busy: int = 0
    _caps: Caps = field(default_factory=Caps)
    _breakers: dict[str, Breaker] = field(default_factory=dict)

    def __post_init__(self) -> None:
        weakref.finalize(self, self.loop.close).atexit = False

    def schema_of(self, model: str) -> Json | None:
        if model in self.models and model not in self._schemas:
            self._schemas[model] = json_schema(self.models[model])
        return self._schemas.get(model)

    def unfit_tools(self, version: Version) -> dict[str, Literal["gone", "changed"]]:
        """The version's tools that this worker's code cannot serve: "gone" or "changed", by name."""
        tools = self.tools
        own = {name: spec for name, spec in version.tools.items() if not spec.builtin}
        unfit = [name for name, spec in own.items() if not (name in tools and tools[name].spec.serves_for(spec))]
        return {name: "changed" if name in tools else "gone" for name in unfit}

    def middleware_of(self, version: Version, role: str | None) -> list[Middleware]:
        names = version.app.roles[role].middleware if role else []
        for name in (name for name in names if name not in self.middleware):
            raise Fault(
                "middleware_failed", f"This run began with the middleware {name!r}, which the app no longer has."
            )
        return [self.middleware[name] for name in names]

    def every_middleware(self, version: Version) -> list[Middleware]:
        """For Perdure's own model calls, which read what any role may have been told."""
        return list(dict.fromkeys(each for role in version.app.roles for each in self.middleware_of(version, role)))

    def tool(self, name: str) -> Tool:
        if name not in self.tools:
            raise Fault("tool_unavailable", f"This run began with a tool {name!r}, which the app no longer has.")
        return self.tools[name]

    def conform(self, version: Version, ref: SchemaRef, value: object, code: str = "invalid_input") -> Any:
        """The value, validated. A Pydantic model adds its defaults and validators while it is the one pinned."""
        if isinstance(ref, str) and self.schema_of(ref) == version.schemas[ref]:
            return normalized(schemas.parse(self.models[ref], value, code))
        schemas.validate(version.schema_of(ref), value, code)
        return value

    def conform_record(self, version: Version, ref: SchemaRef, value: object) -> Any:
        """A record outlives its run, so it must also pass today's validators."""
        if isinstance(ref, str) and ref in self.models:
            return normalized(schemas.parse(self.models[ref], value))
        return self.conform(version, ref, value)

    def breaker(self, name: str) -> Breaker:
        return self._breakers.get(name) or self._breakers.setdefault(name, Breaker(f"tool {name}"))

    async def until_idle(self, patience: float) -> None:
        for _ in range(int(patience * 20)):
            await asyncio.sleep(0.05)
            if not self._busy:
                return

    async def run_hooks(self, moment: str, app: AppContext) -> None:
        hooks = [hook.function for hook in self.hooks if hook.moment == moment]

        async def run_each() -> None:
            for function in hooks if moment == "startup" else reversed(hooks):
                result = function(app) if inspect.signature(function).parameters else function()
                if inspect.isawaitable(result):
                    self.loop.holds_connections = True
                    await result

        if hooks:
            await self.loop.submit(run_each)

    @asynccontextmanager
    async def slot(self, tool: Tool, tenant: str) -> AsyncIterator[Slot]:
        cap = self._caps.get(tool.spec.name, tool.spec.max_concurrent or DEFAULT_CONCURRENCY)
        await cap.acquire(tenant)
        self._busy += 1

        def release() -> None:
            self._busy -= 1
            cap.release()

        slot = Slot(tool, None if tool.spec.name in self.served else self.loop, release)
        try:
            yield slot
        finally:
            slot.leave()
