"""The FastAPI application."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from perdure.api import (
    access,
    audit,
    browsing,
    cases,
    codec,
    conversations,
    corrections,
    decisions,
    directory,
    erasing,
    files,
    indexing,
    memory,
    operations,
    probes,
    problems,
    reviews,
    runs,
    search,
    sessions,
    snapshots,
    teams,
    timeline,
    versions,
    workspaces,
)
from perdure.api.wire import Parts
from perdure.runtime.services import Services

_MODULES = (
    conversations,
    browsing,
    runs,
    timeline,
    operations,
    reviews,
    versions,
    cases,
    files,
    indexing,
    search,
    workspaces,
    teams,
    directory,
    memory,
    snapshots,
    decisions,
    corrections,
    access,
    sessions,
    audit,
    erasing,
    codec,
)
ROUTERS = [module.routes for module in _MODULES] + [workspaces.open_routes]


def _operation_id(route: APIRoute) -> str:
    return route.name


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        described = super().openapi()
        problem = problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        described["components"]["schemas"] |= problem.pop("$defs") | {"Problem": problem}
        return described


class _CodecCors:
    """Lets the Temporal UI's pages call the codec, and nothing else."""

    def __init__(self, app: ASGIApp, ui_url: str) -> None:
        origin = "/".join(ui_url.split("/")[:3])
        headers = ["authorization", "authorization-extras", "x-namespace"]
        self._plain = app
        self._shared = CORSMiddleware(app, [origin], ["POST"], headers, allow_credentials=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._shared if scope.get("path") == "/v1/codec/decode" else self._plain)(scope, receive, send)


def _is_untraced(scope: Any) -> bool:
    """The path of an erasure would name its user, and the console's may hold a login code."""
    return not scope["path"].startswith(("/v1/", "/mcp", "/a2a", "/ag-ui")) or scope["path"].startswith("/v1/users/")


def create_app(services: Services, parts: Parts, routers: Sequence[APIRouter]) -> FastAPI:
    """With no routers, it serves only health and metrics."""
    app = Api(
        title="Perdure",
        version=version("perdure"),
        # The stock documentation pages load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=_operation_id,
        telemetry={"metrics": False, "logs": False, "operation_spans": False, "exclude": _is_untraced},
    )
    app.state.services = services
    app.state.parts = parts
    problems.install(app)
    if services.settings.encryption_key and services.settings.temporal_ui_url:
        app.add_middleware(_CodecCors, services.settings.temporal_ui_url)
    for routes in (*routers, probes.open_routes, probes.routes):
        app.include_router(routes)
    return app
