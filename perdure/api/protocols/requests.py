"""What the protocols read from a request in the same way."""

import json
from collections.abc import Mapping
from contextlib import suppress

from fastapi import Request
from pydantic import BaseModel
from starlette.types import Message as Received
from starlette.types import Receive

from perdure.service.calls import Call
from perdure.service.work.addressing import OPTIONAL_ID
from perdure.spec.errors import Invalid
from perdure.spec.schemas import parse, screen


def user_of(request: Request, call: Call, named: str | None = None) -> str | None:
    """From a header, so that a model on the other side cannot choose whom it acts for."""
    try:
        return call.caller.acting_for(parse(OPTIONAL_ID, request.headers.get("x-perdure-user") or named or None))
    except Invalid as error:
        raise error.under("user") from None


async def replayed(request: Request, types: Mapping[str, type[BaseModel]]) -> Receive:
    """For an SDK that reads the body itself, once it is within the limits. `types` are its requests, by method."""
    with suppress(ValueError, RecursionError):  # The SDK answers what is not JSON.
        match json.loads(await request.body()):
            case {"method": str(method)} as call if method in types:
                screen(types[method], call)
    parts = [await request.body()]

    async def receive() -> Received:
        return {"type": "http.request", "body": parts.pop()} if parts else await request.receive()

    return receive
