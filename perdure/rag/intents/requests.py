"""Finding each request in a message that may make several, as "Where is my parcel, and do you ship abroad?" does."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence

from perdure.forms.folding import folded
from perdure.rag.search import followups
from perdure.spec.values import Json

Classify = Callable[[Sequence[str]], Awaitable[list[Json]]]

# A longer message is read whole.
MAX_CHARACTERS = 1000
MAX_CLAUSES = 8
# A clause has less to go on than a message, so it must be a clearer case to count as a request of its own.
MIN_CONFIDENCE = 0.75
_BREAK = re.compile(
    r"(?i)(?:[?!;\n？！；。，]|[.,](?=\s))+\s*|\s(?=(?:and|also|plus|btw|then)\s)|(?<=[\u4e00-\u9fff])[, ]"
    r"|(?<=[\u4e00-\u9fff])(?=另外|顺便|还有|然后|并且|以及)"
)
_LINKS = re.compile(r"(?i)(?:(?:and|also|but|plus|btw|then|oh)\b|另外|顺便问?一?下?|还有|然后|并且|以及|对了|\W)*")
_SUPPOSING = re.compile(r"(?i)(?:if|unless|suppose|in case|before)\b|如果|要是|假如|万一")
_POINTER = re.compile(r"(?i)\b(?:it|that|they)\b(?! one)|它")
_WORD = re.compile(r"[a-z\d']+|[^\W_]|\?")
_COURTESY = re.compile(r"\b(?:please|pls|plz|thanks|thank you)\b|请|麻烦|谢谢")
_ASKING = {"?", "吗"}


def clauses_of(text: str) -> list[str]:
    """They join up to the whole text. A bare "and" or "also" stays with what follows it."""
    if len(text) > MAX_CHARACTERS:
        return [text]
    clauses = []
    start = 0
    for found in _BREAK.finditer(text):
        if _without_links(text[start : found.end()]) and _without_links(text[found.end() :]):
            clauses.append(text[start : found.end()])
            start = found.end()
    clauses.append(text[start:])
    return clauses if len(clauses) <= MAX_CLAUSES else [text]


def _without_links(clause: str) -> str:
    links = _LINKS.match(clause)
    return clause[links.end() if links else 0 :].strip(" ,，")


async def find_requests(classify: Classify, text: str, intents: Collection[str]) -> list[tuple[str, Json]]:
    """Each request's text and verdict. A clause with none of the `intents` goes with the request after it."""
    clauses = clauses_of(text)
    if len(clauses) < 2:
        return []
    requests: list[tuple[str, Json]] = []
    waiting = ""
    for clause, found in zip(clauses, await classify([_without_links(each) for each in clauses]), strict=True):
        waiting += clause
        is_clear = found["intent"] in intents and found["confidence"] >= MIN_CONFIDENCE
        if is_clear and not _SUPPOSING.match(_without_links(clause)):
            requests.append((waiting, found))
            waiting = ""
    if requests:
        last, found = requests[-1]
        requests[-1] = (last + waiting, found)
    befores = ["", *(said for said, _ in requests)]
    return [
        (_standing_alone(said.strip(), before), found) for (said, found), before in zip(requests, befores, strict=False)
    ]


def _standing_alone(said: str, before: str) -> str:
    """Adds what "it" stands for, as in "and how long does it take? (ship canada)"."""
    subject = followups.own_words(before).strip(" ,.?!。") if _POINTER.search(said) and followups.leans(said) else ""
    return f"{said} ({subject})" if subject else said


def wording_of(text: str) -> tuple[str, ...]:
    """Its words without the courtesies, and with one mark for any code or number."""
    words = _WORD.findall(_COURTESY.sub(" ", folded(text[: MAX_CHARACTERS + 1])))
    return tuple("0" if any(map(str.isdigit, word)) else word for word in words)


def is_verbatim(text: str, wordings: Collection[tuple[str, ...]]) -> bool:
    """Whether the text has one of these wordings, and asks no question."""
    wording = wording_of(text)
    # What is dropped from a wording must not be able to change its sense, as an emoji or a row of dots can.
    is_plain = not re.search(r"[^\w\s.,!#'。，！:：]|\.\.|。。", folded(text[:MAX_CHARACTERS]))
    return len(text) <= MAX_CHARACTERS and is_plain and wording in wordings and _ASKING.isdisjoint(wording)
