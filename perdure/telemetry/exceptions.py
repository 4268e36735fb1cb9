"""Describing an exception without its text, which may quote a user. A log cannot be erased."""

import os
import traceback
from collections.abc import Iterable, Iterator

from perdure.spec.errors import Fault

HINT = "Exceptions' text is left out, since it may hold a user's data. PERDURE_LOG_ERROR_TEXT=true logs it."
# These speak of the app's files or of a service, and quote no user.
_ABOUT_THE_DEPLOYMENT = {
    "bad_app",
    "bad_setting",
    "bad_tool",
    "download_failed",
    "model_not_configured",
    "store_unavailable",
    "temporal_unavailable",
}
_TEMPORALS_OWN = "temporalio.service.RPCError"
# A shorter text says nothing of anyone, and would match inside other words.
_SHORTEST_TEXT = 4


def summary(error: BaseException) -> str:
    """Its type, and whatever else is known to hold no user's data."""
    name = _type_name(error)
    if _is_harmless(error):
        return f"{name}: {error}"
    if isinstance(error, Fault):
        return f"{type(error).__name__} ({error.code})"
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
        return f"{name} ({os.strerror(error.errno)})"
    return name


def frames(error: BaseException) -> str:
    """The traceback of the exception and of each that led to it, with the earliest first."""
    parts = []
    for each in reversed(list(_family([error]))):
        stack = "".join(traceback.format_tb(each.__traceback__))
        parts.append(f"Traceback (most recent call last):\n{stack}{summary(each)}" if stack else summary(each))
    return "\n\n".join(parts) + f"\n{HINT}"


def without_text(message: str, errors: Iterable[BaseException]) -> str:
    """Puts a summary wherever the message quotes one of these exceptions."""
    quotes = {quote: summary(error) for error in _family(errors) for quote in _quotes(error)}
    for quote in sorted(quotes, key=len, reverse=True):
        message = message.replace(quote, quotes[quote])
    return message


def _quotes(error: BaseException) -> list[str]:
    if _is_harmless(error):
        return []
    try:
        return [text for text in (repr(error), str(error)) if len(text) >= _SHORTEST_TEXT]
    except Exception:
        return []  # What cannot be printed was not quoted.


def _is_harmless(error: BaseException) -> bool:
    if isinstance(error, Fault):
        return error.code in _ABOUT_THE_DEPLOYMENT
    return isinstance(error, ImportError) or _type_name(error) == _TEMPORALS_OWN


def _type_name(error: BaseException) -> str:
    kind = type(error)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def _family(errors: Iterable[BaseException]) -> Iterator[BaseException]:
    """Each exception once, followed by its cause and, for a group, its members."""
    pending = list(errors)
    seen = set()
    while pending:
        error = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        yield error
        if error.__cause__ is not None:
            pending.append(error.__cause__)
        elif error.__context__ is not None and not error.__suppress_context__:
            pending.append(error.__context__)
        if isinstance(error, BaseExceptionGroup):
            pending.extend(error.exceptions)
