"""Amounts as people type them: 1,234.50, 1.234,50, 2k, 1.2万, 三千五."""

import re
from decimal import Decimal

_SCALES = {"k": 1000, "thousand": 1000, "m": 10**6, "million": 10**6, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8}
_NUMERALS = "零〇一二两三四五六七八九十百千万亿壹贰叁肆伍陆柒捌玖拾佰仟"
_CODES = re.compile(r"(?<![a-z])(?:rm|rmb|usd|eur|gbp|myr|cny|sgd)(?![a-z])", re.IGNORECASE)
_RUN = re.compile(
    rf"(?<![a-z\d.,/-])-?(?:\d{{1,3}}(?:[ ']\d{{3}})+(?!\d)|[\d{_NUMERALS}])"
    rf"(?:[.,点块元圆毛角]?[\d{_NUMERALS}]|\s?(?:k|m|thousand|million)(?![a-z]))*+[块元圆毛角分]?(?![a-z/]|-\d)",
    re.IGNORECASE,
)
_SCALED = re.compile(rf"([\d.,' ]+?)\s?({'|'.join(_SCALES)})?[块元圆]?", re.IGNORECASE)


def find_amounts(text: str) -> list[tuple[Decimal | None, tuple[int, int]]]:
    """Each amount and its place. The value is None where the text could mean two things, as 1.234 can."""
    found = []
    plain = _CODES.sub(lambda code: " " * len(code[0]), text)
    for run in _RUN.finditer(plain):
        # One numeral within a sentence is usually part of a word, as in 一下 and 一共.
        if len(run[0]) > 1 or run[0].isdigit() or run[0] == plain.strip():
            value = _value(run[0].removeprefix("-"))
            found.append((-value if value and run[0][0] == "-" else value, run.span()))
    return found


def _value(text: str) -> Decimal | None:
    if scaled := _SCALED.fullmatch(text):
        number = _separated(scaled[1], bool(scaled[2]))
        scale = _SCALES.get((scaled[2] or "").lower(), 1)
        return None if number is None else _tidy(number * scale) if scale > 1 else number
    return _chinese(text)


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
    except (ValueError, KeyError):
        return None
