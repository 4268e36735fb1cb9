"""Files: upload one, and fetch it again."""

from typing import Annotated
from urllib.parse import quote

from fastapi import Form, Response, UploadFile

from perdure.api.auth.permissions import Chatter, may
from perdure.api.parameters import IdempotencyKey, PathId
from perdure.api.routing import UploadRoute, router
from perdure.service import files
from perdure.service.actions import Action
from perdure.service.calls import Call
from perdure.spec.data.replies.files import FileView
from perdure.spec.scalars import ExternalId
from perdure.store.storage.files import File

routes = router("files", UploadRoute)


@routes.post("/files")
async def upload_file(
    call: Chatter,
    file: UploadFile,
    user: Annotated[ExternalId | None, Form()] = None,
    idempotency_key: IdempotencyKey = None,
) -> FileView:
    data = await file.read()
    return await files.upload_file(call, file.filename or "file", file.content_type or "", data, user, idempotency_key)


@routes.get("/files/{id}", response_class=Response, responses={200: {"content": {files.UNKNOWN_TYPE: {}}}})
async def download_file(call: Annotated[Call, may(Action.READ_FILES)], id: PathId) -> Response:
    return as_download(*await files.download_file(call, id))


def as_download(file: File, data: bytes) -> Response:
    """Always an attachment, so that an upload can never run as a page."""
    disposition = f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"
    headers = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
    return Response(data, headers=headers, media_type=files.UNKNOWN_TYPE)
