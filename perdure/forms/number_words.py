"""Numbers in English words: twenty-one, 2 hundred, half a million, one point five."""

import re
from decimal import Decimal

_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "grand": 1000, "million": 10**6, "billion": 10**9}
_SCALE = f"(?:{'|'.join(_SCALES)})"
_SMALL = (
    r"(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|fou?r|fif|six|seven|eigh|nine)ty)"
)
# In "that one" and "no one", the word is no number.
_NOT_A_PRONOUN = r"(?!(?<=\bthat )one|(?<=\bthis )one|(?<=\bthe )one|(?<=\bno )one|(?<=\bno-)one)"
NUMBER_WORDS = (
    rf"(?<![a-z\d./])(?<!\d,){_NOT_A_PRONOUN}"
    rf"(?:(?:\d{{1,6}}(?:\.\d{{1,6}})? ?|(?:half )?a ){_SCALE}|\d{{1,6}} and a half|{_SMALL}|hundred|thousand)(?![a-z])"
    rf"(?:[ -](?:and |point )?(?:{_SMALL}|{_SCALE}|a half)(?![a-z])){{0,20}}"
)


def read_number_words(words: str) -> Decimal | None:
    """None for words that are not one number, such as "two fifty"."""
    try:
        return _value(words.lower().replace("-", " "))
    except ValueError:
        return None


def _value(words: str) -> Decimal:
    from text_to_num import text2num

    words = re.sub(r"^a ", "one ", words)
    if re.fullmatch(r"\d+(\.\d+)?", words):
        return Decimal(words)
    if words.startswith("half a "):
        return _value(words.removeprefix("half ")) / 2
    if half := re.fullmatch(rf"(\d+|{_SMALL}(?: {_SMALL})?) and a half(?: ({_SCALE}))?", words):
        return (_value(half[1]) + Decimal("0.5")) * _SCALES.get(half[2], 1)
    if point := re.fullmatch(rf"(.+) point ((?:{_SMALL} ?)+?)(?: ({_SCALE}))?", words):
        decimals = "".join(str(text2num(word, "en")) for word in point[2].split())
        if len(decimals) != len(point[2].split()) or "point" in point[1]:
            raise ValueError(words)
        return (_value(point[1]) + Decimal(f"0.{decimals}")) * _SCALES.get(point[3], 1)
    if counted := re.fullmatch(r"(.+?) ?(dozen|grand)", words):
        return _value(counted[1]) * _SCALES[counted[2]]
    if mixed := re.fullmatch(rf"([\d.]+) ?({_SCALE})(?: (thousand|million))?(?: (?:and )?(.+))?", words):
        remainder = _value(mixed[4]) if mixed[4] else 0
        if remainder >= _SCALES[mixed[3] or mixed[2]]:
            raise ValueError(words)
        return Decimal(mixed[1]) * _SCALES[mixed[2]] * _SCALES.get(mixed[3], 1) + remainder
    return Decimal(text2num(words, "en"))
