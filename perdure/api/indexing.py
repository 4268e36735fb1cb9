"""Putting documents into the knowledge base, and taking them out."""

import asyncio
import posixpath
import time
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import AfterValidator, Field, StringConstraints, TypeAdapter
from starlette.datastructures import UploadFile

from perdure.api.auth import Caller, IdempotencyKey, needs, receipt
from perdure.api.following import CUT_OFF, MAX_WAIT_SECONDS
from perdure.api.views import Error, View
from perdure.api.wire import Body, PathId, UploadRoute, courier_of, router, send, services_of
from perdure.rag.library import document_id
from perdure.spec.errors import Invalid, NotFound
from perdure.spec.scalars import ExternalId
from perdure.spec.schemas import json_schema, parse
from perdure.spec.values import Json
from perdure.store import jobs
from perdure.store.jobs import Upload

routes = router("knowledge", UploadRoute)

Librarian = Annotated[Caller, needs("knowledge")]


def _plain_path(path: str) -> str:
    # Scopes are patterns on paths, so one that climbed out of its folder would slip into another scope.
    if ".." in path.split("/"):
        raise ValueError("must not contain ..")
    return path


DocumentPath = Annotated[
    str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=500), AfterValidator(_plain_path)
]


class NewDocument(Body):
    path: DocumentPath
    title: str | None = Field(None, max_length=1000)
    text: str
    owner: ExternalId | None = None


class NewDocuments(Body):
    documents: list[NewDocument] = Field(min_length=1, max_length=10_000)
    owner: ExternalId | None = None


class NewFile(Body):
    path: DocumentPath
    title: str | None = Field(None, max_length=1000)
    owner: ExternalId | None = None


class Outcome(View):
    path: str
    status: Literal["queued", "indexed", "unchanged", "failed"]
    chunks: int | None = None
    error: Error | None = None


class Job(View):
    id: str
    status: Literal["running", "completed"]
    data: list[Outcome]
    error: Error | None = Field(None, description="Why it is held up. It goes on by itself once that is over.")


class Deleted(View):
    deleted: int


_DOCUMENTS, _FILE = TypeAdapter(NewDocuments), TypeAdapter(NewFile)


def _described_body() -> Json:
    """FastAPI describes one kind of body for a route, and this one takes two."""
    listed, form = json_schema(_DOCUMENTS), json_schema(_FILE)
    listed["properties"]["documents"]["items"] = listed.pop("$defs")["NewDocument"]
    form["properties"]["file"] = {"type": "string", "contentMediaType": "application/octet-stream"}
    form["required"].append("file")
    content = {"application/json": {"schema": listed}, "multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}


async def _uploads(request: Request, tenant: str) -> list[Upload]:
    if not request.headers.get("content-type", "").startswith("multipart/"):
        body: NewDocuments = parse(_DOCUMENTS, await request.json())
        return [Upload(d.path, d.title, d.text.encode(), None, tenant, d.owner or body.owner) for d in body.documents]
    async with request.form() as form:
        files = form.getlist("file")
        if len(files) != 1 or not isinstance(files[0], UploadFile):
            raise Invalid([("file", "send exactly one file in this field")])
        given: NewFile = parse(_FILE, {name: value for name, value in form.items() if name != "file"})
        name = files[0].filename if posixpath.splitext(files[0].filename or "")[1] else given.path
        return [Upload(given.path, given.title, await files[0].read(), name, tenant, given.owner)]


async def _job(request: Request, tenant: str, job_id: str) -> Json:
    outcomes = await services_of(request).db.read_bulk(jobs.progress, tenant, job_id)
    if not outcomes:
        raise NotFound("job", job_id)
    running = any(outcome["status"] == "queued" for outcome in outcomes)
    return {"id": job_id, "status": "running" if running else "completed", "data": outcomes}


@routes.post(
    "/rag/index",
    response_model=Job,
    responses={202: {"model": Job, "description": "Stored, and still being indexed."}},
    openapi_extra=_described_body(),
)
async def index_documents(
    request: Request, caller: Librarian, idempotency_key: IdempotencyKey = None, wait: bool = False
) -> Response:
    """Adds documents, or replaces those at the same paths. An `owner` keeps a document to that user."""
    db, uploads = services_of(request).db, await _uploads(request, caller.tenant)
    noted = await receipt(request, idempotency_key, *(part for u in uploads for part in (u.path, u.owner, u.data)))
    with db.live.subscribed(noted.id) as progress:
        await db.write_bulk(jobs.submit, noted.id, caller.tenant, uploads)
        deadline = time.monotonic() + (MAX_WAIT_SECONDS if wait else 0)
        while (job := await _job(request, caller.tenant, noted.id))["status"] == "running":
            if time.monotonic() > deadline:
                break
            with suppress(TimeoutError):
                stalled = await asyncio.wait_for(progress.get(), 3)
                if stalled:
                    return send(job | {"error": stalled}, 202)
                continue
            if not await courier_of(request).is_healthy():
                return send(job | {"error": CUT_OFF}, 202)
    return send(job, 200 if wait and job["status"] == "completed" else 202)


@routes.get("/rag/jobs/{id}", response_model=Job)
async def get_job(request: Request, id: PathId, caller: Librarian) -> Response:
    return send(await _job(request, caller.tenant, id))


@routes.delete("/rag/documents", response_model=Deleted)
async def delete_document(
    request: Request, caller: Librarian, path: Annotated[DocumentPath, Query()], owner: ExternalId | None = None
) -> Response:
    """Removes the shared document at this path or, with `owner`, that user's."""
    library = await services_of(request).knowledge.library()
    if not await library.remove(caller.tenant, [document_id(caller.tenant, owner, path)]):
        raise NotFound("document" if owner else "shared document", path)
    return send({"deleted": 1})
