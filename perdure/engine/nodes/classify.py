"""The `classify` node."""

from collections.abc import Sequence

from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.history import history_for
from perdure.engine.steps.perform import within_limits
from perdure.engine.steps.records import Record
from perdure.rag.intents import bare
from perdure.rag.intents.conversation import carried_intent
from perdure.rag.intents.requests import Classify, find_requests, is_verbatim
from perdure.spec.nodes import ClassifyNode
from perdure.spec.templates.language import render_text
from perdure.spec.values import Json


@handles(ClassifyNode)
async def classify(ctx: StepContext, node: ClassifyNode) -> Record:
    text = render_text(node.text, await ctx.inputs())
    # An app's own threshold alone says which texts get an intent.
    may_carry = node.history and ctx.version.app.intents[node.classify].threshold is None

    async def each(texts: Sequence[str]) -> list[Json]:
        return await ctx.services.classifiers.classify(ctx.version, node.classify, texts, node.typos)

    async def alone(said: str) -> Json:
        return (await each([said]))[0]

    async def attempt() -> Record:
        found = await alone(text)
        if may_carry and _asks_nothing(node, text, found):
            found = await carried_intent(alone, text, await history_for(ctx, text)) or found
        if node.requests:
            found = await _with_requests(ctx, node, each, text, found)
        record = await ctx.end(found, f"intent: {found['intent'] or 'out of scope'}")
        record.trace = {"intent": found["intent"]}
        return record

    return await within_limits(ctx, attempt)


def _asks_nothing(node: ClassifyNode, text: str, found: Json) -> bool:
    """Among `requests`, "OK, the last one then" picks for the request before it, whatever it sounds like alone."""
    return found["intent"] is None or (bool(node.requests) and "choice" in bare.kinds_of(text))


async def _with_requests(ctx: StepContext, node: ClassifyNode, each: Classify, text: str, whole: Json) -> Json:
    requests = await find_requests(each, text, node.requests) or [(text, whole)]
    texts = {name: [said for said, found in requests if found["intent"] == name] for name in node.requests}
    first = requests[0][1]
    lexicon = await ctx.services.classifiers.lexicon(ctx.version, node.classify)
    return first | {"requests": texts, "verbatim": is_verbatim(text, lexicon.wordings.get(first["intent"], ()))}
