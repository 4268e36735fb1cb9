"""Running an app's own regular expressions on a user's text."""

import logging
from typing import Any

import regex  # type: ignore[import-untyped]

MAX_SECONDS = 0.25
log = logging.getLogger(__name__)


def find_matches(pattern: str, text: str, ascii_only: bool = False) -> list[Any]:
    """A pattern that backtracks without end finds nothing. Python's own `re` could not be stopped."""
    try:
        return list(regex.finditer(pattern, text, regex.ASCII if ascii_only else 0, timeout=MAX_SECONDS))
    except regex.error:
        return []  # A JSON Schema's pattern may use syntax that Python lacks.
    except TimeoutError:
        log.warning("The pattern %r took over %s s on a message and found nothing. Simplify it.", pattern, MAX_SECONDS)
        return []
