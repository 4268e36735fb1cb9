"""The service directory, and the published JSON Schemas."""

import asyncio
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import TypeAdapter

from perdure.api.auth import Admin, Reader
from perdure.api.conversations import NewMessage, StoredMessage
from perdure.api.views import View
from perdure.api.wire import Page, courier_of, router, send, services_of
from perdure.spec.app import App
from perdure.spec.remotes import ServiceKind
from perdure.spec.values import Json

routes = router("directory")

SchemaName = Literal["app", "message", "stored-message"]


class ServiceView(View):
    name: str
    kind: ServiceKind
    description: str
    status: Literal["ok", "down"]
    detail: str | None


def schema_named(name: SchemaName) -> Json:
    model: Any = {"app": App, "message": NewMessage, "stored-message": StoredMessage}[name]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | TypeAdapter(model).json_schema()


@routes.get("/schemas", response_model=dict[str, Any])
async def get_schema(caller: Reader, of: SchemaName = "app") -> Response:
    """The JSON Schema of app.yaml, of a message that is sent, or of one in a transcript."""
    return send(schema_named(of))


@routes.get("/services", response_model=Page[ServiceView])
async def list_services(request: Request, caller: Admin) -> Response:
    """Each is asked now, from the process that answers. Addresses are the operator's, and are not shown."""
    from perdure.remote.health import trouble_with

    services = services_of(request)
    named = services.current.app.services
    asking = (
        trouble_with(name, service, services.folder, courier_of(request).count_pollers)
        for name, service in named.items()
    )
    listed = [
        {
            "name": name,
            "kind": service.kind,
            "description": service.description,
            "status": "down" if trouble else "ok",
            "detail": trouble,
        }
        for (name, service), trouble in zip(named.items(), await asyncio.gather(*asking), strict=True)
    ]
    return send({"data": listed, "next": None})
