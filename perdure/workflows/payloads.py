"""How steps and states are written in a history: as plain JSON, which the Temporal UI can show."""

import dataclasses
from functools import cache
from typing import Any

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    BinaryNullPayloadConverter,
    CompositePayloadConverter,
    DataConverter,
    EncodingPayloadConverter,
)

from perdure.spec.data.steps import StepResult, read_step_result
from perdure.spec.values import encode


@cache
def _decoder(type_hint: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(type_hint or Any)


class _Json(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return "json/plain"

    def to_payload(self, value: Any) -> Payload:
        return Payload(metadata={"encoding": b"json/plain"}, data=encode(value))

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        if type_hint == StepResult:
            return read_step_result(msgspec.json.decode(payload.data))
        return _decoder(type_hint).decode(payload.data)


class _Converter(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(BinaryNullPayloadConverter(), _Json())


CONVERTER = dataclasses.replace(DataConverter.default, payload_converter_class=_Converter)
