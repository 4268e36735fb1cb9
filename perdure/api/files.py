"""Files: upload one, and fetch it again."""

import mimetypes
import re
from typing import Annotated
from urllib.parse import quote

from fastapi import Form, Request, Response, UploadFile

from perdure.api.auth import Chatter, may
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.views import View
from perdure.api.wire import PathId, UploadRoute, reached, router, send, services_of
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.errors import Invalid
from perdure.spec.scalars import ExternalId
from perdure.store.storage.files import File, Files

routes = router("files", UploadRoute)

_UNKNOWN = "application/octet-stream"


class FileView(View):
    id: str
    name: str
    media_type: str
    size: int
    user: str | None


@routes.post("/files", response_model=FileView)
async def upload_file(
    request: Request,
    file: UploadFile,
    caller: Chatter,
    user: Annotated[ExternalId | None, Form()] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    owner = caller.acting_for(user)
    data = await file.read()
    name = (file.filename or "file")[:255]
    if not data:
        raise Invalid([("file", "is empty")])
    media_type = (file.content_type or "").partition(";")[0].strip().lower()
    if media_type == _UNKNOWN or not re.fullmatch(r"[\w.+-]{1,100}/[\w.+-]{1,100}", media_type):
        media_type = mimetypes.guess_type(name)[0] or _UNKNOWN
    noted = await receipt(request, idempotency_key, name, owner, data)
    await services_of(request).files.add(File(noted.id, name, media_type, len(data), caller.tenant, owner), data)
    return send({"id": noted.id, "name": name, "media_type": media_type, "size": len(data), "user": owner})


@routes.get("/files/{id}", response_class=Response, responses={200: {"content": {_UNKNOWN: {}}}})
async def download_file(request: Request, id: PathId, caller: Annotated[Caller, may(Action.READ_FILES)]) -> Response:
    files = services_of(request).files
    return await as_download(files, await reached(request, await files.find(caller.tenant, id), "file", id))


async def as_download(files: Files, file: File) -> Response:
    """Always an attachment, so that an upload can never run as a page."""
    disposition = f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"
    headers = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
    return Response(await files.read(file), headers=headers, media_type=_UNKNOWN)
