"""Days counted from today: tomorrow, 大后天, in two weeks, 3 days ago."""

import re
from datetime import date, datetime, time, timedelta

from perdure.forms.amounts import find_amounts
from perdure.forms.number_words import NUMBER_WORDS

_NAMED = {
    "大前天": -3,
    "(?:the )?day before yesterday|前天": -2,
    "yesterday|last night|昨[天日晚]": -1,
    "today|tonight|this (?:morning|afternoon|evening)|今[天日晚早]": 0,
    "tomorrow|明[天日晚早]": 1,
    "(?:the )?day after tomorrow|后天": 2,
    "大后天": 3,
}
_COUNT = rf"(?:(?<![\d.,])\d{{1,4}}|{NUMBER_WORDS}|an?) (?:day|week|month|year)s?"
_UNITS = {"day": "day|天", "week": "week|周|星期|礼拜", "month": "month|月", "year": "year|年"}
RELATIVE = (
    rf"(?<![a-z])(?:{_COUNT} ago|(?<!for ){_COUNT} from (?:now|today|tomorrow)|in {_COUNT}(?:'?s?'? time)?)(?![a-z])"
    r"|(?<![\d.一二两三四五六七八九十百])[\d一二两三四五六七八九十百]{1,4}(?:天|周|个?星期|个?礼拜|个月"
    r"|年)[以之]?[前后]"
    rf"|(?<![a-z])(?:{'|'.join(_NAMED)})(?![a-z])"
)


def read_relative(words: str, today: date) -> list[date]:
    """`words` are in lower case, and match `RELATIVE`."""
    for pattern, days in _NAMED.items():
        if re.fullmatch(pattern, words):
            return [today + timedelta(days)]
    import dateparser

    unit = next(unit for unit, pattern in _UNITS.items() if re.search(pattern, words.removesuffix("today")))
    counted = re.split(_UNITS[unit], words)[0].removeprefix("in ").rstrip(" 个")
    counts = [1] if counted in ("a", "an") else [value for value, _ in find_amounts(counted)]
    count = counts[0] if len(counts) == 1 else None
    if count is None or count != int(count) or count > 9999:
        return []
    start = today + timedelta(words.endswith("tomorrow"))
    phrase = f"{count} {unit}s ago" if words.endswith(("ago", "前")) else f"in {count} {unit}s"
    moment = dateparser.parse(phrase, languages=["en"], settings={"RELATIVE_BASE": datetime.combine(start, time(12))})
    return [moment.date()] if moment else []
