"""The type and the default of a field, in words, from its JSON Schema."""

import json
from collections.abc import Callable

from perdure.spec.values import Json

_WORDS = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean", "object": "map"}
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# A longer default would crowd its table.
LONGEST_DEFAULT = 40


def alternatives(schema: Json) -> list[Json]:
    """The members of a union, without null."""
    members = schema.get("anyOf") or schema.get("oneOf")
    if members is None:
        return [] if schema.get("type") == "null" else [schema]
    return [found for member in members for found in alternatives(member)]


def _is_duration(schema: Json) -> bool:
    return schema.get("type") == ["number", "string"]


def _literal(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}`"


def _bounds(schema: Json) -> str:
    if "minimum" not in schema:
        return ""
    if "maximum" not in schema:
        return f" from {schema['minimum']:,}"
    return f" from {schema['minimum']:,} to {schema['maximum']:,}"


def item_of(schema: Json) -> Json | None:
    """The schema of a list's items or of a map's values, if it says anything."""
    named = next(iter(schema.get("patternProperties", {}).values()), None)
    item = schema.get("items") or named or schema.get("additionalProperties")
    return item if isinstance(item, dict) else None


def type_of(schema: Json, named: Callable[[str], str] = str) -> str:
    """`named` gives the words for a `$ref`."""
    return " or ".join(dict.fromkeys(_single_type(member, named) for member in alternatives(schema)))


def _single_type(schema: Json, named: Callable[[str], str]) -> str:
    if "$ref" in schema:
        return named(schema["$ref"])
    if "const" in schema or "enum" in schema:
        return " or ".join(map(_literal, schema.get("enum") or [schema["const"]]))
    if _is_duration(schema):
        return "duration"
    if schema.get("format") in ("path", "file-path"):
        return "path"
    kind = schema.get("type", "any")
    kind = kind[0] if isinstance(kind, list) else kind
    word = "list" if kind == "array" else _WORDS.get(kind, "any value")
    if (item := item_of(schema)) is None:
        return word + _bounds(schema)
    inner = type_of(item, named)
    return f"{word} of ({inner})" if " or " in inner else f"{word} of {inner}"


def default_of(schema: Json) -> str:
    value = schema.get("default")
    if value in (None, "", [], {}):
        return ""
    if any(map(_is_duration, alternatives(schema))):
        unit = next((unit for unit, size in _UNITS.items() if value % size == 0), "s")
        return f"`{value / _UNITS[unit]:g}{unit}`"
    return _literal(value) if len(_literal(value)) <= LONGEST_DEFAULT else "built in"
