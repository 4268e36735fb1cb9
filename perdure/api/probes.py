"""Health and metrics, which the API and the workers both serve."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from perdure.api import problems
from perdure.api.auth.credentials import process_of
from perdure.api.auth.permissions import may
from perdure.api.routing import Route, send
from perdure.service.actions import Action
from perdure.service.calls import Call
from perdure.service.health import check_health, read_metrics
from perdure.spec.data.replies.directory import Health

open_routes = APIRouter(tags=["operations"], responses=problems.DESCRIBED)
routes = APIRouter(tags=["operations"], route_class=Route, responses=problems.DESCRIBED)


@open_routes.get("/healthz", response_model=Health)
async def health(request: Request, probe: Literal["ready", "live"] = "ready") -> Response:
    """200 while turns can be served. With `probe=live`, 200 while the process answers at all."""
    return send(await check_health(process_of(request), needs_ready=probe == "ready"))


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(call: Annotated[Call, may(Action.READ_METRICS)]) -> Response:
    """This process's counters, and gauges of the whole store, for Prometheus."""
    return Response(await read_metrics(call), media_type=CONTENT_TYPE_LATEST)
