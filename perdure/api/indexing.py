"""Putting documents into the knowledge base, and taking them out."""

import asyncio
import posixpath
import time
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import AfterValidator, Field, StringConstraints, TypeAdapter
from starlette.datastructures import UploadFile

from perdure.api.auth import may
from perdure.api.following import CUT_OFF, MAX_WAIT_SECONDS
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.views import Error, View
from perdure.api.wire import (
    Body,
    Limit,
    Page,
    PathId,
    Seq,
    UploadRoute,
    courier_of,
    router,
    send,
    services_of,
)
from perdure.formats.documents import readers
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.clearance import DocumentClearance
from perdure.spec.errors import Forbidden, Invalid, NotFound
from perdure.spec.scalars import ExternalId
from perdure.spec.schemas import json_schema, parse
from perdure.spec.values import Json, decode, dumps, normalized
from perdure.store.knowledge import documents, jobs
from perdure.store.knowledge.documents import document_id
from perdure.store.knowledge.jobs import Upload

routes = router("knowledge", UploadRoute)

Librarian = Annotated[Caller, may(Action.KEEP_KNOWLEDGE)]


def _plain_path(path: str) -> str:
    # Scopes are patterns on paths, so one that climbed out of its folder would slip into another scope.
    if ".." in path.split("/"):
        raise ValueError("must not contain ..")
    return path


DocumentPath = Annotated[
    str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=500), AfterValidator(_plain_path)
]


Scalar = Annotated[str, Field(max_length=1000)] | bool | int | Decimal
Fields = Annotated[
    dict[Annotated[str, Field(max_length=100)], Scalar | Annotated[list[Scalar], Field(max_length=1000)] | None],
    Field(max_length=100),
]
_BUILT_IN = ("source", "title", "heading", "page")


def _not_built_in(fields: Json) -> Json:
    if taken := [name for name in _BUILT_IN if name in fields]:
        raise ValueError(f"must not hold {taken[0]!r}, which Perdure fills in")
    return {name: value for name, value in fields.items() if value is not None}


class Described(Body):
    title: str | None = Field(None, max_length=1000)
    owner: ExternalId | None = None
    metadata: Annotated[Fields, AfterValidator(_not_built_in)] = {}


class NewDocument(Described):
    path: DocumentPath
    text: str


class NewDocuments(Body):
    documents: list[NewDocument] = Field(min_length=1, max_length=10_000)
    owner: ExternalId | None = None


class NewFiles(Described):
    path: list[DocumentPath] = Field(description="One for each file, in the same order.")
    origin: Annotated[ExternalId, Field(description="Marks the documents that one sync keeps up to date.")] = "api"


class Outcome(View):
    path: str
    status: Literal["queued", "indexed", "unchanged", "superseded", "failed"]
    chunks: int | None = None
    embedded: int | None = Field(None, description="How many of the chunks had text that was not embedded before.")
    unreadable_pages: list[int] = []
    error: Error | None = None


class Job(View):
    id: str
    status: Literal["running", "completed"]
    done: int
    total: int
    data: list[Outcome]
    error: Error | None = Field(description="Why it is held up. It goes on by itself once that is over.")


class DocumentView(View):
    path: str
    title: str
    metadata: dict[str, Any]
    origin: str
    sha256: str
    created_at: float


class ChunkView(View):
    chunk_id: str
    page: int | None
    heading: str
    content: str


class Deleted(View):
    deleted: int


_DOCUMENTS = TypeAdapter(NewDocuments)
_FILES = TypeAdapter(NewFiles)


