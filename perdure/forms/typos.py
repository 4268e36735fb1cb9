"""Slips of the keyboard in words that an app knows: a letter left out, doubled or swapped with its neighbour.

A wrong letter is not among them, since it so often makes another word, as "mixed" is to "mixer".
"""

import re
from collections.abc import Iterable, Iterator

# Shorter words are a slip away from too many others.
MIN_LETTERS = 5
# A longer word with another vowel, such as "warrenty", is seldom a word itself.
MIN_LETTERS_BY_EAR = 7
_WORD = re.compile(r"(?<![A-Za-z\d'’])[A-Za-z]{1,30}(?![A-Za-z\d'’])")


def _slips(word: str) -> Iterator[str]:
    # The first letter is seldom missed, and without it "price" would be "rice".
    for at in range(1, len(word)):
        before, letter, after = word[:at], word[at], word[at + 1 :]
        yield before + after
        yield before + letter * 2 + after
        yield before + after[:1] + letter + after[1:]


def _misheard(word: str) -> Iterator[str]:
    for at in range(1, len(word) - 1) if len(word) >= MIN_LETTERS_BY_EAR else ():
        if word[at] in "aei":
            yield from (word[:at] + vowel + word[at + 1 :] for vowel in "aei")


class Speller:
    """Corrects a text toward the words of the `known` texts.

    `by_ear` also mends a vowel in a long word. That does not suit names, since Frances is not Francis.
    """

    def __init__(self, known: Iterable[str], by_ear: bool = False) -> None:
        words = {word.lower() for text in known for word in _WORD.findall(text)}
        meant: dict[str, set[str]] = {}
        for word in words:
            slips = [*_slips(word), *(_misheard(word) if by_ear else ())]
            for slip in slips if len(word) >= MIN_LETTERS else ():
                meant.setdefault(slip, set()).add(word)
        self._meant = {slip: found.pop() for slip, found in meant.items() if len(found) == 1 and slip not in words}

    def corrected(self, text: str) -> str:
        return _WORD.sub(lambda found: self._meant.get(found[0].lower(), found[0]), text)
