"""A receipt's currency, date and merchant."""

import re
from collections import Counter
from datetime import date

from perdure.formats.ocr import Row
from perdure.forms.dates import find_dates

_CODES = (
    "MYR|USD|SGD|EUR|GBP|CNY|JPY|AUD|CAD|NZD|HKD|TWD|THB|IDR|INR|KRW|PHP|VND|CHF|AED|SAR|BND|SEK|NOK|DKK|ZAR|BRL|MXN"
)
# Some codes are also words, so one counts only beside a figure, in brackets, or at the end of a row.
_CODE = re.compile(rf"(?m)(?<![A-Za-z])({_CODES})(?= ?[\d$:)]|$)|\d\.\d\d ?({_CODES})\b")
_SIGNS = {
    "MYR": r"(?<![A-Za-z])RM(?![A-Za-z])|(?i:ringgit)",
    "CNY": r"RMB|人民币|价税合计|\d\s?元|[¥￥]\s?\d[\d,]*\.\d\d",
    "JPY": r"\d\s?円|[¥￥]\s?\d[\d,]*(?![\d.,])",
    "SGD": r"(?<![A-Z])SG?\$",
    "HKD": r"HK\$",
    "USD": r"US\$|(?<![A-Z])\$\s?\d",
    "EUR": "€",
    "GBP": "£",
    "INR": r"₹|\bRs\.?\s?\d",
    "IDR": r"\bRp\.?\s?\d",
    "THB": r"฿|(?i:\bbaht\b)",
    "KRW": "₩",
    "PHP": "₱",
    "VND": "₫",
}
_COMPANY = re.compile(
    r"(?i)\b(s[dob]n\W*bhd|s/b|berhad|enterprise|trading|ltd|limited|inc|llc|gmbh|plt|pte|resto?[a-z]+)\b|公司"
)
_NOT_A_NAME = re.compile(r"(?i)receipt|invoice|welcome|copy|cash bill|发票")


def find_currencies(rows: list[Row]) -> list[str]:
    """The currencies that the receipt shows, most often shown first. A bare $ is read as USD."""
    text = "\n".join(row.text for row in rows)
    counts = Counter(code for pair in _CODE.findall(text) for code in pair if code)
    counts.update({code: len(re.findall(pattern, text)) for code, pattern in _SIGNS.items()})
    if any(counts[code] for code in ("SGD", "HKD", "AUD", "CAD", "NZD", "TWD")) and not re.search(r"US[D$]", text):
        del counts["USD"]
    return [code for code, count in counts.most_common() if count]


def find_date(rows: list[Row], month_first: bool) -> date | None:
    """The first full date, preferring one on a row that calls it the date."""
    for row in sorted(rows, key=lambda row: not re.search(r"(?i)(?<!due )date|日期", row.text)):
        for readings, (start, end) in find_dates(row.text, date.today()):
            has_year = len(re.findall(r"\d", row.text[start:end])) > 2
            if has_year and (plausible := [day for day in readings if 2000 <= day.year <= date.today().year + 1]):
                return plausible[-1 if month_first else 0]
    return None


def find_merchant(rows: list[Row]) -> str | None:
    # A Chinese invoice names the buyer first, and then the seller.
    if named := [name for row in rows for name in re.findall(r"名\s*称\s*[:：]\s*(\S{4,})", row.text)]:
        return str(named[-1])
    top = [
        row.text for row in rows[:8] if len(re.findall(r"[^\W\d]", row.text)) > 3 and not _NOT_A_NAME.search(row.text)
    ]
    likely = [text for text in top if _COMPANY.search(text)] or [text for text in top if text.isupper()] or top
    return re.sub(r"\s*\([^)]*\d[^)]*\)?", "", likely[0]).strip() if likely else None
