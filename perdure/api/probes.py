"""Health and metrics, which the API and the workers both serve."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from perdure.api import problems
from perdure.api.auth import may
from perdure.api.views import View
from perdure.api.wire import Route, parts_of, send, services_of
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.errors import Unavailable
from perdure.store.knowledge import documents
from perdure.store.work import overviews, reviews

open_routes = APIRouter(tags=["operations"], responses=problems.DESCRIBED)
routes = APIRouter(tags=["operations"], route_class=Route, responses=problems.DESCRIBED)


class Health(View):
    status: str
    app: str
    version: str


@open_routes.get("/healthz", response_model=Health)
async def health(request: Request, probe: Literal["ready", "live"] = "ready") -> Response:
    """200 while turns can be served. With `probe=live`, 200 while the process answers at all."""
    services = services_of(request)
    parts = parts_of(request)
    if probe == "ready":
        if parts.draining:
            raise Unavailable("draining", "This process is stopping.")
        await services.db.read(documents.revision, "")
        if not await parts.courier.is_healthy():
            raise Unavailable("temporal_unavailable", "Temporal cannot be reached.")
    return send({"status": "ok", "app": services.current.app.name, "version": services.current.id})


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request, caller: Annotated[Caller, may(Action.READ_METRICS)]) -> Response:
    """This process's counters, and gauges of the whole store, for Prometheus."""
    services = services_of(request)
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"perdure_{name}", meaning, labels, registry=registry)

    up = gauge("store_up", "1 if the database answered.")
    try:
        backlog, queues = await services.db.read_bulk(lambda tx: (overviews.backlog(tx), reviews.open_by_queue(tx)))
    except Unavailable:
        return Response(generate_latest() + generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
    up.set(1)
    gauge("backlog", "Turns and runs that want a worker.").set(sum(row.runs for row in backlog))
    gauge("backlog_limit", "The most that is admitted.").set(services.current.app.limits.backlog)
    oldest = min((row.oldest for row in backlog if row.oldest), default=time.time())
    gauge("start_delay_seconds", "How long the oldest run has waited to begin.").set(max(0, time.time() - oldest))
    count = gauge("open_reviews", "Open reviews.", "queue")
    age = gauge("review_age_seconds", "Of the oldest.", "queue")
    for row in queues:
        count.labels(row.queue).set(row.reviews)
        age.labels(row.queue).set(time.time() - row.oldest)
    return Response(generate_latest() + generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
