"""Exporting a conversation or a run as a test case."""

from typing import Annotated, Any

from fastapi import Request, Response

from perdure.api.auth import Caller, needs
from perdure.api.conversations import find_conversation
from perdure.api.runs import find_run
from perdure.api.wire import PathId, router, send, services_of
from perdure.store import cases

routes = router("cases")

Auditor = Annotated[Caller, needs("audit")]


@routes.get("/conversations/{id}/export", response_model=dict[str, Any])
async def export_conversation(request: Request, id: PathId, caller: Auditor) -> Response:
    """Everything that `perdure replay` needs to run the conversation again, with its personal data."""
    return send(await services_of(request).db.read_bulk(cases.export, await find_conversation(request, caller, id)))


@routes.get("/runs/{id}/export", response_model=dict[str, Any])
async def export_run(request: Request, id: PathId, caller: Auditor) -> Response:
    """The same for a run. A turn's id gives its whole conversation."""
    return send(await services_of(request).db.read_bulk(cases.export, (await find_run(request, caller, id))[1]))
