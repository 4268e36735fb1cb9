"""Undoing a failed or cancelled run: one effect for each step, newest first."""

import logging
from dataclasses import dataclass

from perdure.engine.effects import ledger
from perdure.engine.effects.invocation import Invocation, outlast
from perdure.engine.journal import writing
from perdure.engine.reviews.asking import waiting_for
from perdure.engine.runs import child_runs
from perdure.engine.steps.context import StepContext
from perdure.spec.data import events
from perdure.spec.data.messages import Message
from perdure.spec.data.results import failure
from perdure.spec.data.steps import UNDO, Continued, StepResult, Wait, Waiting
from perdure.spec.values import Json
from perdure.spec.wording import choose
from perdure.store.database import StoreDown
from perdure.store.transaction import Tx
from perdure.store.work import effects
from perdure.store.work.effects import Effect
from perdure.store.work.reviews import Review
from perdure.store.work.runs import Run
from perdure.tools.attempts import Attempt
from perdure.tools.define import Tool, missing_undo

log = logging.getLogger(__name__)
_UNDONE = {"en": "The turn did not finish, so {tool} was undone.", "zh": "本轮未能完成，{tool} 的操作已撤销。"}


@dataclass
class _Undoing(Invocation):
    """An undo runs at most once too, and any failure of it goes to a person."""

    def tool(self) -> Tool:
        found = self.ctx.services.toolbox.tools.get(self.spec.name)
        return found.undo if found and found.undo else missing_undo(self.spec)

    def _is_final(self, attempt: Attempt) -> bool:
        return attempt.succeeded


async def undo(ctx: StepContext) -> StepResult:
    db = ctx.services.db
    run = ctx.run
    key = ctx.step.key
    ctx.commit_to_finish()
    if await db.write(child_runs.await_all, run, key):
        return Waiting("a sub-flow is still stopping", wait=Wait(key))
    effect = await db.read(ledger.next_to_undo, run) if ctx.step.effectful else None
    if effect is None:
        return Continued()
    spec = ctx.version.tools[effect.tool]
    reason = "The run is being undone, and it is not known whether this call took effect."
    found = await db.write(ledger.outcome, run, key, effect, reason, spec.returns)
    if isinstance(found, Review):
        return waiting_for(ctx, found)
    if found.state != "succeeded" or found.result is None or found.result["status"] != "success":
        return Continued("it had no effect")
    await outlast(found)  # If a person's word is all there is, the call itself may still be running.

    once = spec.model_copy(update={"effect": "once", "undoable": False, "returns": {}})
    undoing = _Undoing(
        ctx, once, spec.timeout, spec.retries, f"{UNDO}:{effect.key}/{effect.run_id}/{effect.generation}"
    )
    given: Json = {"arguments": effect.arguments, "result": found.result["data"]}
    try:
        result = await undoing.run(given)
    except StoreDown:
        raise
    except Exception:
        log.exception("The undo of %s could not be run", effect.tool)
        result = failure("internal_error", "The undo could not be run.")
    if isinstance(result, StepResult):
        return result
    undone = result["status"] == "success"
    await db.write(_mark, run, effect, undone)
    return Continued("undone" if undone else "left as it is")


def _mark(tx: Tx, run: Run, effect: Effect, undone: bool) -> None:
    with writing(tx, run) as journal:
        if effects.reloaded(tx, effect).state != "succeeded":
            return
        ledger.advance(tx, effect, "undo" if undone else "keep")
        if undone:
            journal.emit(events.ToolUndone(effect.tool))
            # The transcript still says that the call succeeded, and a later turn must not believe that.
            journal.say(
                Message("assistant", "notice", content=choose(_UNDONE, run.requester.locale).format(tool=effect.tool))
            )
