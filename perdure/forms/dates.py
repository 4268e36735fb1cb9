"""Dates as people type and print them: 2027-01-02, 2/1/27, 2 Jan 2027, 2027年1月2日, yesterday."""

import re
from contextlib import suppress
from datetime import date
from itertools import islice

from perdure.forms.relative_dates import RELATIVE, read_relative
from perdure.forms.spans import Span

# More than any answer or line holds. A relative date takes a millisecond to read.
MAX_DATES = 50
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH = f"(?:{'|'.join(_MONTHS)}|sept|{'|'.join(name[:3] for name in _MONTHS)})"
_YEAR = r"(?:19|20)\d\d"
ZH = r"[\d〇零一二三四五六七八九十]"
_DATE = re.compile(
    rf"(?<!\d)(?P<iso>{_YEAR}([-/.])\d\d?\2\d\d?)"
    rf"|(?<![\d.])(?P<numeric>\d\d?([-/.])\d\d?\4(?:{_YEAR}|\d\d(?![.,]\d)))"
    rf"|(?P<zh>(?:{ZH}{{2,4}}\s*年\s*)?{ZH}{{1,2}}\s*月\s*{ZH}{{1,3}}\s*[日号]?)"
    rf"|(?<![a-z\d])(?P<named>\d\d?(?:st|nd|rd|th)?[-/ ]*(?:of )?{MONTH}(?![a-z])"
    rf"(?:[-/ ,.]*(?:{_YEAR}|\d\d(?![:.]?\d)))?"
    rf"|{MONTH}\.? ?\d\d?(?:st|nd|rd|th)?(?!\d)(?:,? ?{_YEAR})?)"
    rf"|(?P<relative>{RELATIVE})",
    re.IGNORECASE,
)


def find_dates(text: str, today: date) -> list[tuple[list[date], Span]]:
    """Each date's possible readings, day first, and its place. 01/02/2027 has two, and 31/02/2027 has none."""
    matches = islice(_DATE.finditer(text), MAX_DATES)
    return [(list(dict.fromkeys(_readings(match, today))), match.span()) for match in matches]


def month_in(words: str) -> int:
    return next(number for number, name in enumerate(_MONTHS, 1) if name[:3] in words)


def in_digits(text: str) -> str:
    """Turns the numerals of a Chinese date into digits."""
    if not re.search("[〇零一二三四五六七八九十]", text):
        return text
    import cn2an

    with suppress(ValueError):
        text = re.sub(f"{ZH}+", lambda digits: str(int(cn2an.cn2an(digits[0].replace("〇", "零"), "smart"))), text)
    return text


def _readings(match: re.Match[str], today: date) -> list[date]:
    text = match[0].casefold()
    if match["relative"]:
        return read_relative(text, today)
    numbers = [int(digits) for digits in re.findall(r"\d+", in_digits(text))]
    if match["named"]:
        return _valid(today, numbers[1] if len(numbers) > 1 else None, month_in(text), numbers[0])
    if match["numeric"]:
        first, second, year = numbers
        return _valid(today, year, second, first) + _valid(today, year, first, second)
    return _valid(today, numbers[0] if len(numbers) > 2 else None, *numbers[-2:]) if len(numbers) > 1 else []


def _valid(today: date, year: int | None, month: int, day: int) -> list[date]:
    """With no year, the nearest such day. A two-digit year is at most ten years ahead."""
    if year is not None and year < 100:
        year += 2000 if 2000 + year <= today.year + 10 else 1900
    found = []
    for candidate in [year] if year else range(today.year - 1, today.year + 2):
        with suppress(ValueError):
            found.append(date(candidate, month, day))
    return sorted(found, key=lambda day: abs(day - today))[:1]
