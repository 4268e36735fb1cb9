"""The service directory, and the published JSON Schemas."""

import asyncio
from typing import Any, Literal

from pydantic import TypeAdapter

from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.work.conversations import NewMessage
from perdure.spec.app import App
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.conversations import StoredMessage
from perdure.spec.data.replies.directory import ServiceView
from perdure.spec.values import Json

SchemaName = Literal["app", "message", "stored-message"]


def schema_named(name: SchemaName) -> Json:
    model: Any = {"app": App, "message": NewMessage, "stored-message": StoredMessage}[name]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | TypeAdapter(model).json_schema()


@requires(Action.READ_WORK)
async def get_schema(call: AllowedCall, of: SchemaName = "app") -> Json:
    return schema_named(of)


@requires(Action.ADMINISTER)
async def list_services(call: AllowedCall) -> Page[ServiceView]:
    from perdure.remote.health import trouble_with

    services = call.services
    named = services.current.app.services
    asking = (
        trouble_with(name, service, services.folder, call.process.temporal.count_pollers)
        for name, service in named.items()
    )
    listed: list[ServiceView] = [
        {
            "name": name,
            "kind": service.kind,
            "description": service.description,
            "status": "down" if trouble else "ok",
            "detail": trouble,
        }
        for (name, service), trouble in zip(named.items(), await asyncio.gather(*asking), strict=True)
    ]
    return {"data": listed, "next": None}
