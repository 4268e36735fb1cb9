"""Numbering the passages that a model is shown, and reading its citations of them."""

import re
from typing import Any

from perdure.spec.values import Json

INSTRUCTION = "After each statement that rests on a passage, give that passage's number in brackets, as in [1]."
_MARK = re.compile(r"[\[【](\d{1,3}(?:\s*[,，]\s*\d{1,3})*)[\]】]")
_LOOSE_MARK = re.compile(rf"(?: |(?<![A-Za-z0-9_])){_MARK.pattern}")


def is_passage(value: object) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("chunk_id"), str)
        and isinstance(value.get("content"), str)
        and isinstance(value.get("metadata"), dict)
    )


def citation(passage: Json, number: int, cited: bool = True) -> Json:
    where = {key: passage["metadata"].get(key) for key in ("source", "title", "heading", "page")}
    return {"number": number, "chunk_id": passage["chunk_id"], **where, "content": passage["content"], "cited": cited}


class Sources:
    def __init__(self) -> None:
        self._citations: dict[str, Json] = {}

    def __bool__(self) -> bool:
        return bool(self._citations)

    @property
    def ids(self) -> list[str]:
        return list(self._citations)

    def numbered(self, value: Any) -> Any:
        """The value with each passage in it numbered, and reduced to what a model needs."""
        if is_passage(value):
            known = self._citations.setdefault(value["chunk_id"], citation(value, len(self._citations) + 1))
            return {key: known[key] for key in ("number", "source", "page", "heading", "content") if known[key]}
        if isinstance(value, dict):
            return {key: self.numbered(item) for key, item in value.items()}
        return [self.numbered(item) for item in value] if isinstance(value, list) else value

    def without_false_marks(self, text: str) -> str:
        """Drops citations of passages that the model was never shown. In code, brackets are left alone."""

        def kept(mark: re.Match[str]) -> str:
            numbers = re.findall(r"\d+", mark[1])
            true = [number for number in numbers if 0 < int(number) <= len(self._citations)]
            return mark[0] if true == numbers else f" [{', '.join(true)}]" if true else ""

        return _LOOSE_MARK.sub(kept, text) if self._citations and "`" not in text else text

    def cited_in(self, text: str, or_all: bool) -> list[Json]:
        """The passages that the text marks. If it marks none, `or_all` lists those it was shown, as not `cited`."""
        numbers = {int(number) for mark in _MARK.findall(text) for number in re.findall(r"\d+", mark)}
        if not numbers and or_all:
            return [{**known, "cited": False} for known in self._citations.values()]
        return [known for known in self._citations.values() if known["number"] in numbers]
