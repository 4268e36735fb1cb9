"""Deleting a conversation, and erasing a user."""

from typing import Literal

from fastapi import Request, Response

from perdure.api.auth import Admin, Chatter
from perdure.api.conversations import find_conversation
from perdure.api.following import MAX_WAIT_SECONDS
from perdure.api.runs import cancel_open_run
from perdure.api.views import View
from perdure.api.wire import PathId, parts_of, router, send, services_of
from perdure.service.privacy import erasure
from perdure.spec.values import digest
from perdure.store.access import credentials
from perdure.store.storage import purges
from perdure.store.work import runs

routes = router("erasure")


class Erasure(View):
    status: Literal["erased", "purging"]


_PURGING: dict[int | str, dict[str, object]] = {
    202: {"model": Erasure, "description": "Gone from the store. Histories and files are still being purged."}
}


async def _outcome(request: Request, batch: str, wait: bool, pending_status: int) -> Response:
    done = await parts_of(request).janitor.finish(batch, MAX_WAIT_SECONDS if wait else 0)
    return send({"status": "erased" if done else "purging"}, 200 if done else pending_status)


@routes.delete("/conversations/{id}", response_model=Erasure)
async def delete_conversation(request: Request, id: PathId, caller: Chatter, wait: bool = False) -> Response:
    """Cancels the turns that are open, and removes the conversation with its Temporal histories."""
    db = services_of(request).db
    thread = await find_conversation(request, caller, id)
    await db.read_bulk(erasure.require_no_open_question, thread)
    still_open = await db.read_bulk(runs.still_open, thread.id)
    # Newest first, so that none begins. Those that were in line end only after the first, so they are then awaited.
    for run in [*reversed(still_open), *still_open[1:]]:
        await cancel_open_run(request, thread, None, run.id)
    await db.write_bulk(erasure.forget_conversation, thread, caller.name)
    return await _outcome(request, thread.id, wait, 200)


@routes.delete("/users/{user}", response_model=Erasure, responses=_PURGING)
async def erase_user(request: Request, user: PathId, caller: Admin, wait: bool = False) -> Response:
    """Removes the user's conversations, runs, files, documents and histories. Open runs end, and are not undone."""
    services = services_of(request)
    tenant = caller.tenant
    db = services.db
    batch = digest(tenant, user)
    await db.write(credentials.end_tokens, tenant, user)
    while await db.write_bulk(erasure.forget_some_of_user, batch, tenant, user):
        pass
    unused = await db.read_bulk(erasure.files_only_for_user, tenant, user)
    await db.write_bulk(erasure.forget_attachments, batch, tenant, user, unused)
    if owned := await db.read_bulk(erasure.documents_of_user, tenant, user):
        await services.knowledge.library.remove(
            tenant, owned, lambda tx: purges.schedule(tx, batch, tenant, "index", [""])
        )
    await db.write(erasure.note_erased, tenant, user, caller.name)
    return await _outcome(request, batch, wait, 202)
