"""JSON in which every fraction is an exact `Decimal`, so that money never passes through a float."""

import hashlib
from decimal import Decimal
from typing import Any

import msgspec

Json = dict[str, Any]
MAX_DEPTH = 64


def _unwrap(value: object) -> object:
    if dump := getattr(value, "model_dump", None):
        return dump(by_alias=True)
    if isinstance(value, str):
        return str.__str__(value)[:]
    if to_list := getattr(value, "tolist", None):  # NumPy arrays and scalars
        return to_list()
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


def _fraction(text: str) -> Decimal:
    # Written out in full, a number such as 1e999999999 would fill the memory.
    if len(text.lower().partition("e")[2].lstrip("+-0")) > 3:
        raise ValueError("a number is out of range")
    return Decimal(text)


encode = msgspec.json.Encoder(decimal_format="number", enc_hook=_unwrap).encode
decode = msgspec.json.Decoder(float_hook=_fraction).decode


def dumps(value: object) -> str:
    return encode(value).decode()


def normalized(value: object) -> Any:
    """The value as it will read once stored."""
    return decode(encode(value))


def with_floats(value: Any) -> Any:
    """The value as `json.loads` would give it, except for numbers that a float would change."""
    match value:
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else value
        case dict():
            return {key: with_floats(item) for key, item in value.items()}
        case list():
            return [with_floats(item) for item in value]
    return value


def is_too_deep(value: object) -> bool:
    level: list[Any] = [value] if value and isinstance(value, (dict, list)) else []
    depth = 1
    while level and depth <= MAX_DEPTH:
        nested = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for children in nested for child in children if child and isinstance(child, (dict, list))]
        depth += 1
    return depth > MAX_DEPTH


def digest(*parts: object) -> str:
    return hashlib.sha256(encode(parts)).hexdigest()[:32]


def preview(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
