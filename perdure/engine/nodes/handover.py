"""The `handover` node, the same as the tool `request_human`, and the wait for the person."""

from perdure.engine.reviews import transitions
from perdure.engine.reviews.asking import ask
from perdure.engine.runs import child_runs, handovers
from perdure.engine.steps.context import RunContext, StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.records import Record
from perdure.spec.data.results import ToolResult, success
from perdure.spec.data.steps import StepResult
from perdure.spec.handover import Handover
from perdure.spec.nodes import AwaitPersonNode, HandoverNode
from perdure.spec.templates.language import render_text
from perdure.spec.tools import Terms, ToolSpec
from perdure.spec.values import Json


async def request_person(ctx: StepContext, summary: str = "", **terms: object) -> str | None:
    """`terms` replace those of the app's `handover`."""
    given = {name: value for name, value in terms.items() if value is not None}
    chosen = (ctx.version.app.handover or Handover()).model_copy(update=given)
    id = child_runs.child_id(ctx.run, ctx.step.key, 0)
    return await ctx.services.db.write(handovers.request, id, ctx.run, chosen, summary)


async def is_person_awaited(ctx: RunContext) -> bool:
    thread_id = ctx.run.origin_id
    was_asked = thread_id and ctx.run.notes.get("handover")
    return bool(thread_id and was_asked and await ctx.services.db.read(handovers.pending, thread_id))


@handles(HandoverNode)
async def hand_over(ctx: StepContext, node: HandoverNode) -> Record:
    summary = render_text(node.summary, await ctx.inputs())
    run_id = await request_person(ctx, summary, queue=node.handover, due=node.due, fallback=node.fallback)
    return await ctx.end({"run_id": run_id}, "a person is asked for")


async def request_human(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    await request_person(ctx, arguments["summary"])
    return success(
        "A person has been asked for, and has not joined yet. Tell the user so, and go on helping meanwhile."
    )


@handles(AwaitPersonNode)
async def await_person(ctx: StepContext, node: AwaitPersonNode) -> Record | StepResult:
    given = ctx.input
    draft = transitions.draft(ctx.run, ctx.step.key, "handover", given["queue"], {"summary": given["summary"]}, None)
    found = await ask(ctx, draft, Terms(due=given["due"]))
    if isinstance(found, StepResult):
        return found
    has_joined = found.status == "approved"
    return await ctx.end({"joined": has_joined}, found.status, "ok" if has_joined else "rejected")
