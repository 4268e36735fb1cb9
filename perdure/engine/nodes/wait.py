"""The `wait` node: for a time, or for an event from outside."""

import time

from msgspec import structs

from perdure.engine.runs import external_events, waits
from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.records import Record
from perdure.spec.data.steps import Continued, StepResult, Wait, Waiting, step_key
from perdure.spec.errors import Fault
from perdure.spec.nodes import OutsideEvent, WaitNode
from perdure.store.work import steps


@handles(WaitNode)
async def wait(ctx: StepContext, node: WaitNode) -> Record | StepResult:
    db = ctx.services.db
    key = ctx.step.key
    step = ctx.step
    if step.round == 0:
        # The waiting step runs again at each wake-up, so a step of its own records when the clock started.
        return Record(Continued("the wait begins", then=structs.replace(step, round=1)))
    began = await db.read(steps.time_of, ctx.run.id, step_key(step.node, 0, None))
    if not isinstance(node.wait, OutsideEvent):
        until = began + node.wait
        if until <= time.time():
            return await ctx.end({}, "the time has passed")
        await db.write(waits.hold, ctx.run, key, "timer")
        return Waiting("waiting for the time to pass", wait=Wait(key, until))
    name = node.wait.event
    due = node.wait.due or node.timeout
    deadline = due and began + due
    if event := await db.write(external_events.take, ctx.run, key, name, deadline):
        return await ctx.end(event.data, f"{name} arrived")
    if deadline and deadline <= time.time():
        raise Fault("timeout", f"The event {name} did not arrive within {due:g} s.")
    return Waiting(f"waiting for {name}", wait=Wait(key, deadline))
