"""Undoing a failed or cancelled run: one effect for each step, newest first."""

import asyncio
import time
from dataclasses import dataclass
from typing import Literal

from perdure.activities.context import StepContext
from perdure.activities.invocation import Invocation
from perdure.activities.review import waiting_for
from perdure.spec.messages import Message
from perdure.spec.steps import UNDO, Step, StepResult, Wait
from perdure.spec.values import Json
from perdure.spec.wording import choose
from perdure.store import effects, runs, subflows
from perdure.store.effects import Effect
from perdure.store.journal import writing
from perdure.store.reviews import Review
from perdure.store.runs import Run
from perdure.store.transaction import Tx
from perdure.tools.attempts import Attempt
from perdure.tools.define import Tool, missing_undo

_UNDONE = {"en": "The turn did not finish, so {tool} was undone.", "zh": "本轮未能完成，{tool} 的操作已撤销。"}


def next_step(tx: Tx, run: Run) -> Step | None:
    """What must happen before the run can close."""
    if any(child.ended_at is None for child in runs.children(tx, run.id)):
        return Step(run.id, "", UNDO, "wait for sub-flows to stop")
    effect = effects.next_to_undo(tx, run)
    return Step(run.id, "", UNDO, f"undo {effect.tool}", effectful=True) if effect else None


@dataclass
class _Undoing(Invocation):
    """An undo runs at most once too, and any failure of it goes to a person."""

    def tool(self) -> Tool:
        found = self.ctx.services.toolbox.tools.get(self.spec.name)
        return found.undo if found and found.undo else missing_undo(self.spec)

    def _is_final(self, attempt: Attempt) -> bool:
        return bool(attempt.result["status"] == "success")


async def undo(ctx: StepContext) -> StepResult:
    db, run, key = ctx.services.db, ctx.run, ctx.step.key
    ctx.commit_to_finish()
    if await db.write(subflows.await_all, run, key):
        return StepResult("a sub-flow is still stopping", wait=Wait(key))
    effect = await db.read(effects.next_to_undo, run) if ctx.step.effectful else None
    if effect is None:
        return StepResult()
    spec = ctx.version.tools[effect.tool]
    reason = "The run is being undone, and it is not known whether this call took effect."
    found = await db.write(effects.outcome, run, key, effect, reason, spec.returns)
    if isinstance(found, Review) and found.status == "open":
        return waiting_for(ctx, found)
    if isinstance(found, Review) or found["status"] != "success":
        await db.write(_mark, run, effect, "skipped")
        return StepResult("it had no effect")
    if effect.result is None:  # A person's word is all there is, and the call itself may still be running.
        await asyncio.sleep(max(0, effect.deadline - time.time()))
    once = spec.model_copy(update={"effect": "once", "undoable": False, "returns": {}})
    undoing = _Undoing(
        ctx, once, spec.timeout, spec.retries, f"{UNDO}:{effect.key}/{effect.run_id}/{effect.generation}"
    )
    given: Json = {"arguments": effect.arguments, "result": found["data"]}
    result = await undoing.run(given)
    if isinstance(result, StepResult):
        return result
    undone = result["status"] == "success"
    await db.write(_mark, run, effect, "done" if undone else "skipped")
    return StepResult("undone" if undone else "left as it is")


def _mark(tx: Tx, run: Run, effect: Effect, state: Literal["done", "skipped"]) -> None:
    with writing(tx, run) as journal:
        current = effects.find(tx, effect.run_id, effect.key, effect.generation)
        if current is None or current.undo != "due":
            return
        effects.change(tx, effect, undo=state)
        if state == "done":
            journal.emit("tool.undone", {"name": effect.tool})
            # The transcript still says that the call succeeded, and a later turn must not believe that.
            journal.say(Message("assistant", "notice", content=choose(_UNDONE, run.locale).format(tool=effect.tool)))
