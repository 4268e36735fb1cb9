"""Temporal's codec server protocol, by which its UI and command line read encrypted histories."""

from typing import Annotated, Any

from fastapi import Response
from google.protobuf import json_format
from temporalio.api.common.v1 import Payloads

from perdure.api.auth.permissions import may
from perdure.api.routing import Route, router, send
from perdure.service.actions import Action
from perdure.service.calls import Call
from perdure.service.inputs import Body
from perdure.service.privacy.decryption import decrypt_payloads
from perdure.spec.errors import Invalid


class _ReadingRoute(Route):
    # It changes nothing, and only the Temporal UI's origin may read the reply.
    changes_things = False
    # The protocol is Temporal's, whose UI may add parameters.
    refuses_unknown_parameters = False


routes = router("codec", _ReadingRoute)


class Encoded(Body):
    payloads: list[dict[str, Any]] = []


@routes.post("/codec/decode", response_model=Encoded)
async def decode_payloads(body: Encoded, call: Annotated[Call, may(Action.DECRYPT)]) -> Response:
    try:
        payloads = list(json_format.ParseDict(dict(body), Payloads(), ignore_unknown_fields=True).payloads)
    except (json_format.ParseError, TypeError, ValueError):
        raise Invalid([("payloads", "must be Temporal payloads, with base64 `metadata` and `data`")]) from None
    decoded = await decrypt_payloads(call, payloads)
    return send({"payloads": [json_format.MessageToDict(payload) for payload in decoded]})
