"""The FastAPI application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from fastapi.routing import APIRoute

from perdure.api import (
    access,
    cases,
    conversations,
    files,
    indexing,
    operations,
    problems,
    reviews,
    runs,
    search,
    versions,
)
from perdure.api.delivery import Courier
from perdure.api.views import View
from perdure.api.wire import send
from perdure.runtime.services import Services
from perdure.spec.errors import Unavailable
from perdure.store import documents


class Health(View):
    status: str
    app: str
    version: str


def _operation_id(route: APIRoute) -> str:
    return route.name


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        described = super().openapi()
        problem = problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        described["components"]["schemas"] |= problem.pop("$defs") | {"Problem": problem}
        return described


def create_app(services: Services, courier: Courier) -> FastAPI:
    # The stock documentation pages load their scripts from other hosts.
    app = Api(
        title="Perdure",
        version=version("perdure"),
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=_operation_id,
    )
    app.state.services, app.state.courier = services, courier
    problems.install(app)
    for module in (conversations, runs, operations, reviews, versions, cases, files, indexing, search, access):
        app.include_router(module.routes)

    @app.get("/healthz", response_model=Health, responses={503: problems.DESCRIBED[503]})
    async def health() -> Response:
        """200 while turns can be served."""
        await services.db.read(documents.revision, "")
        if not await courier.is_healthy():
            raise Unavailable("temporal_unavailable", "Temporal cannot be reached.")
        return send({"status": "ok", "app": services.current.app.name, "version": services.current.id})

    return app