def _described_body() -> Json:
    """FastAPI describes one kind of body for a route, and this one takes two."""
    listed = json_schema(_DOCUMENTS)
    form = json_schema(_FILES)
    listed["properties"]["documents"]["items"] = listed.pop("$defs")["NewDocument"]
    binary = {"type": "string", "contentMediaType": "application/octet-stream"}
    form["properties"]["file"] = {"type": "array", "items": binary}
    form["required"].append("file")
    content = {"application/json": {"schema": listed}, "multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}


async def _uploads(request: Request, tenant: str) -> list[Upload]:
    if not request.headers.get("content-type", "").startswith("multipart/"):
        body: NewDocuments = parse(_DOCUMENTS, await request.json())
        return [
            Upload(d.path, d.title, d.text.encode(), None, tenant, d.owner or body.owner, normalized(d.metadata))
            for d in body.documents
        ]
    async with request.form() as form:
        fields: Json = {name: value for name, value in form.items() if name != "file"} | {"path": form.getlist("path")}
        with suppress(KeyError, TypeError, ValueError, RecursionError):  # What is no JSON is refused just below.
            fields["metadata"] = decode(fields["metadata"])
        given: NewFiles = parse(_FILES, fields)
        files = [file for file in form.getlist("file") if isinstance(file, UploadFile)]
        if not files or len(files) != len(given.path):
            raise Invalid([("path" if files else "file", "send one `path` for each `file`, and at least one")])
        shared = (tenant, given.owner, normalized(given.metadata), given.origin)
        return [
            Upload(path, given.title, await file.read(), _typed_name(file.filename or "", path), *shared)
            for path, file in zip(given.path, files, strict=True)
        ]


def _typed_name(*names: str) -> str:
    """The first whose ending says what kind of file it is."""
    known = [name for name in names if posixpath.splitext(name)[1].lower() in readers()]
    return known[0] if known else names[0]


async def _job(request: Request, tenant: str, job_id: str, patience: float) -> Json:
    """Once it is complete or held up, or when patience runs out."""
    db = services_of(request).db
    deadline = time.monotonic() + patience
    with db.live.subscribed(job_id) as progress:
        while job := await db.read_bulk(jobs.progress, tenant, job_id):
            if job["status"] == "completed" or job["error"] or time.monotonic() >= deadline:
                return job
            try:
                await asyncio.wait_for(progress.get(), 3)
            except TimeoutError:
                if not await courier_of(request).is_healthy():
                    return job | {"error": CUT_OFF}
    raise NotFound("job", job_id)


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
    db = services_of(request).db
    uploads = await _uploads(request, caller.tenant)
    given = (part for u in uploads for part in (u.path, u.title, u.owner, dumps(u.metadata), u.data))
    noted = await receipt(request, idempotency_key, *given)
    await db.write_bulk(jobs.submit, noted.id, caller.tenant, uploads)
    job = await _job(request, caller.tenant, noted.id, MAX_WAIT_SECONDS if wait else 0)
    return send(job, 200 if wait and job["status"] == "completed" else 202)


@routes.get("/rag/jobs/{id}", response_model=Job)
async def get_job(request: Request, id: PathId, caller: Librarian, wait: bool = False) -> Response:
    return send(await _job(request, caller.tenant, id, MAX_WAIT_SECONDS if wait else 0))


@routes.get("/rag/documents", response_model=Page[DocumentView])
async def list_documents(
    request: Request,
    caller: Librarian,
    prefix: DocumentPath | None = None,
    owner: ExternalId | None = None,
    limit: Limit = 100,
    cursor: DocumentPath | None = None,
) -> Response:
    """The shared documents or, with `owner`, that user's, by path."""
    db = services_of(request).db
    rows = await db.read_bulk(documents.listing, caller.tenant, owner, prefix or "", cursor or "", limit + 1)
    shown = [
        {name: getattr(row, name.replace("sha256", "digest")) for name in DocumentView.model_fields} for row in rows
    ]
    return send({"data": shown[:limit], "next": rows[limit - 1].path if len(rows) > limit else None})


@routes.get("/rag/chunks", response_model=Page[ChunkView])
async def list_chunks(
    request: Request,
    caller: Librarian,
    path: Annotated[DocumentPath, Query()],
    owner: ExternalId | None = None,
    limit: Limit = 100,
    cursor: Seq = 0,
) -> Response:
    """How a document was cut, in order."""
    app = (await services_of(request).releases.version_for(caller.tenant, "")).app
    if not DocumentClearance.at(app, caller.level).allows(path):
        raise Forbidden("level_too_low", "Only roles above this key's permission level may read this document.")
    library = services_of(request).knowledge.library
    id = document_id(caller.tenant, owner, path)
    rows = await library.db.read_bulk(documents.contents, id, (await library.active()).key, cursor, limit + 1)
    if not rows and not cursor:
        raise NotFound("document", path)
    shown = [{"chunk_id": row.id, "page": row.page, "heading": row.heading, "content": row.content} for row in rows]
    return send({"data": shown[:limit], "next": str(rows[limit].position) if len(rows) > limit else None})


@routes.delete("/rag/documents", response_model=Deleted)
async def delete_document(
    request: Request, caller: Librarian, path: Annotated[DocumentPath, Query()], owner: ExternalId | None = None
) -> Response:
    """Removes the shared document at this path or, with `owner`, that user's."""
    library = services_of(request).knowledge.library
    if not await library.remove(caller.tenant, [document_id(caller.tenant, owner, path)]):
        raise NotFound("document" if owner else "shared document", path)
    return send({"deleted": 1})
