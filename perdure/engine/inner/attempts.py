"""What a tool's context does with its inner calls: numbering them, and stopping the tool when it must not go on."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

from perdure.engine.inner.model_calls import ModelCalls
from perdure.engine.inner.recordings import MODEL, Recordings
from perdure.engine.inner.tool_calls import ToolCalls
from perdure.engine.steps.context import StepContext
from perdure.llm.relay.reading import read_request
from perdure.llm.relay.replies import error_reply, reply_with
from perdure.spec.data.results import ToolResult
from perdure.spec.data.steps import STOPPED, StepResult
from perdure.spec.errors import Fault
from perdure.spec.tools import Effect, ToolSpec
from perdure.spec.values import Json, digest, with_floats
from perdure.store.transaction import Tx
from perdure.store.work import runs, steps
from perdure.tools.attempts import Attempt
from perdure.tools.context import CallFailed, Denied, ToolError, as_json
from perdure.tools.define import Tool
from perdure.tools.openai_clients import HttpReply

MAX_CALLS = 1000
MAX_DEPTH = 5


class InnerCalls:
    """Those of one tool call, over all the attempts that this worker makes at it."""

    def __init__(self, ctx: StepContext, key: str, tool: str, effect: Effect, role: str | None) -> None:
        """An `undo` or a `reconcile` counts as `once`."""
        self.ctx = ctx
        self.key = key
        self.tool = tool
        self.effect = effect
        self.recordings = Recordings(ctx, key)
        self.models = ModelCalls(ctx, self.recordings, tool, role)
        self.tools = ToolCalls(ctx, self.recordings, tool, role)
        # Set if the step is to wait or to stop, whatever the tool then makes of it.
        self.interruption: StepResult | None = None

    async def around(self, attempts: Callable[[], Awaitable[Attempt]]) -> Attempt:
        if self.ctx.run.progress.retries:
            await self.ctx.services.db.write(self.recordings.set_aside_last_answer)
        last = None
        try:
            last = await attempts()
        finally:
            # A `once` tool goes on past its time-out, and so do its calls.
            if not (last and last.running and self.effect == "once"):
                await self.recordings.close()
        if self.effect == "idempotent" and not last.succeeded:
            await self._note_what_stands(last.result)
        return last

    async def _note_what_stands(self, result: ToolResult) -> None:
        """A model that is told only of the failure would call the tool again, and so pay again."""
        standing = await self.ctx.services.db.read(self.tools.standing, f"{self.key}{steps.INNER}")
        if standing:
            names = ", ".join(dict.fromkeys(effect.tool for effect in standing))
            result["note"] = f"Before it failed, it called {names}. That is not undone, so do not call it again."


class InnerAttempt:
    """One run of the tool's function. Its methods may be awaited on any loop."""

    def __init__(self, calls: InnerCalls) -> None:
        self._calls = calls
        self._loop = asyncio.get_running_loop()
        # The nth of several identical calls gets the nth record.
        self._asked_for: set[str] = set()
        self._count = 0
        self.task: asyncio.Task[Any]

    async def ask_model(self, model: str, path: str, body: bytes) -> HttpReply:
        """On the worker's loop."""
        calls = self._calls
        key = None
        try:
            asked = read_request(path, body)
            key = self._next_key(MODEL, digest(calls.tool, model, asked.fingerprint))
            await self._check_may_go_on()
            completion = await calls.recordings.join(key, lambda: calls.models.answer(key, model, asked))
        except Fault as fault:
            # The call that is made in its place takes its number.
            self._asked_for -= {key}
            return error_reply(fault)
        return reply_with(completion, asked)

    async def call_tool(self, tool: Tool, arguments: Json) -> Any:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._call(tool, arguments), self._loop))

    async def _call(self, tool: Tool, arguments: Json) -> Any:
        calls = self._calls
        try:
            spec = self._allowed(tool)
            given = as_json(arguments)
            key = self._next_key(spec.name, digest(sorted(given.items())))
            await self._check_may_go_on()
            called = await calls.recordings.join(key, lambda: calls.tools.call(key, spec, given, self._asked_for))
        except Fault as fault:
            raise CallFailed(fault.code, fault.message) from None
        if isinstance(called, StepResult):
            raise self._interrupt(called)
        result = called["result"]
        if result["status"] == "success":
            return with_floats(result["data"])
        kind = CallFailed if not called["refused"] else Denied if result["status"] == "denied" else ToolError
        raise kind(result["error"]["code"], result["error"]["message"])

    def _allowed(self, tool: Tool) -> ToolSpec:
        calls = self._calls
        spec = calls.ctx.version.tools.get(tool.spec.name)
        if spec is None:
            cause = f"This run's version of the app has no tool {tool.spec.name}. Import it in tools.py."
            raise Fault("unknown_tool", cause)
        if spec.confirm:
            raise Fault("confirmation_impossible", f"Tool {spec.name} asks the customer, which only a turn can do.")
        if calls.effect == "once" or (calls.effect == "read" and spec.effect != "read"):
            cause = f"Tool {calls.tool} cannot call {spec.name}. Only a tool that is safe to run again can call others:"
            raise Fault("bad_tool", f"{cause} one with effect='idempotent', or 'read' if they all only read.")
        if calls.key.count(steps.INNER) >= MAX_DEPTH:
            raise Fault("call_limit", f"Tools may call one another at most {MAX_DEPTH} deep.")
        return spec

    def _next_key(self, callee: str, fingerprint: str) -> str:
        self._count += 1
        if self._count > MAX_CALLS:
            raise Fault("call_limit", f"A tool may make at most {MAX_CALLS:,} calls to models and other tools.")
        keys = (self._calls.recordings.key_of(callee, fingerprint, occurrence) for occurrence in itertools.count())
        key = next(key for key in keys if key not in self._asked_for)
        self._asked_for.add(key)
        return key

    async def _check_may_go_on(self) -> None:
        calls = self._calls
        # A `once` tool is seen to its end, since stopping it would leave its outcome unknown.
        is_halted = calls.effect != "once" and not self._is_over and await calls.ctx.services.db.read(self._is_halted)
        # A plain function's thread cannot be stopped when its attempt is over, but it can be refused.
        if self._is_over:
            cause = f"The attempt at tool {calls.tool} that this context belongs to is over."
            raise Fault("cancelled", f"{cause} Keep no context or client from one call of a tool to the next.")
        if is_halted:
            raise self._interrupt(STOPPED)

    @property
    def _is_over(self) -> bool:
        return self.task.done() or self.task.cancelling() > 0 or self._calls.interruption is not None

    def _is_halted(self, tx: Tx) -> bool:
        ctx = self._calls.ctx
        if ctx.claim.is_held and not ctx.claim.is_still_mine(tx):
            raise Fault("cancelled", "Another worker has taken this step over.")
        return runs.get(tx, ctx.run.id).halted

    def _interrupt(self, result: StepResult) -> asyncio.CancelledError:
        """No framework takes a cancellation for a tool's error, and tells its model."""
        self._calls.interruption = self._calls.interruption or result
        self.task.cancel()
        return asyncio.CancelledError()
