"""Form fields from a JSON Schema."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from perdure.spec.schemas import fields_of
from perdure.spec.templates import as_text
from perdure.spec.values import Json, dumps

_KINDS = {bool: "boolean", int: "number", Decimal: "number", str: "string", type(None): "string"}


def _field(name: str, schema: Any, value: Any, root: Json) -> Json:
    schema = schema if isinstance(schema, dict) else {}
    schema = next((side for side in schema.get("anyOf", ()) if side.get("type") != "null"), {}) | schema
    schema = root.get("$defs", {}).get(str(schema.get("$ref")).rpartition("/")[2], {}) | schema
    declared = schema.get("type")
    kind = next((t for t in declared if t != "null"), None) if isinstance(declared, list) else declared
    kind = {"integer": "number", "object": "json", "array": "json"}.get(kind or "", kind) or _KINDS.get(
        type(value), "json"
    )
    choices = [True, False] if kind == "boolean" else schema.get("enum")
    shown = "" if value is None else dumps(value) if choices else as_text(value)
    return {
        "name": name,
        "kind": "json" if choices else kind,
        "choices": [(dumps(choice), as_text(choice)) for choice in choices or ()],
        "hint": schema.get("description"),
        "is_date": schema.get("format") == "date",
        "value": shown,
    }


def fields_for(schema: Json | None, names: Sequence[str] | None, values: Json) -> list[Json]:
    """With no names, all that the schema has. A field that it lacks goes by the type of its value."""
    declared = fields_of(schema or {})
    return [_field(n, declared.get(n), values.get(n), schema or {}) for n in (declared if names is None else names)]
