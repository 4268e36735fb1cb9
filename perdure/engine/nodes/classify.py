"""The `classify` node."""

from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.perform import within_limits
from perdure.engine.steps.records import Record
from perdure.spec.nodes import ClassifyNode
from perdure.spec.templates.language import render_text


@handles(ClassifyNode)
async def classify(ctx: StepContext, node: ClassifyNode) -> Record:
    text = render_text(node.text, await ctx.inputs())

    async def attempt() -> Record:
        (found,) = await ctx.services.classifiers.classify(ctx.version, node.classify, [text])
        record = await ctx.end(found, f"intent: {found['intent'] or 'out of scope'}")
        record.trace = {"intent": found["intent"]}
        return record

    return await within_limits(ctx, attempt)
