"""Calling a tool in the way that its effect allows."""

import asyncio
import itertools
import logging
import time
from dataclasses import dataclass, field

from perdure.activities.context import StepContext
from perdure.activities.memory import StepMemory
from perdure.activities.perform import STOPPED
from perdure.activities.review import waiting_for
from perdure.activities.workspace import ToolWorkspace
from perdure.spec.errors import Fault, NotFound
from perdure.spec.steps import StepResult
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, digest, with_floats
from perdure.store import effects
from perdure.store.database import StoreDown
from perdure.store.effects import Effect
from perdure.store.reviews import OPERATORS, Review
from perdure.telemetry import tracing
from perdure.telemetry.metrics import TOOL_CALLS
from perdure.tools import attempts
from perdure.tools.attempts import Attempt, Limits
from perdure.tools.context import ToolContext, ToolError, UserFile, UserFiles
from perdure.tools.define import Tool
from perdure.tools.toolbox import Slot

log = logging.getLogger(__name__)

# How long a `once` tool may go on past its time-out. If it answers by then, that settles the review.
LATE_SECONDS = 600
CRASHED = "The worker stopped while the tool was running."
RESTORED = "The store was restored from a backup, and this call may have been made after the backup was taken."

_late: set["asyncio.Task[None]"] = set()


def parsed(tool: Tool, arguments: Json) -> tuple[Json, Json]:
    try:
        return tool.parse(arguments)
    except Fault:
        raise
    except Exception as error:
        log.exception("A validator of tool %s raised an exception", tool.spec.name)
        raise Fault("invalid_arguments", f"Checking the arguments raised {type(error).__name__}.") from None


