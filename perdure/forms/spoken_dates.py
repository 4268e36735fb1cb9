"""Dates as people say them in a chat, where much is left out: next Monday, the 5th, 5 to 8 March, 下周三."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from itertools import islice
from typing import NamedTuple

from perdure.forms.calendar import Calendar, existing
from perdure.forms.dates import MAX_DATES, MONTH, ZH, find_dates, in_digits, month_in
from perdure.forms.spans import Span, longest

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = r"(?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|wed|thur?s?|fri|sat|sun)"
_ZH_WEEKDAY = r"(?:周|星期|礼拜)(?P<weekday>[一二三四五六日天1-7])"
_ORDINAL = (
    r"(?:\d\d?(?:st|nd|rd|th)|(?:twenty[ -]|thirty[ -])?(?:first|second|third|fourth|fifth|sixth|seventh|eighth|ninth)"
    r"|tenth|eleventh|twelfth|(?:thir|four|fif|six|seven|eigh|nine)teenth|twentieth|thirtieth)"
)
_DAY = rf"(?:the )?(?P<day>{_ORDINAL}|\d\d?)"
_YEAR = r"(?:,? (?:of )?(?P<year>(?:19|20)\d\d|(?:this|next|last) year))?"
_TO = r"(?: ?[-–~] ?| (?:to|until|till|through) )"
_SHIFTS = {"this": 0, "next": 1, "last": -1, "这": 0, "本": 0, "今": 0, "下": 1, "明": 1, "上": -1, "去": -1}
_SHIFTS |= {"下下": 2, "上上": -2}
_TIME_OF_DAY = re.compile(
    r",? (?:(?:in the )?(?:morning|afternoon|evening)|night|(?:at )?(?:\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d))(?![a-z\d])"
    rf"|(?:早上|上午|中午|下午|晚上)(?:{ZH}{{1,2}}点半?)?"
)
_RANGE_WORD = re.compile(rf"{_TO}|[到至]")
_BESIDE = re.compile(r"[ ,]{0,2}")
# Two digits after a month's name may be a year, and may begin the next thing: "5 March 12 guests".
_LOOSE_YEAR = re.compile(r"\d.*[a-z][ ,.]+\d\d")


class Found(NamedTuple):
    # Every day that the words could mean.
    days: list[date]
    span: Span


def _day(match: re.Match[str]) -> int:
    from text_to_num import alpha2digit

    words = in_digits(match["day"])
    digits = re.match(r"\d+", words) or re.match(r"\d+", alpha2digit(words, "en", 0))
    return int(digits[0]) if digits else 0


def _weekday(match: re.Match[str]) -> int:
    name = match["weekday"]
    if len(name) > 1:
        return _WEEKDAYS.index(name[:3])
    return int(name) - 1 if name.isdigit() else min("一二三四五六日天".index(name), 6)


def _day_and_month(match: re.Match[str], calendar: Calendar) -> list[date]:
    digits = in_digits(match["month"])
    month = int(digits) if digits.isdigit() else month_in(digits) if digits.isascii() else 0
    year = match["year"]
    if not year:
        return calendar.day_of_year(month, _day(match))
    number = int(year) if year.isdigit() else calendar.today.year + _SHIFTS[year.removesuffix(" year")]
    return existing(number, month, _day(match))


def _first_day(match: re.Match[str], calendar: Calendar) -> list[date]:
    return _day_and_month(match, calendar) if _day(match) < int(match["last"]) else []


def _two_numbers(match: re.Match[str], calendar: Calendar) -> list[date]:
    first = int(match["first"])
    second = int(match["second"])
    return calendar.day_of_year(second, first) + calendar.day_of_year(first, second)


def _day_of_month(match: re.Match[str], calendar: Calendar) -> list[date]:
    if match["shift"]:
        return calendar.in_month(_SHIFTS[match["shift"]], _day(match))
    return calendar.day_of_month(_day(match))


def _chinese_weekday(match: re.Match[str], calendar: Calendar) -> list[date]:
    if match["shift"]:
        return [calendar.in_week(_SHIFTS[match["shift"]], _weekday(match))]
    return calendar.weekday(_weekday(match))


def _weekday_of_week(match: re.Match[str], calendar: Calendar) -> list[date]:
    """To some, Sunday is the last day of its week, and to others the first."""
    shift = _SHIFTS[match["shift"]]
    weekday = _weekday(match)
    other = shift + (calendar.today.weekday() == 6) - (weekday == 6)
    return [calendar.in_week(shift, weekday), calendar.in_week(other, weekday)]


def _english_weekday(match: re.Match[str], calendar: Calendar) -> list[date]:
    """To some, "next Friday" is the first to come, and to others the one in next week."""
    weekday = _weekday(match)
    today = calendar.today.weekday()
    match match["shift"]:
        case "next":
            return [calendar.coming(weekday), calendar.in_week(2 if today == 6 and weekday < 6 else 1, weekday)]
        case "last":
            return [calendar.latest(weekday), calendar.in_week(-1, weekday)]
        case "coming" | "this coming":
            return [calendar.coming(weekday)]
        case "this" if weekday == today or (weekday > today and calendar.leaning != "past"):
            return [calendar.in_week(0, weekday)]
        case "this":
            return replace(calendar, start=None).weekday(weekday)
    return calendar.weekday(weekday)


_WHICH = "(?P<shift>this|next|last)"
_FORMS: list[tuple[str, Callable[[re.Match[str], Calendar], list[date]]]] = [
    (rf"{_DAY}(?: of |[ -])?(?P<month>{MONTH}){_YEAR}", _day_and_month),
    (rf"(?<!\d )(?P<month>{MONTH})\.? ?{_DAY}{_YEAR}", _day_and_month),
    # The first day of "5 to 8 March" borrows its month.
    (rf"{_DAY}(?={_TO}(?:the )?(?P<last>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month>{MONTH}){_YEAR})", _first_day),
    (rf"(?:(?P<year>[今明去])年)?(?P<month>{ZH}{{1,2}})月(?P<day>{ZH}{{1,3}})[日号]?", _day_and_month),
    (r"(?<![./])(?P<first>\d\d?)/(?P<second>\d\d?)(?![./]\d)", _two_numbers),
    (rf"(?:the |(?=\d))(?P<day>{_ORDINAL})(?:(?: of)? {_WHICH} month)?", _day_of_month),
    (rf"(?:(?P<shift>[这本下上])个?月)?(?P<day>{ZH}{{1,3}})[日号]", _day_of_month),
    (rf"(?:(?P<shift>this coming|coming|this|next|last) )?{_WEEKDAY}", _english_weekday),
    (rf"{_WEEKDAY},? (?:of )?{_WHICH} week", _weekday_of_week),
    (rf"{_WHICH} week,? (?:on )?{_WEEKDAY}", _weekday_of_week),
    (rf"(?:(?P<shift>下下|上上|[这本下上])个?)?{_ZH_WEEKDAY}", _chinese_weekday),
]
_PATTERNS = [
    (re.compile(rf"(?:(?<![a-z\d])|(?![a-z\d]))(?:{pattern})(?:(?![a-z\d])|(?<![a-z\d]))"), read)
    for pattern, read in _FORMS
]
_BARE_WEEKDAY = re.compile(_WEEKDAY)
_BARE_ZH_WEEKDAY = re.compile(_ZH_WEEKDAY)
# The last day of "March 5-8" borrows its month.
_LAST_DAY = re.compile(rf"{_TO}(?P<day>\d\d?)(?![a-z\d]| {MONTH}|[/.月-]\d)")


def find_spoken_dates(text: str, calendar: Calendar) -> list[Found]:
    """`text` is in lower case."""
    matches = {
        match.span(): (match, read)
        for pattern, read in _PATTERNS
        for match in islice(pattern.finditer(text), MAX_DATES)
    }
    printed = {span: days for days, span in find_dates(text, calendar.today) if _stands_alone(text, span)}
    found: list[Found] = []
    for span in longest([*matches, *printed]):
        days = printed.get(span, [])
        if span in matches:
            match, read = matches[span]
            days = read(match, _counting_from(found, text, span[0], calendar))
        found.append(Found(list(dict.fromkeys(days)), span))
        last = _LAST_DAY.match(text, span[1])
        if last and len(found[-1].days) == 1 and re.match(MONTH, text[span[0] :]):
            found.append(Found(existing(days[0].year, days[0].month, int(last["day"])), last.span("day")))
    return [Found(days, _with_time(text, span)) for days, span in _with_weekdays_joined(text, found)]


def _stands_alone(text: str, span: Span) -> bool:
    start, end = span
    has_loose_year = _LOOSE_YEAR.fullmatch(text, start, end)
    if has_loose_year and ("," in text[start:end] or text[end:].strip(" .!")):
        return False
    return not (text[end - 1].isdigit() and text[end : end + 1].isdigit())


def _counting_from(found: list[Found], text: str, start: int, calendar: Calendar) -> Calendar:
    """In "5 March to the 8th", the second date is counted from the first."""
    if not found or not _RANGE_WORD.fullmatch(text, found[-1].span[1], start):
        return calendar
    first = found[-1].days
    return Calendar(calendar.today, start=first[0]) if len(first) == 1 else Calendar(calendar.today, "distant")


def _with_weekdays_joined(text: str, found: list[Found]) -> list[Found]:
    joined: list[Found] = []
    for each in found:
        if joined and (one := _as_one(text, joined[-1], each)):
            joined[-1] = one
        else:
            joined.append(each)
    return joined


def _as_one(text: str, first: Found, second: Found) -> Found | None:
    """A weekday beside a date is part of it. "Friday 8 January" has no reading unless that day is a Friday."""
    if not _BESIDE.fullmatch(text, first.span[1], second.span[0]):
        return None
    for name, other in ((first, second), (second, first)):
        if weekday := _BARE_WEEKDAY.fullmatch(text, *name.span) or _BARE_ZH_WEEKDAY.fullmatch(text, *name.span):
            days = [day for day in other.days if day.weekday() == _weekday(weekday)]
            return Found(days, (first.span[0], second.span[1]))
    return None


def _with_time(text: str, span: Span) -> Span:
    """A time of day does not change which day is meant."""
    time = _TIME_OF_DAY.match(text, span[1])
    return (span[0], time.end()) if time else span
