"""Dates as people type and print them: 2027-01-02, 2/1/27, 2 Jan 2027, 2027年1月2日, yesterday."""

import re
from contextlib import suppress
from datetime import date, datetime, time
from itertools import islice

# More than any answer or line holds. A relative date takes a millisecond to read.
MAX_DATES = 50
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = f"(?:{'|'.join(_MONTHS)}|sept|{'|'.join(name[:3] for name in _MONTHS)})"
_YEAR = r"(?:19|20)\d\d"
_ZH = r"[\d〇零一二三四五六七八九十]"
_DATE = re.compile(
    rf"(?<!\d)(?P<iso>{_YEAR}([-/.])\d\d?\2\d\d?)"
    rf"|(?<![\d.])(?P<numeric>\d\d?([-/.])\d\d?\4(?:{_YEAR}|\d\d(?![.,]\d)))"
    rf"|(?P<zh>(?:{_ZH}{{2,4}}\s*年\s*)?{_ZH}{{1,2}}\s*月\s*{_ZH}{{1,3}}\s*[日号]?)"
    rf"|(?<![a-z\d])(?P<named>\d\d?(?:st|nd|rd|th)?[-/ ]*(?:of )?{_MONTH}(?![a-z])"
    rf"(?:[-/ ,.]*(?:{_YEAR}|\d\d(?![:.]?\d)))?"
    rf"|{_MONTH}\.? ?\d\d?(?:st|nd|rd|th)?(?!\d)(?:,? ?{_YEAR})?)"
    r"|(?P<relative>(?:the )?day before yesterday|yesterday|today|tomorrow"
    r"|(?:(?<!\d)\d++|a|two|three) (?:day|week)s? ago"
    r"|[今昨前明后]天|(?<!\d)\d++天前)",
    re.IGNORECASE,
)


def find_dates(text: str, today: date) -> list[tuple[list[date], tuple[int, int]]]:
    """Each date's possible readings, day first, and its place. 01/02/2027 has two, and 31/02/2027 has none."""
    matches = islice(_DATE.finditer(text), MAX_DATES)
    return [(list(dict.fromkeys(_readings(match, today))), match.span()) for match in matches]


def _readings(match: re.Match[str], today: date) -> list[date]:
    text = match[0].lower()
    if match["relative"]:
        import dateparser

        settings = {"RELATIVE_BASE": datetime.combine(today, time(12))}
        moment = dateparser.parse(text.removeprefix("the "), languages=["en", "zh"], settings=settings)
        return [moment.date()] if moment else []
    if match["zh"] and re.search("[〇零一二三四五六七八九十]", text):
        import cn2an

        with suppress(ValueError):
            text = re.sub(f"{_ZH}+", lambda digits: str(int(cn2an.cn2an(digits[0].replace("〇", "零"), "smart"))), text)
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    if match["named"]:
        month = next(number for number, name in enumerate(_MONTHS, 1) if name[:3] in text)
        return _valid(today, numbers[1] if len(numbers) > 1 else None, month, numbers[0])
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
