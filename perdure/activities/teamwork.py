"""Roles working together: delegates, handoffs, pipelines, groups, and published messages."""

import re
from collections.abc import Sequence
from typing import Any

from perdure.activities.context import RunContext, StepContext
from perdure.activities.handlers import handles
from perdure.engine import post, subflows
from perdure.spec.abilities import MESSAGE_TYPE, matches
from perdure.spec.errors import Fault, Invalid
from perdure.spec.messages import Message
from perdure.spec.nodes import GroupNode, PipelineNode, PublishNode, RoleNode
from perdure.spec.results import ToolResult, failure, success
from perdure.spec.steps import StepResult, Wait, Waiting
from perdure.spec.templates import as_text, condition_source, holds, names_in, render_text
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, decode, digest, normalized, preview
from perdure.store import letters, notes
from perdure.store.letters import Kind, Letter
from perdure.store.runs import Run
from perdure.store.steps import Record

DONE = "done"


def _conformed(ctx: RunContext, flow: str, data: Any) -> Any:
    schema = ctx.version.flows[flow].input
    return ctx.services.toolbox.conform(ctx.version, schema, data) if schema else data


async def _call(ctx: StepContext, kind: Kind, sender: str, role: str, data: Any, position: int, level: int) -> Any:
    """The role's output, or a wait. It runs as a workflow of its own, at no more than `level`."""
    run, key, version = ctx.run, ctx.step.key, ctx.version
    shown_from = max(version.level_of(name) for name in (sender, role) if name in version.app.roles)
    letter = letters.draft(
        run, digest(run.first_ran(key), key, position), kind, sender, role, _conformed(ctx, role, data), shown_from
    )
    found = await ctx.services.db.write(post.call, run, key, position, letter, version.app.messages, level)
    if isinstance(found, Letter):
        raise Fault(str(found.reason), f"The message to {role} is a dead letter. {found.detail}")
    if found is None:
        return Waiting(f"waiting for {role}", wait=Wait(key))
    if found.progress.status != "completed":
        error = found.result.error or {"code": "cancelled", "message": "It was cancelled."}
        raise Fault(error["code"], f"{role} did not finish: {error['message']}", run_id=found.id)
    return found.result.output


def _plain(ctx: RunContext, role: str, output: Any) -> Any:
    return output if ctx.version.app.roles[role].output else output["content"]


async def delegate(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult | StepResult:
    answer = await _call(ctx, "delegate", str(role), spec.target, arguments, 0, ctx.level_as(role))
    return answer if isinstance(answer, StepResult) else success(_plain(ctx, spec.target, answer))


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
    run, version, step = ctx.run, ctx.version, ctx.step
    level = max(version.level_of(role), version.level_of(spec.target))
    letter = letters.draft(run, digest(run.id, step.key), "handoff", str(role), spec.target, arguments, level)
    letter.hops += len(handovers(ctx, await ctx.services.transcripts.of_run(run)))
    await ctx.services.db.read(letters.judge, letter, version.app.messages)
    ctx.also.append(lambda tx: letters.save(tx, letter))
    if letter.status == "dead":
        return failure(str(letter.reason), f"{letter.detail} Answer by yourself.")
    letter.status, letter.due_at = "done", None
    if run.conversation:
        ctx.also.append(lambda tx: notes.hand_over(tx, run.thread_id, f"{run.flow}.{step.node}", spec.target))
    return success({"from": role, "to": spec.target, "reason": arguments["reason"]})


@handles(GroupNode)
async def team(ctx: StepContext, node: GroupNode | PipelineNode) -> Record | StepResult:
    """Runs again whenever a member has spoken. What each said is in its own run."""
    task = (
        normalized(await ctx.given(node))
        if node.with_
        else {"task": ctx.input["content"]}
        if ctx.run.conversation
        else ctx.input
    )
    outputs = await ctx.services.db.read(subflows.finished_outputs, ctx.run, ctx.step.key)
    said: list[Json] = []
    position = 0

    async def turn(role: str, given: Any) -> Any:
        nonlocal position
        at, position, sender = position, position + 1, said[-1]["role"] if said else ctx.run.flow
        output = (
            outputs[at] if at in outputs else await _call(ctx, "team", sender, role, given, at, ctx.run.requester.level)
        )
        return output if isinstance(output, StepResult) else _plain(ctx, role, output)

    async def ended(why: str) -> Record:
        last = said[-1]["content"] if said else None
        return await ctx.end({"content": last, "messages": said, "stopped_by": why}, f"{len(said)} messages")

    if isinstance(node, PipelineNode):
        for role in node.pipeline:
            last = said[-1]["content"] if said else task
            if isinstance(answer := await turn(role, last if isinstance(last, dict) else {"text": last}), StepResult):
                return answer
            said.append({"role": role, "content": answer})
        return await ended("end")
    scope = await ctx.scope(names_in(condition_source(node.until or "false")), ctx.flow.ancestors[ctx.step.node])
    while len(said) < node.max_turns:
        talk, speaker = {"task": task, "said_so_far": list(said)}, node.group[len(said) % len(node.group)]
        if node.moderator:
            asked = f"Answer with only who should speak next: {', '.join(node.group)}; or with {DONE}."
            if isinstance(choice := await turn(node.moderator, talk | {"request": asked}), StepResult):
                return choice
            if (speaker := _chosen(ctx, node, choice, position)) == DONE:
                return await ended("moderator")
        if isinstance(answer := await turn(speaker, talk | {"you_are": speaker}), StepResult):
            return answer
        said.append({"role": speaker, "content": answer})
        if node.until and holds(node.until, scope | {"last": said[-1], "messages": said}):
            return await ended("until")
    return await ended("max_turns")


def _chosen(ctx: StepContext, node: GroupNode, choice: Any, position: int) -> str:
    text = as_text(choice.get("next") if isinstance(choice, dict) else choice)
    named = {
        name for name in (*node.group, DONE) if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text, re.I | re.A)
    }
    if len(named) == 1:
        return named.pop()
    moderator = str(node.moderator)
    letter = letters.draft(
        ctx.run,
        digest(ctx.run.id, ctx.step.key, position),
        "team",
        moderator,
        None,
        choice,
        ctx.version.level_of(moderator),
    )
    letter.die("no_subscriber", "The moderator named no one member.")
    ctx.also.append(lambda tx: letters.save(tx, letter))
    raise Fault("no_speaker", f"The moderator {moderator} named no one member: {preview(text, 100)!r}")


