"""Reusing an answer for a question that means the same."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from perdure.rag.models.engines import Vectors
from perdure.rag.search.caches import Cache
from perdure.rag.search.terms import terms
from perdure.spec.values import Json

SIMILARITY = 0.92
PER_SETTING = 50
# An address, a long number or code, or someone who says who they are.
_PERSONAL = re.compile(
    r"@|\d(?:[\s.-]?\d){3}|\b(?:my name|i am|i'm|this is) (?-i:[A-Z])|my name|我叫|我是|我的名字", re.I
)
# Embeddings barely notice these, and yet they turn a question into another.
_DECISIVE = re.compile(r"\d+|\b(?:not|no|never|without|before|after)\b|n['’]t\b|cannot|[不没沒未无無非]", re.I)


def is_personal(text: str) -> bool:
    return bool(_PERSONAL.search(text))


@dataclass
class Question:
    tenant: str
    # Everything else that the model was told. Only questions in the same setting can share an answer.
    setting: Hashable
    text: str
    vector: Vectors

    def means(self, other: "Question", similarity: float) -> bool:
        marks = [
            [m if m.isdigit() or m in ("before", "after") else "not" for m in _DECISIVE.findall(q.text.lower())]
            for q in (self, other)
        ]
        return float(self.vector @ other.vector) >= similarity and marks[0] == marks[1]


@dataclass
class _Kept:
    question: Question
    output: Json
    # What the answer took from the question alone, such as a name. Only someone who wrote the same is shown it.
    echoed: set[str]


class Answers:
    def __init__(self) -> None:
        self.cache: Cache[list[_Kept]] = Cache("answers", 20_000, len)

    def find(self, question: Question, similarity: float) -> Json | None:
        words = set(terms(question.text))
        kept = self.cache.peek(question.tenant, question.setting) or []
        fitting = [k for k in kept if k.echoed <= words and question.means(k.question, similarity)]
        self.cache.count(question.tenant, bool(fitting))
        return max(fitting, key=lambda k: float(k.question.vector @ question.vector)).output if fitting else None

    def keep(self, question: Question, output: Json, told: str) -> None:
        """`told` is what the model was given beside the question."""
        echoed = set(terms(question.text)) & set(terms(output["content"])) - set(terms(told))
        earlier = self.cache.peek(question.tenant, question.setting) or []
        self.cache.put(question.tenant, question.setting, [_Kept(question, output, echoed), *earlier][:PER_SETTING])
