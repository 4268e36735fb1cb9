"""Reading JSON from a model's text."""

import re
from typing import Any

import json_repair
from msgspec import DecodeError

from perdure.spec.errors import Invalid
from perdure.spec.values import Json, decode, is_too_deep, normalized

_FENCED = re.compile(r"```\w*+\s*+(.*?)```", re.DOTALL)
_BRACKETED = re.compile(r"\A[^\[{]*+([\[{].*[\]}])", re.DOTALL)


def parse_output(text: str) -> Any:
    """Forgives fences, prose around the value, single quotes and trailing commas."""
    fenced = _FENCED.findall(text)
    for candidate in (text, *fenced[-1:], *_BRACKETED.findall(text)):
        try:
            return decode(candidate)
        except (DecodeError, RecursionError):
            continue
    try:
        repaired = json_repair.loads(fenced[-1] if fenced else text)
    except (ValueError, RecursionError):
        repaired = ""
    if repaired == "":
        raise Invalid([("", "the answer holds no JSON")], "invalid_output")
    return normalized(repaired)


def parse_arguments(text: str) -> Json | None:
    """A call's arguments, or None. These are never repaired: a guess at a cut amount could pay the wrong sum."""
    try:
        value = decode(text.strip() or "{}")
        value = decode(value or "{}") if isinstance(value, str) else {} if value is None else value
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not is_too_deep(value) else None
