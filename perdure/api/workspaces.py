"""A conversation's workspace: upload, list, delete, and download by signed link."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response, UploadFile
from pydantic import Field

from perdure.api.auth import Chatter, Reader
from perdure.api.conversations import find_conversation
from perdure.api.files import as_download
from perdure.api.indexing import Deleted
from perdure.api.views import View
from perdure.api.wire import Page, PathId, UploadRoute, router, send, services_of
from perdure.engine.workspace import Workspace, link_to, linked_id
from perdure.engine.workspace_rules import checked_path
from perdure.runtime.services import Services
from perdure.spec.errors import NotFound
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.store.storage.files import File
from perdure.store.work import threads

routes = router("workspaces", UploadRoute)
open_routes = APIRouter(include_in_schema=False)


class WorkspaceFile(View):
    path: str
    media_type: str
    size: int
    url: str = Field(description="It needs no credential, and lasts an hour.")


def _shown(services: Services, path: str, file: File) -> Json:
    return {"path": path, "media_type": file.media_type, "size": file.size, "url": link_to(services, file)}


@routes.post("/conversations/{id}/files", response_model=WorkspaceFile)
async def put_workspace_file(
    request: Request,
    id: PathId,
    file: UploadFile,
    caller: Chatter,
    path: Annotated[str | None, Form()] = None,
    user: Annotated[ExternalId | None, Form()] = None,
) -> Response:
    """Adds or replaces a file. Like a message, it begins the conversation if need be."""
    services = services_of(request)
    owner = caller.acting_for(user)
    path = checked_path(path or file.filename or "file")
    thread = await services.db.write(threads.find_or_begin, caller.tenant, "conversation", id, owner)
    if owner not in (None, thread.owner):
        raise NotFound("conversation", id)
    await (workspace := Workspace(services, thread)).write(path, await file.read())
    return send(_shown(services, path, await workspace.find(path)))


@routes.get("/conversations/{id}/files", response_model=Page[WorkspaceFile])
async def list_workspace(request: Request, id: PathId, caller: Reader) -> Response:
    services = services_of(request)
    files = await Workspace(services, await find_conversation(request, caller, id)).files()
    return send({"data": [_shown(services, path, file) for path, file in files.items()], "next": None})


@routes.delete("/conversations/{id}/files", response_model=Deleted)
async def delete_workspace_file(
    request: Request, id: PathId, caller: Chatter, path: Annotated[str, Query()] = ""
) -> Response:
    workspace = Workspace(services_of(request), await find_conversation(request, caller, id))
    await workspace.find(path)
    await workspace.write(path, None)
    return send({"deleted": 1})


@open_routes.get("/downloads/{token}/{name}")
async def download(request: Request, token: str, name: str) -> Response:
    services = services_of(request)
    return await as_download(services.files, await services.files.find(None, linked_id(services, token)))
