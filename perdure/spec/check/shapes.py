"""What a JSON Schema says for certain about a value. Where it is unclear, the checker stays silent."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from perdure.spec.values import Json

_TYPES = {bool: "boolean", int: "integer", float: "number", Decimal: "number", str: "string", list: "array"}


@dataclass(frozen=True)
class Shape:
    schema: Any
    root: Any = None

    @staticmethod
    def of_type(name: str) -> "Shape":
        return Shape({"type": name})

    @staticmethod
    def of_value(value: object) -> "Shape":
        if value is None:
            return Shape.of_type("null")
        return Shape({"type": _TYPES.get(type(value), "object"), "const": value})

    @staticmethod
    def of_fields(fields: dict[str, Any]) -> "Shape":
        return Shape({"type": "object", "properties": fields, "additionalProperties": False})

    @staticmethod
    def either(shapes: list["Shape"]) -> "Shape":
        return Shape({"anyOf": shapes})

    def _child(self, schema: Any) -> "Shape":
        return schema if isinstance(schema, Shape) else Shape(schema, self.root or self.schema)

    def options(self, depth: int = 0) -> list["Shape"]:
        """The alternatives that the value may take, with references followed."""
        schema = self.schema
        if not isinstance(schema, dict) or "allOf" in schema or depth > 20:
            return [ANY]
        if isinstance(ref := schema.get("$ref"), str):
            target = self.root or schema
            for part in ref.split("/")[1:]:
                target = target.get(part) if isinstance(target, dict) else None
            return self._child(target).options(depth + 1)
        if union := schema.get("anyOf") or schema.get("oneOf"):
            if "properties" in schema:
                return [ANY]
            return [option for member in union for option in self._child(member).options(depth + 1)]
        return [self]

    def types(self) -> set[str] | None:
        found: set[str] = set()
        for option in self.options():
            declared = option.schema.get("type") or ("object" if "properties" in option.schema else None)
            if declared is None:
                return None
            found |= {declared} if isinstance(declared, str) else set(declared)
        return found

    def values(self) -> list[Any] | None:
        """Every value that is possible, if the schema lists them."""
        found: list[Any] = []
        for option in self.options():
            if "const" in option.schema:
                found.append(option.schema["const"])
            elif "enum" in option.schema:
                found += option.schema["enum"]
            elif option.schema.get("type") == "null":
                found.append(None)
            else:
                return None
        return found

    def field_names(self) -> list[str]:
        return [name for option in self.options() for name in option.schema.get("properties", {})]

    def required(self) -> list[str]:
        options = self.options()
        return list(options[0].schema.get("required", [])) if len(options) == 1 else []

    def field(self, name: str) -> "Shape | None":
        """The shape of a field, or None if the value cannot have it. Listing properties rules out others."""
        found = []
        for option in self.options():
            schema: Json = option.schema
            types = option.types()
            others = schema.get("additionalProperties", "properties" not in schema) or "patternProperties" in schema
            if name in schema.get("properties", {}):
                found.append(option._child(schema["properties"][name]))
            elif others and (types is None or "object" in types):
                found.append(option._child(others))
        return Shape.either(found) if found else None

    def item(self) -> "Shape":
        lists = [option for option in self.options() if option.types() != {"null"}]
        return Shape.either([option._child(option.schema.get("items")) for option in lists]) if lists else ANY

    def clashes(self, other: "Shape") -> bool:
        """True if no value other than null could have both shapes."""
        mine = self._kinds()
        theirs = other._kinds()
        return bool(mine and theirs and not mine & theirs)

    def _kinds(self) -> set[str]:
        return {"number" if name == "integer" else name for name in self.types() or ()} - {"null"}

    def __str__(self) -> str:
        return " or ".join(sorted((self.types() or {"anything"}) - {"null"})) or "null"


ANY = Shape({})
