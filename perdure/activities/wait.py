"""The `wait` node: for a time, or for an event from outside."""

import time

from msgspec import structs

from perdure.activities.context import StepContext
from perdure.spec.errors import Fault
from perdure.spec.flows import OutsideEvent, WaitNode
from perdure.spec.steps import StepResult, Wait, step_key
from perdure.store import arrivals, steps, waits
from perdure.store.steps import Record


async def wait(ctx: StepContext) -> Record | StepResult:
    node, db, key = ctx.node, ctx.services.db, ctx.step.key
    assert isinstance(node, WaitNode)
    step = ctx.step
    if step.round == 0:
        # The waiting step runs again at each wake-up, so a step of its own records when the clock started.
        return Record(StepResult("the wait begins", then=structs.replace(step, round=1)))
    began = await db.read(steps.time_of, ctx.run.id, step_key(step.node, 0, None))
    if not isinstance(node.wait, OutsideEvent):
        until = began + node.wait
        if until <= time.time():
            return await ctx.end({}, "the time has passed")
        await db.write(waits.hold, ctx.run, key, "timer")
        return StepResult("waiting for the time to pass", wait=Wait(key, until))
    name, due = node.wait.event, node.wait.due or node.timeout
    deadline = due and began + due
    if event := await db.write(arrivals.take, ctx.run, key, name, deadline):
        return await ctx.end(event.data, f"{name} arrived")
    if deadline and deadline <= time.time():
        raise Fault("timeout", f"The event {name} did not arrive within {due:g} s.")
    return StepResult(f"waiting for {name}", wait=Wait(key, deadline))
