"""Roles working together: delegates and handoffs."""

from collections.abc import Sequence
from typing import Any

from perdure.engine.agent import message_rules, messaging
from perdure.engine.runs import child_runs, notes, notices
from perdure.engine.steps.context import RunContext, StepContext
from perdure.spec.data.messages import Message
from perdure.spec.data.replies.teams import AgentMessageKind
from perdure.spec.data.results import ToolResult, failure, success
from perdure.spec.data.steps import StepResult, Wait, Waiting
from perdure.spec.errors import Fault
from perdure.spec.nodes import RoleNode
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, decode, digest
from perdure.store.work import agent_messages
from perdure.store.work.agent_messages import AgentMessage


def conformed_input(ctx: RunContext, flow: str, data: Any) -> Any:
    schema = ctx.version.flows[flow].input
    return ctx.services.toolbox.conform(ctx.version, schema, data) if schema else data


async def call_role(
    ctx: StepContext, kind: AgentMessageKind, sender: str, role: str, data: Any, position: int, level: int
) -> Any:
    """The role's output, or a wait. It runs as a workflow of its own, at no more than `level`."""
    run = ctx.run
    key = ctx.step.key
    version = ctx.version
    shown_from = max(version.level_of(name) for name in (sender, role) if name in version.app.roles)
    message = message_rules.draft(
        run, child_runs.child_id(run, key, position), kind, sender, role, conformed_input(ctx, role, data), shown_from
    )
    found = await ctx.services.db.write(messaging.call, run, key, position, message, version.app.messages, level)
    if isinstance(found, AgentMessage):
        raise Fault(str(found.reason), f"The message to {role} is a dead letter. {found.detail}")
    if found is None:
        return Waiting(f"waiting for {role}", wait=Wait(key))
    if found.progress.status != "completed":
        error = found.result.error or {"code": "cancelled", "message": "It was cancelled."}
        cause = f"{role} did not finish: {error['message']}"
        if standing := notices.what_stands(found):
            cause += f" {standing} Do not ask for that again."
        raise Fault(error["code"], cause, run_id=found.id)
    return found.result.output


def plain_output(ctx: RunContext, role: str, output: Any) -> Any:
    return output if ctx.version.app.roles[role].output else output["content"]


async def delegate(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult | StepResult:
    answer = await call_role(ctx, "delegate", str(role), spec.target, arguments, 0, ctx.level_as(role))
    return answer if isinstance(answer, StepResult) else success(plain_output(ctx, spec.target, answer))


def handovers(ctx: StepContext, transcript: Sequence[Message]) -> list[Json]:
    """Those of this node in this run, each with `from`, `to` and `reason`."""
    answered = (m for m in transcript if m.node == ctx.step.node and m.role == "tool" and m.sender in ctx.version.tools)
    results = (decode(str(m.content)) for m in answered if ctx.version.tools[str(m.sender)].builtin == "handoff")
    return [result["data"] for result in results if result["status"] == "success"]


async def acting_role(ctx: StepContext, node: RoleNode) -> tuple[str, Json | None]:
    """Who answers for this node now and, if that has changed in this turn, the handover."""
    if not ctx.version.app.roles[node.role].handoffs:
        return node.role, None
    if made := handovers(ctx, await ctx.services.transcripts.of_run(ctx.run)):
        return made[-1]["to"], made[-1]
    kept = ctx.run.notes.get("roles", {}).get(f"{ctx.run.flow}.{ctx.step.node}")
    return kept if kept in ctx.version.reached_from(node.role) else node.role, None


async def hand_off(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    run = ctx.run
    version = ctx.version
    step = ctx.step
    level = max(version.level_of(role), version.level_of(spec.target))
    message = message_rules.draft(run, digest(run.id, step.key), "handoff", str(role), spec.target, arguments, level)
    message.hops += len(handovers(ctx, await ctx.services.transcripts.of_run(run)))
    await ctx.services.db.read(message_rules.judge, message, version.app.messages)
    ctx.also.append(lambda tx: agent_messages.save(tx, message))
    if message.status == "dead":
        return failure(str(message.reason), f"{message.detail} Answer by yourself.")
    message.status = "done"
    message.due_at = None
    if run.conversation:
        ctx.also.append(lambda tx: notes.hand_over(tx, run.thread_id, f"{run.flow}.{step.node}", spec.target))
    return success({"from": role, "to": spec.target, "reason": arguments["reason"]})