def drafts_for(ctx: RunContext, key: str, sender: str, type: str, data: Json, level: int) -> list[Letter]:
    """A letter for each subscriber, or one dead letter."""
    if not re.fullmatch(MESSAGE_TYPE, type) or len(type) > 100:
        raise Invalid([("type", f"{preview(type, 100)!r} is not a message type such as refund.requested")])
    drafts = []
    for position, name in enumerate(ctx.version.subscribers(type) or [None]):
        id = digest(ctx.run.first_ran(key), key, position)
        letter = letters.draft(ctx.run, id, "publish", sender, name, data, level, type)
        drafts.append(letter)
        try:
            if name:
                letter.data = _conformed(ctx, name, data)
            else:
                letter.die("no_subscriber", f"Nothing subscribes to {type}.")
        except Invalid as error:
            letter.die("invalid", f"It does not fit the input of {name}: {error.message}")
    return drafts


async def _publish(ctx: StepContext, sender: str, type: str, data: Json, level: int) -> Json:
    run: Run = ctx.run
    drafts, limits = drafts_for(ctx, ctx.step.key, sender, type, data, level), ctx.version.app.messages
    for letter in drafts:
        await ctx.services.db.read(letters.judge, letter, limits)
    ctx.also.append(lambda tx: post.publish(tx, run, ctx.step.key, drafts, limits))
    taken = [letter for letter in drafts if letter.status == "open"]
    ctx.started += [letter.id for letter in taken]
    return {"runs": [letter.id for letter in taken], "dead": [letter.detail for letter in drafts if letter.detail]}


@handles(PublishNode)
async def publish(ctx: StepContext, node: PublishNode) -> Record:
    type, data = render_text(node.publish, await ctx.inputs()), normalized(await ctx.given(node))
    level = max(map(ctx.version.level_of, ctx.version.roles_behind(ctx.run.flow, ctx.step.node)), default=0)
    sent = await _publish(ctx, ctx.run.flow, type, data, level)
    return await ctx.end(sent, f"{type} went to {len(sent['runs'])}")


async def publish_tool(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    allowed = ctx.version.app.roles[str(role)].publishes
    if not matches(allowed, arguments["type"]):
        return failure("permission_denied", f"You may publish only: {', '.join(allowed)}.", "denied")
    sent = await _publish(ctx, str(role), arguments["type"], arguments["data"], ctx.version.level_of(role))
    return (
        success({"recipients": len(sent["runs"])}) if sent["runs"] else failure("dead_letter", " ".join(sent["dead"]))
    )
