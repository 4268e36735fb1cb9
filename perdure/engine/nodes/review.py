"""The `review` node."""

from perdure.engine.reviews import transitions
from perdure.engine.reviews.asking import ask, join_or_caution, verdict_of
from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.records import Record
from perdure.spec.data.steps import StepResult
from perdure.spec.nodes import ReviewNode
from perdure.spec.values import normalized


@handles(ReviewNode)
async def review(ctx: StepContext, node: ReviewNode) -> Record | StepResult:
    values = normalized(await ctx.given(node))
    draft = transitions.draft(
        ctx.run, ctx.step.key, "approval", node.review, values, values, editable=list(node.editable)
    )
    draft.schema = {"type": "object", "properties": node.editable} if isinstance(node.editable, dict) else None
    await join_or_caution(ctx, draft)
    found = await ask(ctx, draft, node)
    if isinstance(found, StepResult):
        return found
    return await ctx.end(verdict_of(found), found.status, "ok" if found.status == "approved" else "rejected")
