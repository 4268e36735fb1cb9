"""Finding a labelled phrase in a reader's text, whatever its case, spacing and markup."""

import html
import re
import unicodedata
from functools import cache
from itertools import pairwise

_TAG = re.compile(r"</?(?:br|p|b|i|u|em|strong|sup|sub)\s*/?>|<!--.*?-->", re.IGNORECASE)
_LINK = re.compile(r"\[([^\[\]\n]*)\]\([^()\s]*(?: \"[^\"]*\")?\)")
_MARKUP = re.compile(r"[*_`\\\xad\u200b]|^ *#+ ", re.MULTILINE)
_LOOKALIKES = str.maketrans("‘’“”–—−‐", "''\"\"----") | str.maketrans({"☑": "[x]", "☒": "[x]", "☐": "[]"})
# A space, or what a reader joins lines and cells with.
_SEPARATOR = r"[\s|.,;:/>›·•-]"
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_TRAILING_ZEROS = re.compile(r"(?<=\d)(?:\.0+|(\.\d*[1-9])0+)(?!\.?\d)")
_INNER_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")


def normalize(text: str) -> str:
    """Keeps lines and pipes. `2,500.00` and `2500` become the same, but `4.5%` and `0.045` do not."""
    text = _LINK.sub(r"\1", _TAG.sub(" ", text))
    text = unicodedata.normalize("NFKC", html.unescape(text)).casefold().translate(_LOOKALIKES)
    text = _THOUSANDS.sub("", _MARKUP.sub("", text))
    return _TRAILING_ZEROS.sub(r"\1", text)


def _gap(before: str, after: str, spaced: bool) -> str:
    """What may stand between two neighbouring characters of a phrase."""
    if before.isdigit() and after.isdigit():
        return rf"[.,]?\s{_SEPARATOR}*" if spaced else ""
    if spaced:
        return f"{_SEPARATOR}*"
    # A word may be hyphenated at the end of a line.
    return r"[\s-]*" if before.isalpha() and after.isalpha() else r"\s*"


@cache
def pattern(phrase: str) -> str:
    """A regular expression for the phrase in normalized text, but not inside a longer number or word."""
    words = _INNER_HYPHEN.sub("", normalize(phrase)).split()
    letters = [(letter, at == 0) for word in words for at, letter in enumerate(word)]
    first = letters[0][0]
    last = letters[-1][0]
    body = re.escape(first)
    for (before, _), (after, spaced) in pairwise(letters):
        body += _gap(before, after, spaced) + re.escape(after)
    start = r"(?<!\d)(?<!\d[.,])" if first.isdigit() else r"(?<![a-z])" if first.isalpha() else ""
    end = r"(?![.,]?\d|%)" if last.isdigit() else r"(?![a-z])" if last.isalpha() else ""
    return f"(?:{start}{body}{end})"


def contains(text: str, phrase: str) -> bool:
    return re.search(pattern(phrase), text) is not None
