"""The console's own files, and pictures of uploads."""

import mimetypes
from pathlib import Path

from fastapi import APIRouter, Request, Response

from perdure.api.wire import PathId, parts_of, services_of
from perdure.console.rendering import STATIC
from perdure.console.visit import HEADERS
from perdure.service import policy
from perdure.service.actions import Action
from perdure.spec.errors import Fault, NotFound

routes = APIRouter(prefix="/console", include_in_schema=False)

PREVIEW_SIDE = 1400


@routes.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in STATIC:
        raise NotFound("file", name)
    # Pages name each file with a digest of them all, so it can be cached for good.
    headers = HEADERS | {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(STATIC[name], headers=headers, media_type=mimetypes.types_map[Path(name).suffix])


@routes.get("/previews/{id}")
async def preview(request: Request, id: PathId) -> Response:
    """Drawn anew as a JPEG, so that nothing of the upload itself reaches the browser."""
    from perdure.formats.previews import picture_of

    services = services_of(request)
    caller = await parts_of(request).authenticator.of_request(request, False)
    file = await services.files.find(caller.tenant, id)
    if not await services.db.read(policy.reaches, caller, Action.READ_FILES, file):
        raise NotFound("file", id)
    try:
        data = await services.search_models.processes.run(
            picture_of, await services.files.read(file), PREVIEW_SIDE, seconds=30
        )
    except Fault:
        raise NotFound("picture of the file", id) from None
    return Response(data, headers=HEADERS | {"Cache-Control": "private, max-age=600"}, media_type="image/jpeg")
