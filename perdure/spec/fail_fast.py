"""Validators that stop at the first wrong item of each list or mapping.

An error costs a thousand times the bytes of the item that caused it, and both libraries gather them all. So a large
value is checked by these, and only a small one is told everything that is wrong with it.
"""

from functools import lru_cache, partial
from itertools import islice
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema

from perdure.spec.errors import MAX_ERRORS

LARGE = 2000
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "deque", "dict", "frozendict", "ordered-dict", "counter")
# Under these keys, a schema holds data, or names that its author chose.
_PYDANTIC_DATA = ("default", "expected", "members", "metadata", "config", "serialization", "custom_error_context")
_PYDANTIC_NAMES = ("fields", "choices")
_JSON_DATA = ("const", "enum", "default", "examples")
_JSON_NAMES = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")


def is_large(value: object) -> bool:
    """Counts items, and the characters of keys, since each error repeats the keys above it."""
    size = 0
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, (dict, list, tuple)):
            size += len(item)
            if size <= LARGE and isinstance(item, dict):
                size += sum(len(key) for key in item if isinstance(key, str))
            if size > LARGE:
                return True
            pending += item.values() if isinstance(item, dict) else item
    return False


@lru_cache(maxsize=1024)
def pydantic_validator(adapter: TypeAdapter[Any]) -> SchemaValidator:
    """Takes and gives the same values as the adapter."""
    adapter.rebuild()
    # A model's own validator, which would otherwise be used again, gathers every error.
    return SchemaValidator(_pydantic_schema(adapter.core_schema, False), _use_prebuilt=False)


def _pydantic_schema(schema: Any, forbids_extra: bool) -> Any:
    if type(schema) in (list, tuple):
        return type(schema)(_pydantic_schema(item, forbids_extra) for item in schema)
    if not isinstance(schema, dict):
        return schema
    if "config" in schema:
        forbids_extra = schema["config"].get("extra_fields_behavior") == "forbid"
    copy = dict(schema)
    for key, inner in schema.items():
        if key in _PYDANTIC_NAMES and isinstance(inner, dict):
            copy[key] = {name: _pydantic_schema(item, forbids_extra) for name, item in inner.items()}
        elif key not in _PYDANTIC_DATA:
            copy[key] = _pydantic_schema(inner, forbids_extra)
    if copy.get("type") in _COLLECTIONS:
        copy["fail_fast"] = True
    elif copy.get("type") in ("model-fields", "typed-dict") and forbids_extra:
        trim = partial(_with_few_unknown_keys, _known_keys(copy["fields"]))
        reference = copy.pop("ref", None)
        return core_schema.no_info_before_validator_function(trim, copy, ref=reference)
    return copy


def _known_keys(fields: dict[str, Any]) -> set[str]:
    known = set(fields)
    for field in fields.values():
        # An alias is a name, a path, or a list of paths.
        alias = field.get("validation_alias") or []
        for path in [alias] if isinstance(alias, str) else alias:
            known.add(path[0] if isinstance(path, list) else path)
    return known


def _with_few_unknown_keys(known: set[str], value: Any) -> Any:
    """It is refused all the same, for the unknown keys that stay."""
    if not isinstance(value, dict) or len(value) <= len(known) + MAX_ERRORS:
        return value
    unknown = islice((key for key in value if key not in known), MAX_ERRORS)
    return {key: value[key] for key in (*(known & value.keys()), *unknown)}


def json_schema_without_reasons(schema: Any) -> Any:
    """The same schema, but `anyOf` and `oneOf` say only that they failed, and not all that is wrong under each."""
    if isinstance(schema, list):
        return [json_schema_without_reasons(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, inner in schema.items():
        if key in _JSON_NAMES and isinstance(inner, dict):
            copy[key] = {name: json_schema_without_reasons(item) for name, item in inner.items()}
        elif key not in _JSON_DATA:
            copy[key] = json_schema_without_reasons(inner)
    for key in ("anyOf", "oneOf"):
        if isinstance(copy.get(key), list):
            copy["allOf"] = [*copy.get("allOf", ()), {"if": {key: copy.pop(key)}, "else": False}]
    return copy
