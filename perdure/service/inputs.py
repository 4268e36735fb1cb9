"""The base of what a use case is given, and the types of field that several share."""

from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, AliasChoices, AliasGenerator, BaseModel, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from perdure.spec.values import Json, encode

MAX_SMALL_BYTES = 16_000


def _either_case(name: str) -> str | AliasChoices:
    return AliasChoices(name, to_camel(name)) if "_" in name else name


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=AliasGenerator(validation_alias=_either_case))


def _small(value: Json) -> Json:
    if len(encode(value)) > MAX_SMALL_BYTES:
        raise ValueError(f"must be at most {MAX_SMALL_BYTES // 1000} kB of JSON")
    return value


SmallObject = Annotated[Json, AfterValidator(_small)]


Locale = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8}){0,3}$")]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
Scalar = Annotated[str, Field(max_length=1000)] | bool | int | Decimal


Fields = Annotated[
    dict[Annotated[str, Field(max_length=100)], Scalar | Annotated[list[Scalar], Field(max_length=1000)] | None],
    Field(max_length=100),
]
