"""Putting documents into the knowledge base, and taking them out."""

import asyncio
import time
from typing import Annotated, cast

from pydantic import AfterValidator, StringConstraints

from perdure.formats.documents import is_outdated
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.idempotency import receipt
from perdure.service.work.streams import CUT_OFF, MAX_WAIT_SECONDS
from perdure.spec.clearance import DocumentClearance
from perdure.spec.data.replies import Deleted, Page
from perdure.spec.data.replies.knowledge import ChunkView, DocumentView, Job
from perdure.spec.errors import Forbidden, NotFound
from perdure.spec.values import dumps
from perdure.store.knowledge import documents, jobs
from perdure.store.knowledge.documents import document_id
from perdure.store.knowledge.jobs import Upload
from perdure.store.transaction import AnyRow


def _plain_path(path: str) -> str:
    # Scopes are patterns on paths, so one that climbed out of its folder would slip into another scope.
    if ".." in path.split("/"):
        raise ValueError("must not contain ..")
    return path


DocumentPath = Annotated[
    str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=500), AfterValidator(_plain_path)
]


async def _job(call: AllowedCall, tenant: str, job_id: str, patience: float) -> Job:
    """Once it is complete or held up, or when patience runs out."""
    db = call.db
    deadline = time.monotonic() + patience
    with db.live.subscribed(job_id) as progress:
        while job := cast(Job | None, await db.read_bulk(jobs.progress, tenant, job_id)):
            if job["status"] == "completed" or job["error"] or time.monotonic() >= deadline:
                return job
            try:
                await asyncio.wait_for(progress.get(), 3)
            except TimeoutError:
                if not await call.process.temporal.is_healthy():
                    return {**job, "error": CUT_OFF}
    raise NotFound("job", job_id)


@requires(Action.KEEP_KNOWLEDGE)
async def index_documents(
    call: AllowedCall, uploads: list[Upload], idempotency_key: str | None = None, wait: bool = False
) -> Job:
    db = call.db

    given = (part for u in uploads for part in (u.path, u.title, u.owner, dumps(u.metadata), u.data))
    noted = await receipt(call, idempotency_key, *given)
    await db.write_bulk(jobs.submit, noted.id, call.caller.tenant, uploads)
    return await _job(call, call.caller.tenant, noted.id, MAX_WAIT_SECONDS if wait else 0)


@requires(Action.KEEP_KNOWLEDGE)
async def get_job(call: AllowedCall, id: str, wait: bool = False) -> Job:
    return await _job(call, call.caller.tenant, id, MAX_WAIT_SECONDS if wait else 0)


async def _clearance(call: AllowedCall) -> DocumentClearance:
    app = (await call.services.releases.version_for(call.caller.tenant, "")).app
    return DocumentClearance.at(app, call.caller.level)


def _view(row: AnyRow, clearance: DocumentClearance) -> DocumentView:
    named = {"path": row.path, "title": row.title, "metadata": row.metadata, "origin": row.origin}
    state = {"sha256": row.digest, "outdated": is_outdated(row.path, row.reader), "created_at": row.created_at}
    # The gaps name sheets and attachments, which are part of the content.
    gaps = row.gaps if row.gaps and clearance.allows(row.path) else {}
    return cast(DocumentView, named | state | gaps)


@requires(Action.KEEP_KNOWLEDGE)
async def list_documents(
    call: AllowedCall, prefix: str | None = None, owner: str | None = None, limit: int = 100, cursor: str | None = None
) -> Page[DocumentView]:
    db = call.db
    rows = await db.read_bulk(documents.listing, call.caller.tenant, owner, prefix or "", cursor or "", limit + 1)
    clearance = await _clearance(call)
    return {
        "data": [_view(row, clearance) for row in rows[:limit]],
        "next": rows[limit - 1].path if len(rows) > limit else None,
    }


@requires(Action.KEEP_KNOWLEDGE)
async def list_chunks(
    call: AllowedCall, path: str, owner: str | None = None, limit: int = 100, cursor: int = 0
) -> Page[ChunkView]:
    if not (await _clearance(call)).allows(path):
        raise Forbidden("level_too_low", "Only roles above this key's permission level may read this document.")
    library = call.services.knowledge.library
    id = document_id(call.caller.tenant, owner, path)
    rows = await library.db.read_bulk(documents.contents, id, (await library.active()).key, cursor, limit + 1)
    if not rows and not cursor:
        raise NotFound("document", path)
    shown: list[ChunkView] = [
        {"chunk_id": row.id, "page": row.page, "heading": row.heading, "content": row.content} for row in rows
    ]
    return {"data": shown[:limit], "next": str(rows[limit].position) if len(rows) > limit else None}


@requires(Action.KEEP_KNOWLEDGE)
async def delete_document(call: AllowedCall, path: str, owner: str | None = None) -> Deleted:
    library = call.services.knowledge.library
    if not await library.remove(call.caller.tenant, [document_id(call.caller.tenant, owner, path)]):
        raise NotFound("document" if owner else "shared document", path)
    return {"deleted": 1}
