"""The `pipeline` and `group` nodes."""

import re
from typing import Any

from perdure.engine.agent import message_rules
from perdure.engine.agent.teamwork import call_role, plain_output
from perdure.engine.runs import child_runs
from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.records import Record
from perdure.spec.data.steps import StepResult
from perdure.spec.errors import Fault
from perdure.spec.nodes import GroupNode, PipelineNode
from perdure.spec.templates.language import as_text, condition_source, holds, names_in
from perdure.spec.values import Json, digest, normalized, preview
from perdure.store.work import agent_messages

DONE = "done"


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
    outputs = await ctx.services.db.read(child_runs.finished_outputs, ctx.run, ctx.step.key)
    said: list[Json] = []
    position = 0

    async def turn(role: str, given: Any) -> Any:
        nonlocal position
        at = position
        position = position + 1
        sender = said[-1]["role"] if said else ctx.run.flow
        output = (
            outputs[at]
            if at in outputs
            else await call_role(ctx, "team", sender, role, given, at, ctx.run.requester.level)
        )
        return output if isinstance(output, StepResult) else plain_output(ctx, role, output)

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
        talk = {"task": task, "said_so_far": list(said)}
        speaker = node.group[len(said) % len(node.group)]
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
    message = message_rules.draft(
        ctx.run,
        digest(ctx.run.id, ctx.step.key, position),
        "team",
        moderator,
        None,
        choice,
        ctx.version.level_of(moderator),
    )
    message.die("no_subscriber", "The moderator named no one member.")
    ctx.also.append(lambda tx: agent_messages.save(tx, message))
    raise Fault("no_speaker", f"The moderator {moderator} named no one member: {preview(text, 100)!r}")
