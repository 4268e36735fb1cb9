"""Exporting a conversation or a run as a test case."""

from typing import Any

from fastapi import Request, Response

from perdure.api.auth import Auditor, Caller
from perdure.api.conversations import find_conversation
from perdure.api.runs import find_run
from perdure.api.wire import PathId, router, send, services_of
from perdure.spec.errors import Forbidden
from perdure.spec.scalars import TOP_LEVEL
from perdure.store import cases
from perdure.store.threads import Thread

routes = router("cases")


async def _export(request: Request, caller: Caller, thread: Thread) -> Response:
    if caller.level < TOP_LEVEL:
        raise Forbidden("level_too_low", "A case holds every step in full, so exporting needs a key of level 5.")
    return send(await services_of(request).db.read_bulk(cases.export, thread))


@routes.get("/conversations/{id}/export", response_model=dict[str, Any])
async def export_conversation(request: Request, id: PathId, caller: Auditor) -> Response:
    """Everything that `perdure replay` needs to run the conversation again, with its personal data."""
    return await _export(request, caller, await find_conversation(request, caller, id))


@routes.get("/runs/{id}/export", response_model=dict[str, Any])
async def export_run(request: Request, id: PathId, caller: Auditor) -> Response:
    """The same for a run. A turn's id gives its whole conversation."""
    return await _export(request, caller, (await find_run(request, caller, id))[1])
