"""A role's output schema, in the form that each server's own JSON Schema support takes.

Whatever the server does with it, the answer is still checked against the schema itself.
"""

from collections.abc import Iterator
from copy import deepcopy

from perdure.spec.values import Json

# The keywords that OpenAI's strict mode is known to take.
_STRICT_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const", "$defs", "$ref"),
    *("description", "title", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"),
}


def _within(schema: object) -> Iterator[Json]:
    """The schema, and each that it holds."""
    if not isinstance(schema, dict):
        return
    yield schema
    named = [inner for key in ("properties", "$defs", "definitions") for inner in schema.get(key, {}).values()]
    listed = [inner for key in ("anyOf", "oneOf", "allOf", "prefixItems") for inner in schema.get(key, ())]
    for inner in (*named, *listed, schema.get("items")):
        yield from _within(inner)


def _objects(schema: Json) -> list[Json]:
    return [part for part in _within(schema) if "properties" in part or "object" in str(part.get("type"))]


def _names_every_field(part: Json) -> bool:
    """Closing any other object would lose fields that the role is meant to give."""
    named = part.get("properties", {}).keys()
    is_open = part.get("additionalProperties", False) is not False or "patternProperties" in part
    return bool(named) and not is_open and named >= set(part.get("required", ()))


def for_openai(schema: Json) -> Json:
    """Strict mode makes every field required, and so is asked for only where that changes nothing."""
    closed = deepcopy(schema)
    objects = _objects(closed)
    is_strict = all(part and part.keys() <= _STRICT_KEYWORDS for part in _within(closed)) and all(
        _names_every_field(part) and part["properties"].keys() == set(part.get("required", ())) for part in objects
    )
    for part in objects:
        part["additionalProperties"] = False
    return {"name": "answer", "schema": closed if is_strict else schema, "strict": is_strict}


def for_anthropic(schema: Json) -> Json | None:
    """None for a schema that it cannot express."""
    from anthropic import transform_schema

    try:
        return transform_schema(schema) if all(map(_names_every_field, _objects(schema))) else None
    except (ValueError, TypeError):
        return None
