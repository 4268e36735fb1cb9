"""The signs and words that make a number a sum of money."""

import re

# Currencies that share a sign share an entry.
_NAMES = {
    "dollar": r"\$|dollars?|bucks?|usd|sgd|美元|美金|新币",
    "euro": r"€|euros?|eur|欧元",
    "pound": r"£|pounds?|quid|gbp|英镑",
    "yuan": r"¥|yuan|rmb|cny|人民币|(?<![美欧日港])[元圆]",
    "ringgit": r"ringgit|myr|rm|令吉|马币",
}
_CURRENCIES = {name: re.compile(rf"(?<![a-z])(?:{words})(?![a-z])", re.IGNORECASE) for name, words in _NAMES.items()}
BEFORE = re.compile(r"(?:[$€£¥]|(?<![a-z])(?:rmb?|usd|eur|gbp|myr|cny|sgd)|人民币) ?$", re.IGNORECASE)
AFTER = re.compile(rf" ?(?:{'|'.join(_NAMES.values())}|(?<=[块元圆毛角分])[钱整])(?![a-z\d])", re.IGNORECASE)
CENTS = re.compile(r" ?(?:cents?|¢|pence|pennies|penny|sen|美分)(?![a-z])", re.IGNORECASE)
_SPOKEN = re.compile(r"[$块毛角分¢]|cent|pence|penn|sen\b", re.IGNORECASE)


def currencies_in(text: str) -> set[str]:
    return {name for name, pattern in _CURRENCIES.items() if pattern.search(text)}


def is_money(amount: str) -> bool:
    """Whether an amount, as it was written, has a unit of money."""
    return bool(currencies_in(amount) or _SPOKEN.search(amount))
