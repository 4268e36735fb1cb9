"""The `classify` node."""

from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.history import history_for
from perdure.engine.steps.perform import within_limits
from perdure.engine.steps.records import Record
from perdure.rag.intents.conversation import carried_intent
from perdure.spec.nodes import ClassifyNode
from perdure.spec.templates.language import render_text
from perdure.spec.values import Json


@handles(ClassifyNode)
async def classify(ctx: StepContext, node: ClassifyNode) -> Record:
    text = render_text(node.text, await ctx.inputs())
    # An app's own threshold alone says which texts get an intent.
    may_carry = node.history and ctx.version.app.intents[node.classify].threshold is None

    async def alone(said: str) -> Json:
        (found,) = await ctx.services.classifiers.classify(ctx.version, node.classify, [said])
        return found

    async def attempt() -> Record:
        found = await alone(text)
        if found["intent"] is None and may_carry:
            found = await carried_intent(alone, text, await history_for(ctx, text)) or found
        record = await ctx.end(found, f"intent: {found['intent'] or 'out of scope'}")
        record.trace = {"intent": found["intent"]}
        return record

    return await within_limits(ctx, attempt)
