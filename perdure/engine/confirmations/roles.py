"""A role's part in a confirmation. Neither the question nor the agreed call goes through its model."""

from perdure.engine.confirmations import asking
from perdure.engine.steps.context import StepContext
from perdure.engine.steps.records import Record
from perdure.spec.data import events
from perdure.spec.data.forms import HeldCall
from perdure.spec.data.messages import Message, ToolCall
from perdure.spec.data.steps import Continued, Step
from perdure.spec.nodes import ToolNode
from perdure.spec.values import dumps


async def without_model(ctx: StepContext, role: str) -> Record | None:
    """This round, if it is the one that puts a question or the one that makes an agreed call."""
    step = ctx.step
    answer = ctx.run.answer
    if step.round == 0:
        held = answer.confirmed if answer and answer.node == step.node else None
        return await _make(ctx, held) if held and held.role == role else None
    roles = ctx.version.reached_from(role)
    if not any(ctx.version.tools[tool].confirm for name in roles for tool in ctx.version.offered[name]):
        return None
    transcript = await ctx.services.transcripts.of_run(ctx.run)
    last_round = (m for m in transcript if (m.node, m.round) == (step.node, step.round - 1))
    question = next((message.question for message in last_round if message.question), None)
    return asking.put(ctx, question) if question else None


async def _make(ctx: StepContext, held: HeldCall) -> Record:
    step = ctx.step
    spec = ctx.version.tools[held.tool]
    call = ToolCall(held.id[:9], held.tool, dumps(held.given), show_user=spec.show_user)
    asked = Message("assistant", "tool_calls", held.role, tool_calls=[call], node=step.node, round=held.round)
    ctx.mark_levels(asked)
    # Gemini refuses a call in the current turn that has no signature, so this one keeps that of the model's own.
    history = await ctx.services.transcripts.recent(ctx.run, 100_000)
    for earlier in reversed(history):
        if signed := [made for made in earlier.tool_calls if made.name == held.tool and earlier.sender == held.role]:
            asked.model = earlier.model
            call.extra = signed[0].extra or earlier.tool_calls[0].extra
            break
    calling = Step(step.run, step.node, ToolNode.activity, f"tool {held.tool}", held.round, 0)
    calling.effectful = spec.is_effectful
    calling.worker = spec.worker
    then = Step(step.run, step.node, step.kind, f"model {held.role}", held.round + 1, stream=step.stream)
    called = events.ToolCalled(call.id, call.name, held.given, asked.level, call.show_user)
    return Record(Continued(f"confirmed {held.tool}", calls=[calling], then=then), messages=[asked], events=[called])
