"""Keyword terms. They are made here, and not by the index, so that every index finds the same things."""

import re
import unicodedata
from collections.abc import Sequence

from Stemmer import Stemmer

_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
# Combining marks belong to their word, though `\w` leaves them out.
_TOKEN = re.compile(f"([{_CJK}]+)|((?:[^\\W_{_CJK}]|[\u0300-\u036f\u0900-\u0dff])+)")
_COMMON = frozenset(
    "a an and are as at be but by can do does for from how i if in into is it my of on or that the their "  # noqa: SIM905
    "then there these they this to was what will with".split()
)


def terms(text: str) -> list[str]:
    """Stemmed words and, for scripts written without spaces, each pair of neighbouring characters."""
    found: list[str] = []
    stem = Stemmer("english").stemWord  # A stemmer may not be shared between threads.
    for run, word in _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()):
        if run:
            found += [run[at : at + 2] for at in range(max(1, len(run) - 1))]
        elif word not in _COMMON:
            found.append(stem(word[:64]))
    return found


def joined_terms(texts: Sequence[str]) -> list[str]:
    return [" ".join(terms(text)) for text in texts]
