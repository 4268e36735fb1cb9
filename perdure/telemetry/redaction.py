"""Taking secrets out of text that Perdure did not write, such as an exception's."""

import os
import re
from functools import lru_cache

MASK = "[secret]"
_SECRET_NAME = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE)
_SHAPES = re.compile(
    r"(\bBearer\s+)[\w.~+/=-]{8,}"
    r"|(://[^\s:/@]{0,200}:)[^\s@/]+(?=@)"
    r"|((?:password|passwd|secret|token|api[_-]?key)['\"]?(?:=|: ?(?=['\"]))['\"]?)[^\s&'\",;]+"
    # A JWT's first part ends where another could begin, or each beginning would be searched to the end of the text.
    r"|()\b(?:pd_[0-9a-f]{32,}|sk-[\w-]{16,}|whsec_\S{16,}|eyJ(?:(?!-eyJ)[\w-])++\.[\w-]+\.[\w-]+)",
    re.IGNORECASE,
)
# It says where a secret is kept, and holds none.
_VARIABLE = re.compile(r"\$\{\w+\}")
_known: set[str] = set()


def remember(*secrets: str) -> None:
    """Also takes note of every variable whose name says that it holds a secret."""
    named = [value for name, value in os.environ.items() if _SECRET_NAME.search(name) and not value.startswith("/")]
    _known.update(part for value in (*secrets, *named) for part in (value, *value.split(",")) if len(part) >= 8)


@lru_cache(maxsize=1)
def _longest_first(count: int) -> list[str]:
    return sorted(_known, key=len, reverse=True)


def redact(text: str) -> str:
    for secret in _longest_first(len(_known)):
        text = text.replace(secret, MASK)
    return _SHAPES.sub(_masked, text)


def _masked(match: re.Match[str]) -> str:
    lead = match[match.lastindex or 0]
    return match[0] if _VARIABLE.fullmatch(match[0], len(lead)) else f"{lead}{MASK}"
