"""Temporal's codec server protocol, by which its UI and command line read encrypted histories."""

from typing import Annotated, Any

from fastapi import Request, Response
from google.protobuf import json_format
from temporalio.api.common.v1 import Payloads

from perdure.api.auth import may
from perdure.api.wire import Body, Route, parts_of, router, send
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.errors import Invalid


class _ReadingRoute(Route):
    # It changes nothing, and only the Temporal UI's origin may read the reply.
    changes_things = False


routes = router("codec", _ReadingRoute)


class Encoded(Body):
    payloads: list[dict[str, Any]] = []


@routes.post("/codec/decode", response_model=Encoded)
async def decode_payloads(request: Request, body: Encoded, caller: Annotated[Caller, may(Action.DECRYPT)]) -> Response:
    try:
        payloads = list(json_format.ParseDict(dict(body), Payloads(), ignore_unknown_fields=True).payloads)
    except (json_format.ParseError, TypeError, ValueError):
        raise Invalid([("payloads", "must be Temporal payloads, with base64 `metadata` and `data`")]) from None
    codec = parts_of(request).courier.client.data_converter.payload_codec
    decoded = await codec.decode(payloads) if codec else payloads
    return send({"payloads": [json_format.MessageToDict(payload) for payload in decoded]})
