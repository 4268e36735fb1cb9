"""Files: upload one, and fetch it again."""

import mimetypes
import re

from perdure.engine.workspace import linked_id
from perdure.runtime.services import Services
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.idempotency import receipt
from perdure.spec.data.replies.files import FileView
from perdure.spec.errors import Fault, Invalid, NotFound
from perdure.store.storage.files import File

UNKNOWN_TYPE = "application/octet-stream"
MEDIA_TYPE_FORM = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}")
PREVIEW_SIDE = 1400


@requires(Action.CONVERSE)
async def upload_file(
    call: AllowedCall,
    name: str,
    media_type: str,
    data: bytes,
    user: str | None = None,
    idempotency_key: str | None = None,
) -> FileView:
    owner = call.caller.acting_for(user)
    name = name[:255]
    if not data:
        raise Invalid([("file", "is empty")])
    media_type = media_type.partition(";")[0].strip().lower()
    if media_type == UNKNOWN_TYPE or not MEDIA_TYPE_FORM.fullmatch(media_type):
        media_type = mimetypes.guess_type(name)[0] or UNKNOWN_TYPE
    noted = await receipt(call, idempotency_key, name, owner, data)
    await call.services.files.add(File(noted.id, name, media_type, len(data), call.caller.tenant, owner), data)
    return {"id": noted.id, "name": name, "media_type": media_type, "size": len(data), "user": owner}


@requires(Action.READ_FILES)
async def download_file(call: AllowedCall, id: str) -> tuple[File, bytes]:
    files = call.services.files
    file = await call.reach(await files.find(call.caller.tenant, id), "file", id)
    return file, await files.read(file)


async def download_linked(services: Services, token: str) -> tuple[File, bytes]:
    """The signed link is the credential."""
    file = await services.files.find(None, linked_id(services, token))
    return file, await services.files.read(file)


@requires(Action.READ_FILES)
async def preview_file(call: AllowedCall, id: str) -> bytes:
    """Drawn anew as a JPEG, so that nothing of the upload itself reaches the browser."""
    from perdure.formats.previews import picture_of

    _, data = await download_file(call, id)
    try:
        picture: bytes = await call.services.search_models.processes.run(picture_of, data, PREVIEW_SIDE, seconds=30)
    except Fault:
        raise NotFound("picture of the file", id) from None
    return picture
