"""Calling a tool in the way that its effect allows."""

import asyncio
import itertools
import logging
import time
from dataclasses import dataclass

from perdure.activities.context import StepContext
from perdure.activities.perform import STOPPED
from perdure.activities.review import waiting_for
from perdure.spec.errors import Fault, NotFound
from perdure.spec.messages import failure, success
from perdure.spec.steps import StepResult
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, digest, with_floats
from perdure.store import effects
from perdure.store.database import StoreDown
from perdure.store.effects import Effect
from perdure.store.reviews import Review
from perdure.tools import attempts
from perdure.tools.context import ToolContext, ToolError, UserFile, UserFiles
from perdure.tools.define import Tool

log = logging.getLogger(__name__)

DEFAULT_QUEUE = "operators"
# How long a `once` tool may go on past its time-out. If it answers by then, that settles the review.
LATE_SECONDS = 600

_late: set["asyncio.Task[None]"] = set()


@dataclass
class Invocation:
    ctx: StepContext
    spec: ToolSpec
    timeout: float
    retries: int

    async def was_begun(self) -> bool:
        return self.ctx.step.effectful and await self._find(0) is not None

    async def _find(self, generation: int) -> Effect | None:
        return await self.ctx.services.db.read(effects.find, self.ctx.run, self.ctx.step.key, generation)

    def checked(self, arguments: Json) -> Json:
        return self._parsed(self.ctx.services.tool(self.spec.name)[0], arguments)[0]

    def _parsed(self, tool: Tool, arguments: Json) -> tuple[Json, Json]:
        try:
            return tool.parse(arguments)
        except Fault:
            raise
        except Exception as error:
            log.exception("A validator of tool %s raised an exception", tool.spec.name)
            raise Fault("invalid_arguments", f"Checking the arguments raised {type(error).__name__}.") from None

    async def run(self, arguments: Json) -> Json | StepResult:
        # If the code's promise has weakened since the run began, the weaker one holds.
        if self.spec.effect == "once" or self.ctx.services.tool(self.spec.name)[0].spec.effect == "once":
            return await self._at_most_once(arguments)
        tool, toolbox = self.ctx.services.tool(self.spec.name)
        values = self._parsed(tool, arguments)[1]
        async with toolbox.slot(tool) as slot:
            if self.spec.effect == "idempotent":
                self.ctx.commit_to_finish()
            limits = attempts.Limits(self.timeout, self.retries, repeatable=True)
            return (await attempts.run(tool, slot, values, self._context(0), limits)).result

    async def _at_most_once(self, arguments: Json) -> Json | StepResult:
        ctx = self.ctx
        for generation in itertools.count():
            effect, reason = await self._find(generation), "The worker stopped while the tool was running."
            if effect is None:
                effect, reason = await self._first_attempt(arguments, generation, reason)
            if effect is None:
                return STOPPED
            if effect.result:
                return effect.result
            found = await ctx.services.db.write(effects.outcome, ctx.run, effect, reason, self.spec.returns)
            if not isinstance(found, Review):
                return found
            if found.status == "open":
                return waiting_for(found)
            if found.status == "done":
                return success(found.verdict["result"])
            if found.status == "failed":
                comment = found.verdict["comment"] or "A person checked, and found that the call had no effect."
                return failure("tool_failed", comment)
            # The earlier attempt may still be running somewhere, and may yet answer.
            if (remaining := effect.deadline - time.time()) > 0:
                await asyncio.sleep(remaining)
                if (late := await self._find(generation)) and late.result:
                    return late.result
        raise AssertionError

    async def _first_attempt(self, arguments: Json, generation: int, reason: str) -> tuple[Effect | None, str]:
        """The effect as it stands afterwards, and why its outcome is unknown, if it is."""
        ctx, db, spec = self.ctx, self.ctx.services.db, self.spec
        tool, toolbox = ctx.services.tool(spec.name)
        values = self._parsed(tool, arguments)[1]
        queue = spec.approval.queue if spec.approval else DEFAULT_QUEUE
        async with toolbox.slot(tool) as slot:
            ctx.commit_to_finish()
            effect = Effect(ctx.step.key, generation, spec.name, arguments, queue, time.time() + self.timeout)
            if not await db.write(effects.claim, ctx.run, effect):
                return await self._find(generation), reason
            limits = attempts.Limits(self.timeout, self.retries, repeatable=False)
            attempt = await attempts.run(tool, slot, values, self._context(generation), limits)
        if attempt.certain:
            await self._settle(effect, attempt.result)
            effect.result = attempt.result
            return effect, ""
        if attempt.running:
            _late.add(watcher := asyncio.create_task(self._await_late(tool, effect, attempt.running)))
            watcher.add_done_callback(_late.discard)
        return effect, attempt.result["error"]["message"]

    async def _settle(self, effect: Effect, result: Json) -> None:
        """Outlasts an outage of the store, since this process alone knows what the tool answered."""
        while True:
            try:
                return await self.ctx.services.db.write(effects.settle, self.ctx.run, effect, result)
            except StoreDown:
                await asyncio.sleep(1)

    async def _await_late(self, tool: Tool, effect: Effect, running: "asyncio.Task[object]") -> None:
        if not (await asyncio.wait([running], timeout=LATE_SECONDS))[0]:
            running.cancel()
        elif (attempt := attempts.read_ending(tool, running)).certain:
            await self._settle(effect, attempt.result)

    def _context(self, generation: int) -> ToolContext:
        run, files = self.ctx.run, self.ctx.services.files

        async def fetch(file_id: str) -> UserFile:
            try:
                file = await files.usable_by(run.tenant, run.owner, file_id)
            except NotFound as missing:
                raise ToolError("file_not_found", missing.message) from None
            return UserFile(file.id, file.name, file.media_type, await files.read(file))

        return ToolContext(
            tenant=run.tenant,
            idempotency_key=digest(run.tenant, run.id, self.ctx.step.key, generation),
            files=UserFiles(fetch),
            locale=run.locale,
            attributes=with_floats(run.attributes),
            metadata=with_floats(run.metadata),
            conversation_id=run.conversation,
            run_id=run.id,
            _user=run.owner,
        )
