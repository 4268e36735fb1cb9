"""Numbering the passages that a model is shown, and reading its citations of them.

A number stands for one passage through a whole conversation, so that a later answer can repeat an earlier one's marks.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from perdure.spec.values import Json

INSTRUCTION = "After each statement that rests on a passage, give that passage's number in brackets, as in [1]."
# A longer range is one of pages or years.
MAX_RANGE = 20
_ITEM = re.compile(r"(\d{1,4})(?:\s*[-–~]\s*(\d{1,4}))?")
MARK = re.compile(rf"[\[【［]({_ITEM.pattern}(?:\s*[,，、;]\s*{_ITEM.pattern})*)(?:†[^\]】\n]{{0,40}})?[\]】］]")
_LOOSE_MARK = re.compile(rf"(?: |(?<![A-Za-z0-9_])){MARK.pattern}")
_LAST_WORD = re.compile(r"(?:[A-Za-z0-9]+|\S)\s?$")


def is_passage(value: object) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("chunk_id"), str)
        and isinstance(value.get("content"), str)
        and isinstance(value.get("metadata"), dict)
    )


def _is_recalled(value: object) -> bool:
    return isinstance(value, dict) and value.keys() >= {"id", "data", "score", "source", "created_at"}


def citation(passage: Json, number: int, cited: bool = True) -> Json:
    where = {key: passage["metadata"].get(key) for key in ("source", "title", "heading", "page")}
    return {"number": number, "chunk_id": passage["chunk_id"], **where, "content": passage["content"], "cited": cited}


def numbers_in(mark: re.Match[str]) -> list[int]:
    spans = [range(int(first), int(last or first) + 1) for first, last in _ITEM.findall(mark[1])]
    return [number for span in spans for number in span] if all(0 < len(span) <= MAX_RANGE for span in spans) else []


class Sources:
    def __init__(self) -> None:
        self._citations: dict[int, Json] = {}
        # The number of each passage that is known, by its id, and the highest that is taken.
        self.numbers: dict[str, int] = {}
        self._last = 0
        # The ids of the passages that have been shown since `begin_turn`.
        self._shown: dict[str, None] = {}
        # What the user and the tools said. It may have numbers in brackets of its own, as passages may.
        self.quotable: list[str] = []

    @property
    def ids(self) -> list[str]:
        return list(self._shown)

    def begin_turn(self) -> None:
        self._shown = {}

    def recall(self, citations: Iterable[Json], text: str) -> None:
        """Takes up the citations of an earlier reply. Fixed wording numbers its own, and gives way."""
        marked = {number for mark in MARK.finditer(text) for number in numbers_in(mark)}
        for known in citations:
            if not known.get("cited", True):
                self._last = max(self._last, known["number"])
            elif known["number"] in marked or known["number"] not in self._citations:
                self._keep(known)

    def reserve(self, numbers: Mapping[str, int]) -> None:
        self._last = max([self._last, *numbers.values()])

    def _keep(self, known: Json) -> None:
        number = known["number"]
        if (other := self._citations.get(number)) and self.numbers.get(other["chunk_id"]) == number:
            del self.numbers[other["chunk_id"]]
        self._citations[number] = known
        self.numbers[known["chunk_id"]] = number
        self._last = max(self._last, number)

    def numbered(self, value: Any, numbers: dict[str, int] | None = None) -> Any:
        """The value with each passage in it numbered, and without the ids and scores that a model cannot use.

        `numbers` are those that were known when the value was first shown. They make it read the same ever after.
        """
        if is_passage(value):
            chunk_id = value["chunk_id"]
            if numbers is None:
                number = self.numbers.get(chunk_id, self._last + 1)
            else:
                number = numbers.setdefault(chunk_id, max(numbers.values(), default=0) + 1)
            known = citation(value, number)
            self._keep(known)
            self._shown[chunk_id] = None
            return {key: known[key] for key in ("number", "source", "page", "heading", "content") if known[key]}
        if _is_recalled(value):
            return value["data"]
        if isinstance(value, dict):
            return {key: self.numbered(item, numbers) for key, item in value.items()}
        return [self.numbered(item, numbers) for item in value] if isinstance(value, list) else value

    def snapshot(self) -> dict[str, int]:
        """The `numbers` for the results of a search that is about to be made."""
        return self.numbers | {"": self._last}

    def _is_quoted(self, words: str) -> bool:
        texts = (*self.quotable, *(known["content"] for known in self._citations.values()))
        return any(words.casefold() in text.casefold() for text in texts)

    def _cited_by(self, mark: re.Match[str]) -> list[int]:
        """Nothing where the mark was copied with the word before it, as in "tick box [12]"."""
        word = _LAST_WORD.search(mark.string[max(0, mark.start() - 40) : mark.start()])
        return [] if word and self._is_quoted(word[0] + mark[0]) else numbers_in(mark)

    def without_false_marks(self, text: str) -> str:
        """Drops citations of passages that the model was never shown. In code, brackets are left alone."""

        def kept(mark: re.Match[str]) -> str:
            numbers = numbers_in(mark)
            true = [number for number in numbers if number in self._citations]
            is_year = any(number > max(999, self._last + MAX_RANGE) for number in numbers)
            if true == numbers or is_year or self._is_quoted(mark[0].lstrip()):
                return mark[0]
            return f" [{', '.join(map(str, true))}]" if true else ""

        return _LOOSE_MARK.sub(kept, text) if self._citations and "`" not in text else text

    def cited_in(self, text: str, or_all: bool) -> list[Json]:
        """The passages that the text marks. If it marks none, `or_all` lists this turn's, as not `cited`."""
        numbers = {number for mark in MARK.finditer(text) for number in self._cited_by(mark)}
        if not numbers and or_all:
            shown = (known for known in self._citations.values() if known["chunk_id"] in self._shown)
            return [{**known, "cited": False} for known in shown]
        return [self._citations[number] for number in sorted(numbers & self._citations.keys())]
