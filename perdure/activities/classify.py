"""The `classify` node."""

from perdure.activities.context import StepContext
from perdure.activities.handlers import handles
from perdure.activities.perform import within_limits
from perdure.spec.nodes import ClassifyNode
from perdure.spec.templates import render_text
from perdure.store.steps import Record


@handles(ClassifyNode)
async def classify(ctx: StepContext, node: ClassifyNode) -> Record:
    text = render_text(node.text, await ctx.inputs())

    async def attempt() -> Record:
        (found,) = await ctx.services.classifiers.classify(ctx.version, node.classify, [text])
        record = await ctx.end(found, f"intent: {found['intent'] or 'out of scope'}")
        record.trace = {"intent": found["intent"]}
        return record

    return await within_limits(ctx, attempt)
