"""Amounts as people type them: 1,234.50, 1.234,50, 2k, 1.2万, 三千五, fifty dollars."""

import re
from decimal import Decimal
from itertools import islice

from perdure.forms import currencies
from perdure.forms.number_words import NUMBER_WORDS, read_number_words
from perdure.forms.spans import Span, longest

# More than any answer holds, and longer than any amount.
MAX_AMOUNTS = 100
MAX_LENGTH = 28
_SCALES = {"k": 1000, "thousand": 1000, "m": 10**6, "million": 10**6, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_NUMERALS = "零〇一二两三四五六七八九十百千万亿壹贰叁肆伍陆柒捌玖拾佰仟"
_CODES = re.compile(r"(?<![a-z])(?:rm|rmb|usd|eur|gbp|myr|cny|sgd)(?![a-z])", re.IGNORECASE)
_RUN = re.compile(
    rf"(?<![a-z\d./-])(?<!\d,)-?(?:\d{{1,3}}(?:[ ']\d{{3}})+(?!\d)|[\d{_NUMERALS}])"
    rf"(?:[.,点块元圆毛角]?[\d{_NUMERALS}]|\s?(?:k|m|thousand|million)(?![a-z]))*+[块元圆毛角分]?(?![a-z/]|-\d)",
    re.IGNORECASE,
)
_WORDS = re.compile(NUMBER_WORDS, re.IGNORECASE)
_MILLIONS = re.compile(r"[\d.,]+ ?m", re.IGNORECASE)
_AFTER_A_COUNT = re.compile(r"[个位名人间晚天张件份岁次台吧]|美[元金分]|欧元|英镑|\W|$")
# 两三百 is "two or three hundred", and 千万 is seldom a number.
_VAGUE = re.compile(
    r"^[百千万亿]|^[^点]*?(?:[一二两三四五六七八九]{2}[十百千万亿]"
    r"|(?<![^十百千万亿])[一二两三四五六七八九]{2}(?![〇零一二三四五六七八九]))"
)
_SCALED = re.compile(rf"([\d.,' ]+?)\s?({'|'.join(_SCALES)})?[块元圆]?", re.IGNORECASE)


def find_amounts(text: str) -> list[tuple[Decimal | None, Span]]:
    """Each amount and its place, with its currency. The value is None where it could be two things, as 1.234 can."""
    bare = _numbers(text)
    found: list[tuple[Decimal | None, Span]] = []
    for start, end in longest(bare):
        value = bare[start, end]
        if sign := currencies.BEFORE.search(text, max(start - 5, found[-1][1][1] if found else 0), start):
            start = sign.start()
        cents = currencies.CENTS.match(text, end)
        if unit := cents or currencies.AFTER.match(text, end):
            end = unit.end()
        if cents and value is not None:
            value /= 100
        if cents and found and _are_one_sum(text, found[-1][1], start):
            whole, (start, _) = found.pop()
            value = whole + value if whole is not None and value is not None and whole >= 0 and value < 1 else None
        # 2m may be two metres.
        if _MILLIONS.fullmatch(text, start, end):
            value = None
        found.append((value, (start, end)))
    return found


def _numbers(text: str) -> dict[Span, Decimal | None]:
    found: dict[Span, Decimal | None] = {}
    plain = _CODES.sub(lambda code: " " * len(code[0]), text)
    for run in islice(_RUN.finditer(plain), MAX_AMOUNTS):
        # One numeral within a sentence is usually part of a word, as in 一下 and 一共.
        if len(run[0]) > 1 or run[0].isdigit() or _AFTER_A_COUNT.match(plain, run.end()):
            value = _value(run[0].removeprefix("-")) if len(run[0]) <= MAX_LENGTH else None
            found[run.span()] = -value if value and run[0][0] == "-" else value
    for words in islice(_WORDS.finditer(plain), MAX_AMOUNTS):
        value = read_number_words(words[0])
        found.setdefault(words.span(), None if value is None else _tidy(value))
    return found


def _are_one_sum(text: str, whole: Span, cents_start: int) -> bool:
    """As in "5 dollars and 20 cents"."""
    is_joined = text[whole[1] : cents_start].strip(" ,").lower() in ("", "and")
    return is_joined and bool(currencies.currencies_in(text[whole[0] : whole[1]]))


def _value(text: str) -> Decimal | None:
    if scaled := _SCALED.fullmatch(text):
        number = _separated(scaled[1], bool(scaled[2]))
        scale = _SCALES.get((scaled[2] or "").lower(), 1)
        return None if number is None else _tidy(number * scale) if scale > 1 else number
    return None if _VAGUE.search(text) else _chinese(text)


def _tidy(number: Decimal) -> Decimal:
    return Decimal(int(number)) if number == int(number) else number.normalize()


def _separated(digits: str, scaled: bool) -> Decimal | None:
    digits = digits.replace(" ", "").replace("'", "")
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits) and not scaled:
        return None
    if re.fullmatch(r"\d+(\.\d+)?|[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?", digits):
        return Decimal(digits.replace(",", ""))
    if re.fullmatch(r"\d+,\d{1,2}|\d{1,3}(\.\d{3})+(,\d{1,2})?", digits):
        return Decimal(digits.replace(".", "").replace(",", "."))
    return None


def _chinese(text: str) -> Decimal | None:
    """Also as spoken, where the last unit is left out: 一万二, 3块5."""
    import cn2an

    def number(part: str) -> Decimal:
        if "点" in part and part[-1] in _SCALES:
            return number(part[:-1]) * _SCALES[part[-1]]
        spelled = part if not re.search("[十百千万亿]", part) else cn2an.transform(part, "an2cn")
        return Decimal(str(cn2an.cn2an(spelled, "smart")))

    parts = re.fullmatch(r"(?:([^块元圆毛角分]+)(?:[块元圆]|$))?(零)?(?:([^分])[毛角]?)??(?:(.)分)?", text)
    try:
        if parts is None:
            return None
        whole, zero, tenths, cents = parts.groups()
        tenths, cents = (None, tenths) if zero and not cents else (tenths, cents)
        return _tidy(
            sum(number(part or "0") / scale for part, scale in ((whole, 1), (tenths, 10), (cents, 100))) + Decimal()
        )
    except (ValueError, LookupError, ArithmeticError):
        return None
