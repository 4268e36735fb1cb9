"""What a search takes from the messages before its question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from perdure.rag.search import followups
from perdure.rag.search.terms import terms

# Only so much is ever read, so a long conversation costs no more than a short one.
MAX_MESSAGES = 12
MAX_CHARACTERS = 600
# The share of each exchange in the meaning of the background, newest first.
RECENCY = (0.7, 0.3)
MAX_SUBJECT_CHARACTERS = 120
_WORD = re.compile(r"[\u4e00-\u9fff]+|[^\W\u4e00-\u9fff]+(?:-[^\W\u4e00-\u9fff]+)*")


@dataclass(frozen=True)
class Utterance:
    role: Literal["user", "assistant"]
    text: str


History = tuple[Utterance, ...]


def recent(messages: Sequence[Utterance]) -> History:
    """The part of a conversation, oldest first, that is worth keeping."""
    cut = (Utterance(message.role, message.text.strip()[:MAX_CHARACTERS]) for message in messages[-MAX_MESSAGES:])
    return tuple(message for message in cut if message.text)


@dataclass(frozen=True)
class Exchange:
    asked: str
    told: str


def _exchanges(history: History) -> list[Exchange]:
    """Newest first."""
    found: list[Exchange] = []
    told = ""
    for message in reversed(history):
        if message.role == "assistant":
            told = f"{message.text} {told}".strip()[:MAX_CHARACTERS]
        else:
            found.append(Exchange(message.text, told))
            told = ""
    return [*found, Exchange("", told)] if told else found


@dataclass(frozen=True)
class Background:
    """The exchanges in whose light a question is read, newest first."""

    exchanges: list[Exchange]
    # The question cannot be understood without them.
    is_needed: bool

    @staticmethod
    def of(question: str, history: History) -> "Background | None":
        exchanges = _exchanges(history)
        if not exchanges or followups.is_courtesy(question):
            return None
        is_needed = followups.leans(question)
        # "It" goes back to the last question that named a subject, and no further.
        older = exchanges if is_needed else exchanges[1:]
        opening = next((each for each in older if not followups.continues(each.asked)), exchanges[-1])
        return Background(list(dict.fromkeys([exchanges[0], opening])), is_needed)

    def weighted_texts(self) -> dict[str, float]:
        oldest_first = reversed(list(zip(self.exchanges, RECENCY, strict=False)))
        return {text: weight for each, weight in oldest_first for text in (each.asked, each.told) if text}

    def keywords(self) -> list[list[str]]:
        """Those of the questions, and those of the answer, which would drown them in one list."""
        asked = " ".join(each.asked for each in self.exchanges)
        # An answer to a follow-up may not name its subject either.
        answered = self.exchanges if followups.continues(self.exchanges[0].asked) else self.exchanges[:1]
        told = " ".join(each.told for each in answered)
        return [list(dict.fromkeys(terms(text))) for text in (asked, told)]

    def subject(self, headings: str) -> str:
        """What "it" stands for: the words that were said and are also in `headings`, or else the opening question's."""
        said = set(terms(" ".join(self.weighted_texts())))
        named = [word for word in _WORD.findall(headings) if terms(word) and said.issuperset(terms(word))]
        subject = " ".join(dict.fromkeys(named)) or followups.own_words(self.exchanges[-1].asked)
        return subject[:MAX_SUBJECT_CHARACTERS]
