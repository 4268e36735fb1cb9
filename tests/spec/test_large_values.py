import tracemalloc
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from perdure.spec.errors import Invalid
from perdure.spec.schemas import json_schema, parse, validate

MANY = 50_000


class Line(BaseModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["list"] = "list"
    price: Decimal = Field(alias="unitPrice")
    parts: list["Line"] = []


class Order(BaseModel):
    tags: list[str] = []
    default: list[str] | None = None
    lines: list[Line] = []
    notes: dict[str, list[str]] = {}
    settings: dict[str, str] = {"type": "list"}


ADAPTER = TypeAdapter(Order)
SCHEMA = json_schema(ADAPTER)
CHECKS = {"pydantic": lambda value: parse(ADAPTER, value), "json_schema": lambda value: validate(SCHEMA, value)}
WRONG = {
    "tags.0": {"tags": [1] * MANY},
    f"tags.{MANY}": {"tags": ["a"] * MANY + [1] * MANY},
    "default": {"default": [1] * MANY},
    "lines.0.parts.0.unitPrice": {"lines": [{"unitPrice": 1, "parts": [{}] * MANY}]},
    "lines.0": {"lines": [dict.fromkeys(map(str, range(MANY)), 1) | {"unitPrice": 1}]},
    "notes.0": {"notes": dict.fromkeys(map(str, range(MANY)), 1)},
    "notes.kkk": {"notes": {"k" * MANY: [1] * 1000}},
}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("field", WRONG)
def test_a_large_value_is_refused_at_its_first_wrong_item_in_little_memory(check, field):
    tracemalloc.start()
    try:
        with pytest.raises(Invalid) as caught:
            CHECKS[check](WRONG[field])
        assert tracemalloc.get_traced_memory()[1] < 12_000_000
    finally:
        tracemalloc.stop()
    assert caught.value.errors[0][0].startswith(field)
    assert "required" not in caught.value.message or field.endswith("unitPrice")
    assert len(caught.value.message) < 3000


@pytest.mark.parametrize("check", CHECKS)
def test_a_small_value_is_told_every_error(check):
    with pytest.raises(Invalid) as caught:
        CHECKS[check]({"tags": [1, "a", 2]})
    assert [field for field, _ in caught.value.errors] == ["tags.0", "tags.2"]


def test_a_large_valid_value_reads_as_it_would_with_any_validator():
    value = {"lines": [{"unitPrice": 2, "parts": [{"unitPrice": 1}]}] * 5000, "ignored": 1}
    validate(SCHEMA, value)
    assert parse(ADAPTER, value) == ADAPTER.validate_python(value)


def test_a_reference_into_an_alternative_still_refuses():
    schema = {"properties": {"a": {"anyOf": [{"items": {"type": "string"}}]}, "b": {"$ref": "#/properties/a/anyOf/0"}}}
    with pytest.raises(Invalid, match="does not fit"):
        validate(schema, {"b": [1] * MANY})
