"""Validating values against JSON Schemas and Pydantic types, with the field named in every error."""

from functools import lru_cache
from typing import Any

import jsonschema_rs
from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import core_schema

from perdure.spec.errors import Invalid, dotted
from perdure.spec.values import Json, decode, encode, normalized, preview


@lru_cache(maxsize=4096)
def _validator(schema: bytes) -> jsonschema_rs.Validator:
    # Offline, so that a `$ref` can read no file and call no address.
    return jsonschema_rs.validator_for(decode(schema), validate_formats=True, offline=True)


def schema_fault(schema: Json) -> str | None:
    """Why this is not a usable JSON Schema, if it is not."""
    try:
        _validator(encode(schema))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return str(getattr(error, "message", error))
    return None


def validate(schema: Json, value: object, code: str = "invalid_input") -> None:
    errors = [
        (dotted([*error.instance_path, getattr(error.kind, "property", "")]), preview(error.message))
        for error in _validator(encode(schema)).iter_errors(normalized(value))
    ]
    if errors:
        raise Invalid(errors, code)


def object_of(required: Json, **optional: Json) -> Json:
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }


def fields_of(schema: Json) -> dict[str, Json]:
    """An object's properties, each with its reference followed and any "or null" taken off."""

    def plain(field: Any) -> Json:
        if not isinstance(field, dict):
            return {}
        options = [option for option in field.get("anyOf", ()) if option != {"type": "null"}]
        named = schema.get("$defs", {}).get(field.get("$ref", "").rpartition("/")[2], {})
        inner = plain(options[0]) if len(options) == 1 else named
        return inner | {key: value for key, value in field.items() if not inner or key not in ("anyOf", "$ref")}

    return {name: plain(field) for name, field in schema.get("properties", {}).items()}


def parse(adapter: TypeAdapter[Any], value: object, code: str = "invalid_input") -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise Invalid([(dotted(item["loc"]), item["msg"]) for item in error.errors()], code) from None


class _PlainSchemas(GenerateJsonSchema):
    """Decimals are plain JSON numbers here, and titles would only spend a model's tokens."""

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        number: JsonSchemaValue = {"type": "number"}
        self.update_with_validations(number, schema, self.ValidationsMapping.numeric)
        return number

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema(adapter: TypeAdapter[Any], mode: JsonSchemaMode = "validation") -> Json:
    schema: Json = normalized(adapter.json_schema(mode=mode, schema_generator=_PlainSchemas))
    schema.pop("title", None)
    return schema
