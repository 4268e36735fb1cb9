"""Reading JSON from a model's text. Its punctuation may be forgiven, but a value is never guessed."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import json5

from perdure.spec.errors import Invalid
from perdure.spec.values import Json, decode, is_too_deep, normalized, preview

# The JSON5 parser is slow, so a longer answer must be plain JSON.
MAX_LOOSE_CHARACTERS = 10_000
_FENCED = re.compile(r"```\w*+\s*+(.*?)```", re.DOTALL)
_BRACKETED = re.compile(r"\A[^\[{]*+([\[{].*[\]}])", re.DOTALL)


def _unambiguous(pairs: list[tuple[str, Any]]) -> Json:
    fields: Json = {}
    for name, value in pairs:
        if fields.setdefault(name, value) != value:
            raise ValueError(f"{name!r} is given twice")
    return fields


def _strict(text: str) -> Any:
    value = decode(text)
    json.loads(text, object_pairs_hook=_unambiguous, parse_float=Decimal)
    return value


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def _loose(text: str) -> Any:
    """JSON5 allows single quotes, bare keys, comments and trailing commas, and has one meaning for each."""
    try:
        return _strict(text)
    except ValueError:
        if len(text) > MAX_LOOSE_CHARACTERS:
            raise
    hooks: Json = {"parse_float": Decimal, "parse_constant": _no_constant, "object_pairs_hook": _unambiguous}
    return normalized(json5.loads(text, strict=False, **hooks))


def parse_output(text: str) -> Any:
    """Forgives a fence, or prose around the value. Of two different values, neither is taken."""
    with suppress(ValueError, RecursionError):
        return _strict(text)
    try:
        values = [_loose(found) for found in _FENCED.findall(text) or _BRACKETED.findall(text)]
    except (ValueError, RecursionError) as error:
        cause = preview(str(error).replace("<string>:", "line "))
        raise Invalid([("", f"the answer is not valid JSON ({cause})")], "invalid_output") from None
    if not values:
        raise Invalid([("", "the answer holds no JSON")], "invalid_output")
    if any(value != values[0] for value in values):
        raise Invalid([("", "the answer holds more than one JSON value")], "invalid_output")
    return values[0]


def parse_arguments(text: str) -> Json | None:
    """A call's arguments, or None. These are never repaired: a guess at a cut amount could pay the wrong sum."""
    try:
        value = _strict(text.strip() or "{}")
        value = _strict(value or "{}") if isinstance(value, str) else {} if value is None else value
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not is_too_deep(value) else None
