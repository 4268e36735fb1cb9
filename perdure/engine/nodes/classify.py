"""The `classify` node."""

from collections.abc import Sequence

from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.history import history_for
from perdure.engine.steps.perform import within_limits
from perdure.engine.steps.records import Record
from perdure.rag.intents import bare
from perdure.rag.intents.conversation import carried_intent, corrected_intent
from perdure.rag.intents.corrections import replacement_in
from perdure.rag.intents.requests import find_requests, is_verbatim
from perdure.spec.nodes import ClassifyNode
from perdure.spec.templates.language import render_text
from perdure.spec.values import Json


@handles(ClassifyNode)
async def classify(ctx: StepContext, node: ClassifyNode) -> Record:
    text = render_text(node.text, await ctx.inputs())
    # An app's own threshold alone says which texts get an intent.
    may_carry = node.history and ctx.version.app.intents[node.classify].threshold is None

    classifiers = ctx.services.classifiers

    async def each(texts: Sequence[str]) -> list[Json]:
        return await classifiers.classify(ctx.version, node.classify, texts, node.typos)

    async def alone(said: str) -> Json:
        return (await each([said]))[0]

    async def as_correction() -> Json | None:
        if not may_carry or replacement_in(text) is None:
            return None
        lexicon = await classifiers.lexicon(ctx.version, node.classify)
        said = lexicon.speller.corrected(text) if node.typos else text
        return await corrected_intent(alone, said, await history_for(ctx, text), lexicon.words)

    async def attempt() -> Record:
        corrected = await as_correction()
        found = corrected or await alone(text)
        if may_carry and not corrected and _asks_nothing(node, text, found):
            found = await carried_intent(alone, text, await history_for(ctx, text)) or found
        if node.requests:
            requests = [] if corrected else await find_requests(each, text, node.requests)
            found = await _with_requests(ctx, node, text, requests or [(text, found)])
        record = await ctx.end(found, f"intent: {found['intent'] or 'out of scope'}")
        record.trace = {"intent": found["intent"]}
        return record

    return await within_limits(ctx, attempt)


def _asks_nothing(node: ClassifyNode, text: str, found: Json) -> bool:
    """Among `requests`, "OK, the last one then" picks for the request before it, whatever it sounds like alone."""
    return found["intent"] is None or (bool(node.requests) and "choice" in bare.kinds_of(text))


async def _with_requests(ctx: StepContext, node: ClassifyNode, text: str, requests: list[tuple[str, Json]]) -> Json:
    texts = {name: [said for said, found in requests if found["intent"] == name] for name in node.requests}
    first = requests[0][1]
    lexicon = await ctx.services.classifiers.lexicon(ctx.version, node.classify)
    return first | {"requests": texts, "verbatim": is_verbatim(text, lexicon.wordings.get(first["intent"], ()))}
