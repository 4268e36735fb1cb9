"""Slips of the keyboard in words that an app knows: a letter left out, doubled or swapped with its neighbour.

A wrong letter is not among them, since it so often makes another word, as "mixed" is to "mixer".
"""

import re
from collections.abc import Iterable, Iterator

# Shorter words are a slip away from too many others.
MIN_LETTERS = 5
_WORD = re.compile(r"(?<![A-Za-z\d'’])[A-Za-z]{1,30}(?![A-Za-z\d'’])")


def _slips(word: str) -> Iterator[str]:
    # The first letter is seldom missed, and without it "price" would be "rice".
    for at in range(1, len(word)):
        before, letter, after = word[:at], word[at], word[at + 1 :]
        yield before + after
        yield before + letter * 2 + after
        yield before + after[:1] + letter + after[1:]


class Speller:
    """Corrects a text toward the words of the `known` texts."""

    def __init__(self, known: Iterable[str]) -> None:
        words = {word.lower() for text in known for word in _WORD.findall(text)}
        meant: dict[str, set[str]] = {}
        for word in words:
            for slip in _slips(word) if len(word) >= MIN_LETTERS else ():
                meant.setdefault(slip, set()).add(word)
        self._meant = {slip: found.pop() for slip, found in meant.items() if len(found) == 1 and slip not in words}

    def corrected(self, text: str) -> str:
        return _WORD.sub(lambda found: self._meant.get(found[0].lower(), found[0]), text)