@dataclass
class Invocation:
    ctx: StepContext
    # As it was when the run began.
    spec: ToolSpec
    timeout: float
    retries: int
    # The call's key in the ledger.
    key: str
    role: str | None = None
    # Set while an attempt that outlasted its time is still going in this process.
    _overdue: bool = field(default=False, init=False)

    def tool(self) -> Tool:
        return self.ctx.services.tool(self.spec.name)

    async def is_on_the_ledger(self) -> bool:
        """Whether the call has begun, so that the ledger decides, whatever has become of the tool's code since."""
        effect = await self._find(await self._first_live()) if self.ctx.step.effectful else None
        return effect is not None and self.spec.effect == "once"

    async def _find(self, generation: int) -> Effect | None:
        return await self.ctx.services.db.read(effects.find, self.ctx.run.id, self.key, generation)

    async def _first_live(self) -> int:
        generation = 0
        while (effect := await self._find(generation)) and effect.spent:
            generation += 1
        return generation

    def _effect(self, arguments: Json, generation: int) -> Effect:
        spec, now = self.spec, time.time()
        queue = spec.approval.queue if spec.approval else OPERATORS
        place = (self.ctx.run.id, self.key, generation)
        return Effect(*place, spec.name, arguments, queue, now + self.timeout, now, "due" if spec.undoable else None)

    async def run(self, arguments: Json) -> Json | StepResult:
        # If the code's promise has weakened since the run began, the weaker one holds.
        if self.spec.effect == "once" or self.tool().spec.effect == "once":
            return await self._at_most_once(arguments)
        return await self._repeatable(arguments)

    async def _repeatable(self, arguments: Json) -> Json | StepResult:
        ctx, tool = self.ctx, self.tool()
        values = parsed(tool, arguments)[1]
        effect = self._effect(arguments, await self._first_live() if self.spec.undoable else 0)
        async with ctx.services.toolbox.slot(tool, ctx.run.tenant) as slot:
            if self.spec.effect == "idempotent":
                ctx.commit_to_finish()
            # Only what may have to be undone needs a place on the ledger.
            if (
                self.spec.undoable
                and not await ctx.services.db.write(effects.claim, ctx.run, effect)
                and ctx.run.halted
            ):
                return STOPPED
            attempt = await self._attempt(tool, slot, values, effect, repeatable=True)
        if self.spec.undoable and attempt.certain:
            await self._settle(effect, attempt.result)
        elif self.spec.effect != "read":
            status = attempt.result["status"] if attempt.certain else "unknown"
            await ctx.services.db.write(effects.note, ctx.run, effect, "ended", status)
        return attempt.result

    async def _attempt(self, tool: Tool, slot: Slot, values: Json, effect: Effect, repeatable: bool) -> Attempt:
        limits = Limits(self.timeout, self.retries, repeatable)
        name = tool.spec.name
        with tracing.operation("execute_tool", name, {"tool.name": name, "tool.type": "function"}) as span:
            attempt = await attempts.run(tool, slot, values, self._context(effect.generation), limits)
            if error := attempt.result.get("error"):
                tracing.fail(span, error["code"])
            tracing.add_content(
                span, lambda: {"tool.call.arguments": effect.arguments, "tool.call.result": attempt.result}
            )
        TOOL_CALLS.labels(name, attempt.result["status"] if attempt.certain else "failed").inc()
        # Only time-outs count: an exception may be one caller's doing, and must not shut the others out.
        self.ctx.services.toolbox.breaker(name).note(attempt.running is not None)
        return attempt

    async def _at_most_once(self, arguments: Json) -> Json | StepResult:
        ctx, db = self.ctx, self.ctx.services.db
        for generation in itertools.count(await self._first_live()):
            effect, reason = await self._find(generation), CRASHED
            if effect is None:
                effect, reason = await self._first_attempt(self._effect(arguments, generation))
            if effect is None:
                return STOPPED
            if effect.result is None and not effect.spent:
                await self._reconcile(effect)
            if effect.spent:
                continue
            if effect.result:
                return effect.result
            found = await db.write(effects.outcome, ctx.run, ctx.step.key, effect, reason, self.spec.returns)
            if not isinstance(found, Review):
                return found
            if found.status == "open":
                return waiting_for(ctx, found)
            if late := await self._after_deadline(effect):
                return late
        raise AssertionError

    async def _after_deadline(self, effect: Effect) -> Json | None:
        """An attempt may still be running somewhere until then. Returns its result, if it gave one."""
        await asyncio.sleep(max(0, effect.deadline - time.time()))
        return (await self._find(effect.generation) or effect).result

    async def _first_attempt(self, effect: Effect) -> tuple[Effect | None, str]:
        """The effect as it stands afterwards, and why its outcome is unknown, if it is."""
        ctx, tool = self.ctx, self.tool()
        values = parsed(tool, effect.arguments)[1]
        async with ctx.services.toolbox.slot(tool, ctx.run.tenant) as slot:
            ctx.commit_to_finish()
            doubtful = ctx.run.restored and effect.generation == 0
            effect.deadline = time.time() + (0 if doubtful else self.timeout)
            if not await ctx.services.db.write(effects.claim, ctx.run, effect):
                return await self._find(effect.generation), CRASHED
            if doubtful:
                return effect, RESTORED
            attempt = await self._attempt(tool, slot, values, effect, repeatable=False)
        if self._is_final(attempt):
            await self._settle(effect, attempt.result)
            return effect, ""
        if attempt.running:
            self._overdue = True
            _late.add(watcher := asyncio.create_task(self._await_late(tool, effect, attempt.running)))
            watcher.add_done_callback(_late.discard)
        return effect, attempt.result["error"]["message"]

    def _is_final(self, attempt: Attempt) -> bool:
        return attempt.certain

    async def _reconcile(self, effect: Effect) -> None:
        """Asks the other system what became of the call, before any person is asked."""
        ctx, db = self.ctx, self.ctx.services.db
        tool = ctx.services.toolbox.tools.get(self.spec.name)
        asker = tool.reconcile if tool and not effect.is_undo else None
        if asker is None or await db.read(effects.is_questioned, ctx.run, effect):
            return

        async def ask() -> Attempt:
            async with ctx.services.toolbox.slot(asker, ctx.run.tenant) as slot:
                return await self._attempt(asker, slot, parsed(asker, effect.arguments)[1], effect, repeatable=True)

        answer = await ask()
        if answer.certain and answer.result["status"] != "success":
            # "It did not happen" can be believed only once the call can no longer be under way.
            if self._overdue:
                return
            if late := await self._after_deadline(effect):
                effect.result = late
                return
            answer = await ask()
        if answer.certain and answer.retryable and effect.generation < self.retries:
            effect.spent = True
            await db.write(effects.change, effect, spent=True)
        elif answer.certain and answer.result != {"status": "success", "data": None}:
            await self._settle(effect, answer.result)

    async def _settle(self, effect: Effect, result: Json) -> None:
        """Outlasts an outage of the store, since this process alone knows what the tool answered."""
        effect.result = result
        while True:
            try:
                return await self.ctx.services.db.write(effects.settle, self.ctx.run, effect, result)
            except StoreDown:
                await asyncio.sleep(1)

    async def _await_late(self, tool: Tool, effect: Effect, running: "asyncio.Task[object]") -> None:
        if not (await asyncio.wait([running], timeout=LATE_SECONDS))[0]:
            running.cancel()
        elif self._is_final(attempt := attempts.read_ending(tool, running)):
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
            idempotency_key=digest(run.tenant, run.id, self.key, generation),
            files=UserFiles(fetch),
            memory=StepMemory(self.ctx, self.role, self.spec.name),
            workspace=ToolWorkspace(self.ctx),
            entities=self.ctx.entities,
            locale=run.locale,
            attributes=with_floats(run.attributes),
            metadata=with_floats(run.metadata),
            conversation_id=run.origin,
            run_id=run.root_id,
            _user=run.owner,
        )
