"""Exporting a conversation or a run as a test case."""

from typing import Annotated, Any

from fastapi import Request, Response

from perdure.api.auth import may
from perdure.api.conversations import find_conversation
from perdure.api.runs import find_run
from perdure.api.wire import PathId, router, send, services_of
from perdure.engine import cases
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.store.work.threads import Thread

routes = router("cases")
Exporter = Annotated[Caller, may(Action.EXPORT)]


async def _export(request: Request, thread: Thread) -> Response:
    return send(await services_of(request).db.read_bulk(cases.export, thread))


@routes.get("/conversations/{id}/export", response_model=dict[str, Any])
async def export_conversation(request: Request, id: PathId, caller: Exporter) -> Response:
    """Everything that `perdure replay` needs to run the conversation again, with its personal data."""
    return await _export(request, await find_conversation(request, caller, id))


@routes.get("/runs/{id}/export", response_model=dict[str, Any])
async def export_run(request: Request, id: PathId, caller: Exporter) -> Response:
    """The same for a run. A turn's id gives its whole conversation."""
    return await _export(request, (await find_run(request, id))[1])
