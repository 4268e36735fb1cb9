"""Finding conversations, listing their turns, and a tenant's figures."""

import asyncio
import time
from typing import Annotated, Any, Literal, get_args

from fastapi import Query, Request, Response
from pydantic import Field

from perdure.api.auth import Auditor, Reader
from perdure.api.conversations import find_conversation
from perdure.api.runs import RunSummary, summary_of
from perdure.api.views import View
from perdure.api.wire import Limit, Page, PathId, Seq, bounds_of, courier_of, router, send, services_of
from perdure.spec.data.messages import text_of
from perdure.spec.data.replies import Status
from perdure.spec.data.steps import WorkerKind
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json, preview
from perdure.store.transaction import AnyRow
from perdure.store.work import overviews, reviews, runs

routes = router("browsing")

# For each window, the seconds in one stretch and the number of stretches.
_WINDOWS = {"1h": (120, 30), "24h": (3600, 24), "7d": (6 * 3600, 28)}


class ListedConversation(View):
    id: str
    user: str | None
    status: Status | Literal["idle", "paused", "taken_over"]
    turns: int
    last_message: str
    active_at: float


class Stretch(View):
    at: float
    runs: int
    failed: int
    tokens: int
    mean_ms: int | None = Field(description="Leaving out runs that waited for over two minutes.")
    open: int


class RoleView(View):
    name: str
    description: str
    permission_level: int
    tools: list[str]


class Queue(View):
    queue: str
    reviews: int
    oldest: float


class Stats(View):
    series: list[Stretch]
    backlog: int
    queues: list[Queue]
    roles: list[RoleView]
    workers: dict[WorkerKind, int | None] = Field(description="How many are polling. Null if Temporal does not say.")


def _listed(row: AnyRow) -> Json:
    resting = "failed" if row.last_status == "failed" else "idle"
    status = "paused" if row.paused else "taken_over" if row.held_by else row.open_status or resting
    content: Any = row.last_input or ""
    said = text_of(content) or ", ".join(block["name"] for block in content if "name" in block)
    last = {"turns": row.last_number or 0, "last_message": preview(said)}
    return {"id": row.name, "user": row.owner, "status": status, **last, "active_at": row.active_at}


@routes.get("/conversations", response_model=Page[ListedConversation])
async def list_conversations(
    request: Request,
    caller: Reader,
    q: Annotated[ExternalId | None, Query(description="Text in the id, the user, or a user's message.")] = None,
    status: overviews.Standing | None = None,
    user: ExternalId | None = None,
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Response:
    """The most recently active first."""
    db = services_of(request).db
    owner = caller.acting_for(user)
    bounds = bounds_of(request, "threads")
    rows, after = await db.read_bulk(overviews.conversations, caller.tenant, owner, q, status, cursor, limit, *bounds)
    return send({"data": [_listed(row) for row in rows], "next": after})


@routes.get("/conversations/{id}/turns", response_model=Page[RunSummary])
async def list_turns(request: Request, id: PathId, caller: Reader, limit: Limit = 100, cursor: Seq = 0) -> Response:
    """Newest first."""
    thread = await find_conversation(request, caller, id)
    found = await services_of(request).db.read_bulk(runs.newest_of_thread, thread.id, cursor, limit + 1)
    after = str(found[limit - 1].number) if len(found) > limit else None
    return send({"data": [summary_of(caller, run) for run in found[:limit]], "next": after})


@routes.get("/stats", response_model=Stats)
async def get_stats(request: Request, caller: Auditor, window: Literal["1h", "24h", "7d"] = "1h") -> Response:
    services = services_of(request)
    tenant = caller.tenant
    (width, count) = _WINDOWS[window]
    start = (time.time() // width + 1 - count) * width
    series, backlog, queues = await services.db.read_bulk(
        lambda tx: (
            overviews.activity(tx, tenant, start, width, count),
            overviews.backlog(tx),
            reviews.open_by_queue(tx, tenant),
        )
    )
    kinds = get_args(WorkerKind)
    app = (await services.releases.version_for(tenant, "")).app
    roles = [{"name": name} | role.model_dump(include=set(RoleView.model_fields)) for name, role in app.roles.items()]
    workers = await asyncio.gather(*map(courier_of(request).count_workers, kinds))
    return send(
        {
            "series": series,
            "backlog": sum(row.runs for row in backlog if row.tenant == tenant),
            "queues": [row._asdict() for row in queues],
            "roles": roles,
            "workers": dict(zip(kinds, workers, strict=True)),
        }
    )
