"""A receipt's currency."""

import re
from collections import Counter

from perdure.toolkit.receipts.rows import Row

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


def find_currencies(rows: list[Row]) -> list[str]:
    """The currencies that the receipt shows, most often shown first. A bare $ is read as USD."""
    text = "\n".join(row.text for row in rows)
    counts = Counter(code for pair in _CODE.findall(text) for code in pair if code)
    counts.update({code: len(re.findall(pattern, text)) for code, pattern in _SIGNS.items()})
    if any(counts[code] for code in ("SGD", "HKD", "AUD", "CAD", "NZD", "TWD")) and not re.search(r"US[D$]", text):
        del counts["USD"]
    return [code for code, count in counts.most_common() if count]
