"""Finding conversations, listing their turns, and a tenant's figures."""

import asyncio
import time
from typing import Any, Literal, get_args

from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.work.conversations import find_conversation
from perdure.service.work.run_views import summary_of
from perdure.spec.data.messages import text_of
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.overviews import ListedConversation, RoleView, Stats
from perdure.spec.data.replies.runs import RunSummary
from perdure.spec.data.steps import WorkerKind
from perdure.spec.data.usage import added
from perdure.spec.values import preview
from perdure.store.transaction import AnyRow
from perdure.store.work import overviews, reviews, runs

# For each window, the seconds in one interval and the number of intervals.
_WINDOWS = {"1h": (120, 30), "24h": (3600, 24), "7d": (6 * 3600, 28)}


Window = Literal["1h", "24h", "7d"]


def _listed(row: AnyRow) -> ListedConversation:
    resting = "failed" if row.last_status == "failed" else "idle"
    status: Any = "paused" if row.paused else "taken_over" if row.held_by else row.open_status or resting
    content: Any = row.last_input or ""
    said = text_of(content) or ", ".join(block["name"] for block in content if "name" in block)
    return {
        "id": row.name,
        "user": row.owner,
        "status": status,
        "turns": row.last_number or 0,
        "last_message": preview(said),
        "active_at": row.active_at,
    }


@requires(Action.READ_WORK)
async def list_conversations(
    call: AllowedCall,
    q: str | None = None,
    status: overviews.Standing | None = None,
    user: str | None = None,
    limit: int = 100,
    cursor: str | None = None,
) -> Page[ListedConversation]:
    db = call.db
    owner = call.caller.acting_for(user)
    bounds = call.bounds("threads")
    rows, after = await db.read_bulk(
        overviews.conversations, call.caller.tenant, owner, q, status, cursor, limit, *bounds
    )
    return {"data": [_listed(row) for row in rows], "next": after}


@requires(Action.READ_WORK)
async def list_turns(call: AllowedCall, id: str, limit: int = 100, cursor: int = 0) -> Page[RunSummary]:
    thread = await find_conversation(call, id)
    found = await call.db.read_bulk(runs.newest_of_thread, thread.id, cursor, limit + 1)
    after = str(found[limit - 1].number) if len(found) > limit else None
    return {"data": [await summary_of(call, run) for run in found[:limit]], "next": after}


@requires(Action.AUDIT)
async def get_stats(call: AllowedCall, window: Window = "1h") -> Stats:
    services = call.services
    tenant = call.caller.tenant
    width, count = _WINDOWS[window]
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
    roles: list[RoleView] = [
        {
            "name": name,
            "description": role.description,
            "permission_level": role.permission_level,
            "tools": list(role.tools),
        }
        for name, role in app.roles.items()
    ]
    workers = await asyncio.gather(*map(call.process.temporal.count_workers, kinds))
    return {
        "series": series,
        "usage": added([interval["usage"] for interval in series]),
        "backlog": sum(row.runs for row in backlog if row.tenant == tenant),
        "queues": [{"queue": row.queue, "reviews": row.reviews, "oldest": row.oldest} for row in queues],
        "roles": roles,
        "workers": dict(zip(kinds, workers, strict=True)),
    }
