"""A message that has no intent of its own may go on with the request before it."""

from collections.abc import Awaitable, Callable

from perdure.rag.intents import bare
from perdure.rag.search import followups
from perdure.rag.search.history import History
from perdure.rag.search.terms import terms
from perdure.spec.values import Json

# An intent that is carried over is a guess, and must not pass for a sure reading.
CARRIED_CONFIDENCE = 0.7


def _goes_on(text: str, history: History) -> bool:
    """Whether the message picks from what was offered, or asks on, and brings up nothing new."""
    # "Yes" may agree to anything, and "no" must not repeat the request that it withdraws.
    if kinds := bare.kinds_of(text):
        return "choice" in kinds and "refusal" not in kinds
    own = followups.own_terms(text)
    if not own:
        return "?" in text or "？" in text
    last = history[-1]
    is_question = last.role == "assistant" and ("?" in last.text or "？" in last.text)
    return is_question and set(terms(last.text)).issuperset(own) and not bare.has_refusal(text)


async def carried_intent(classify: Callable[[str], Awaitable[Json]], text: str, history: History) -> Json | None:
    """The intent of the request that `text` goes on with, if there is one."""
    if not history or not _goes_on(text, history):
        return None
    for at in reversed(range(len(history))):
        earlier = history[at]
        if earlier.role != "user":
            continue
        kinds = bare.kinds_of(earlier.text)
        if "refusal" in kinds:
            return None
        if kinds:
            continue
        found = await classify(earlier.text)
        if found["intent"]:
            return found | {"confidence": round(found["confidence"] * CARRIED_CONFIDENCE, 4)}
        if not at or not _goes_on(earlier.text, history[:at]):
            return None
    return None
