"""A conversation's workspace: upload, list, delete, and download by signed link."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response, UploadFile

from perdure.api.auth.credentials import process_of
from perdure.api.auth.permissions import Chatter, Reader
from perdure.api.parameters import PathId
from perdure.api.routes.files import as_download
from perdure.api.routing import UploadRoute, router
from perdure.service.files import download_linked
from perdure.service.work import workspaces
from perdure.spec.data.replies import Deleted, Page
from perdure.spec.data.replies.files import WorkspaceFile
from perdure.spec.scalars import ExternalId

routes = router("workspaces", UploadRoute)


open_routes = APIRouter(include_in_schema=False)


@routes.post("/conversations/{id}/files")
async def put_workspace_file(
    call: Chatter,
    id: PathId,
    file: UploadFile,
    path: Annotated[str | None, Form()] = None,
    user: Annotated[ExternalId | None, Form()] = None,
) -> WorkspaceFile:
    """Adds or replaces a file. Like a message, it begins the conversation if need be."""
    return await workspaces.put_workspace_file(call, id, path or file.filename or "file", await file.read(), user)


@routes.get("/conversations/{id}/files")
async def list_workspace(call: Reader, id: PathId) -> Page[WorkspaceFile]:
    return await workspaces.list_workspace(call, id)


@routes.delete("/conversations/{id}/files")
async def delete_workspace_file(call: Chatter, id: PathId, path: Annotated[str, Query()] = "") -> Deleted:
    return await workspaces.delete_workspace_file(call, id, path)


@open_routes.get("/downloads/{token}/{name}")
async def download(request: Request, token: str, name: str) -> Response:
    return as_download(*await download_linked(process_of(request).services, token))
