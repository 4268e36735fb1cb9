"""A message that has no intent of its own may go on with the request before it."""

import re
from collections.abc import Awaitable, Callable, Mapping, Set

from perdure.forms.agreement import read_agreement
from perdure.rag.intents import bare
from perdure.rag.intents.corrections import replacement_in
from perdure.rag.intents.requests import wording_of
from perdure.rag.search import followups
from perdure.rag.search.history import History
from perdure.rag.search.terms import terms
from perdure.spec.values import Json

# An intent that is carried over is a guess, and must not pass for a sure reading.
CARRIED_CONFIDENCE = 0.7
# What can be asked of anything: its time, its price, and what comes next.
_DETAIL = re.compile(
    r"\b(?:how (?:long|much|soon|many days)|when|eta|cost|price|free|who pays|what (?:happens|now|next))\b"
    r"|多久|多长|几天|时候|多少钱|收费|免费|然后"
)
_AROUND_DETAIL = re.compile(
    r"\b(?:and|so|ok|okay|but|any idea|roughly|usually|normally|about|does|do|will|would|should|is|it|that|this|i"
    r"|going to|gonna|take|takes|be|have|to|wait|get|see|till|until|before|now|next|then|please|thanks|for"
    r"|time|there)\b|'s|'ll|好的|一般|大概|时间|需要|[那这得要能会还等到好是啥什么的了吗呢啊呀嗯]|\W"
)
_WHICH = re.compile(r"(?i)\bwhich (?!would)[^.?]*\?|哪[^。？]*？")
_ASKING = re.compile(r"(?i)[?？吗呢几]|多[少久]|怎么|\b(?:you|how|what|whats|where|when|can|do|does)\b")

ClassifyOne = Callable[[str], Awaitable[Json]]


def _carried(found: Json) -> Json:
    return found | {"confidence": round(found["confidence"] * CARRIED_CONFIDENCE, 4)}


def _asks_for_detail(text: str) -> bool:
    """Whether the message, like "how long will that take", asks and names no subject."""
    plain = followups.folded(text[: followups.MAX_CHARACTERS])
    return bool(_DETAIL.search(plain)) and not _AROUND_DETAIL.sub("", _DETAIL.sub(" ", plain))


def _last_request(history: History) -> str | None:
    """The user's latest message that did more than answer, correct or ask on."""
    for at in reversed(range(len(history))):
        said = history[at].text
        if history[at].role != "user" or bare.kinds_of(said) or read_agreement(said).verdict == "yes":
            continue
        if not at or not _adds_to_request(said, history[:at]):
            return said
    return None


def _adds_to_request(text: str, history: History) -> bool:
    # The answer to "Which one?" may use a name that the question did not.
    was_asked_which = history[-1].role == "assistant" and _WHICH.search(history[-1].text)
    is_short = len(followups.own_terms(text)) <= followups.MAX_OWN_TERMS
    picks = was_asked_which and is_short and not _ASKING.search(text)
    return bool(picks) or _goes_on(text, history) or _asks_for_detail(text) or replacement_in(text) is not None


async def corrected_intent(
    classify: ClassifyOne, text: str, history: History, words: Mapping[str, Set[str]]
) -> Json | None:
    """The intent of the request that `text` corrects. `words` are those of each intent's examples."""
    thing = replacement_in(text)
    request = _last_request(history)
    if thing is None or request is None:
        return None
    found = await classify(request)
    if not found["intent"]:
        return None
    # A refund can be for "the mixer", which its examples speak of. "No, the warranty" changes the subject.
    fits = words.get(found["intent"], set()) >= set(wording_of(thing)) or "choice" in bare.kinds_of(thing)
    is_named = thing != "" and f"the {thing}" in followups.folded(text)
    return _carried(found) if fits or (is_named and not (await classify(thing))["intent"]) else None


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


async def carried_intent(classify: ClassifyOne, text: str, history: History) -> Json | None:
    """The intent of the request that `text` goes on with, if there is one."""
    if _asks_for_detail(text) and (request := _last_request(history)):
        # "How long?" asks one thing after a refund, and another after an order.
        together = await classify(f"{request} {text}")
        if together["intent"]:
            return _carried(together)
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
            return _carried(found)
        if not at or not _goes_on(earlier.text, history[:at]):
            return None
    return None
