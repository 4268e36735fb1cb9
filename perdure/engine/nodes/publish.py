"""The `publish` node, and the same as a tool."""

import re

from perdure.engine.agent import message_rules, messaging
from perdure.engine.agent.teamwork import conformed_input
from perdure.engine.effects import repeats
from perdure.engine.steps.context import RunContext, StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.records import Record
from perdure.spec.abilities import MESSAGE_TYPE, matches
from perdure.spec.data.results import ToolResult, failure, success
from perdure.spec.data.steps import StepResult
from perdure.spec.errors import Invalid
from perdure.spec.nodes import PublishNode
from perdure.spec.templates.language import render_text
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, digest, normalized, preview
from perdure.store.transaction import Tx
from perdure.store.work import agent_messages
from perdure.store.work.agent_messages import AgentMessage
from perdure.store.work.runs import Run


def drafts_for(ctx: RunContext, key: str, sender: str, type: str, data: Json, level: int) -> list[AgentMessage]:
    """A message for each subscriber, or one dead letter."""
    if not re.fullmatch(MESSAGE_TYPE, type) or len(type) > 100:
        raise Invalid([("type", f"{preview(type, 100)!r} is not a message type such as refund.requested")])
    drafts = []
    for position, name in enumerate(ctx.version.subscribers(type) or [None]):
        id = digest(ctx.run.first_ran(key), key, position)
        message = message_rules.draft(ctx.run, id, "publish", sender, name, data, level, type)
        drafts.append(message)
        try:
            if name:
                message.data = conformed_input(ctx, name, data)
            else:
                message.die("no_subscriber", f"Nothing subscribes to {type}.")
        except Invalid as error:
            message.die("invalid", f"It does not fit the input of {name}: {error.message}")
    return drafts


def _content(message: AgentMessage) -> Json:
    return {"type": message.type, "data": message.data}


def _sent_as(tx: Tx, id: str) -> Json | None:
    message = agent_messages.find(tx, id)
    return _content(message) if message else None


async def _publish(ctx: StepContext, drafts: list[AgentMessage]) -> Json:
    run: Run = ctx.run
    limits = ctx.version.app.messages
    for message in drafts:
        await ctx.services.db.read(message_rules.judge, message, limits)
    ctx.also.append(lambda tx: messaging.publish(tx, run, ctx.step.key, drafts, limits))
    taken = [message for message in drafts if message.status == "open"]
    ctx.started += [message.id for message in taken]
    return {"runs": [message.id for message in taken], "dead": [message.detail for message in drafts if message.detail]}


@handles(PublishNode)
async def publish(ctx: StepContext, node: PublishNode) -> Record | StepResult:
    type = render_text(node.publish, await ctx.inputs())
    data = normalized(await ctx.given(node))
    level = max(map(ctx.version.level_of, ctx.version.roles_behind(ctx.run.flow, ctx.step.node)), default=0)
    drafts = drafts_for(ctx, ctx.step.key, ctx.run.flow, type, data, level)
    for message in drafts:
        id = await repeats.id_to_use(ctx, message.id, _content(message), _sent_as)
        if isinstance(id, StepResult):
            return id
        message.id = id
    sent = await _publish(ctx, drafts)
    return await ctx.end(sent, f"{type} went to {len(sent['runs'])}")


async def publish_tool(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    allowed = ctx.version.app.roles[str(role)].publishes
    if not matches(allowed, arguments["type"]):
        return failure("permission_denied", f"You may publish only: {', '.join(allowed)}.", "denied")
    drafts = drafts_for(ctx, ctx.step.key, str(role), arguments["type"], arguments["data"], ctx.version.level_of(role))
    sent = await _publish(ctx, drafts)
    return (
        success({"recipients": len(sent["runs"])}) if sent["runs"] else failure("dead_letter", " ".join(sent["dead"]))
    )
