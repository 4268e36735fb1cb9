"""Validating values against JSON Schemas and Pydantic types, with the field named in every error."""

from functools import lru_cache
from typing import Any

import jsonschema_rs
from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import core_schema

from perdure.spec import fail_fast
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


@lru_cache(maxsize=256)
def _fail_fast_validator(schema: bytes) -> jsonschema_rs.Validator | None:
    rewritten = fail_fast.json_schema_without_reasons(decode(schema))
    # A reference into an `anyOf` has no target once that is rewritten.
    return None if schema_fault(rewritten) else _validator(encode(rewritten))


def validate(schema: Json, value: object, code: str = "invalid_input") -> None:
    encoded = encode(schema)
    value = normalized(value)
    validator = _validator(encoded)
    if validator.is_valid(value):
        return
    if fail_fast.is_large(value):
        raise Invalid([_first_error(encoded, value)], code)
    raise Invalid([_described(error) for error in validator.iter_errors(value)], code)


def _described(error: jsonschema_rs.ValidationError) -> tuple[str, str]:
    return dotted([*error.instance_path, getattr(error.kind, "property", "")]), preview(error.message)


def _first_error(schema: bytes, value: object) -> tuple[str, str]:
    try:
        if validator := _fail_fast_validator(schema):
            validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        field, cause = _described(error)
        return field, "has none of the forms that are allowed here" if error.schema_path[-1:] == ["else"] else cause
    return "", "does not fit the schema"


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
    validator = fail_fast.pydantic_validator(adapter) if fail_fast.is_large(value) else adapter
    try:
        return validator.validate_python(value)
    except ValidationError as error:
        raise Invalid([(dotted(item["loc"]), item["msg"]) for item in error.errors()], code) from None


@lru_cache(maxsize=256)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def screen(kind: Any, value: object) -> None:
    """Refuses a large value that is not of this type, ahead of a library that would gather every error in it."""
    if fail_fast.is_large(value):
        parse(_adapter(kind), value)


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
