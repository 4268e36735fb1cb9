"""The FastAPI application."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from perdure.api import docs, probes, problems, protocols
from perdure.api.routes import (
    access,
    audit,
    conversations,
    directory,
    documents,
    exports,
    files,
    learning,
    memory,
    overviews,
    privacy,
    reviews,
    runs,
    search,
    steering,
    teams,
    versions,
    workspaces,
)
from perdure.service.process import Process

ROUTERS = [
    conversations.routes,
    overviews.routes,
    runs.routes,
    steering.routes,
    reviews.routes,
    versions.routes,
    exports.routes,
    files.routes,
    documents.routes,
    search.routes,
    workspaces.routes,
    teams.routes,
    directory.routes,
    memory.routes,
    learning.routes,
    access.routes,
    audit.routes,
    privacy.routes,
    workspaces.open_routes,
    *protocols.ROUTERS,
]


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


def create_app(process: Process, routers: Sequence[APIRouter]) -> FastAPI:
    """With no routers, it serves only health and metrics."""
    app = Api(
        title="Perdure",
        version=version("perdure"),
        # The stock documentation pages load their scripts from other hosts, so `docs` has our own.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=_operation_id,
        telemetry={"metrics": False, "logs": False, "operation_spans": False, "exclude": _is_untraced},
    )
    app.state.process = process
    settings = process.services.settings
    problems.install(app)
    if settings.encryption_key and settings.temporal_ui_url:
        app.add_middleware(_CodecCors, settings.temporal_ui_url)
    for routes in (*routers, probes.open_routes, probes.routes):
        app.include_router(routes)
    if routers:
        app.include_router(docs.routes)
    return app
