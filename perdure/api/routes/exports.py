"""Exporting a conversation or a run as a test case."""

from typing import Annotated

from perdure.api.auth.permissions import may
from perdure.api.parameters import PathId
from perdure.api.routing import router
from perdure.service.actions import Action
from perdure.service.calls import Call
from perdure.service.work import exports
from perdure.spec.data.cases import Case
from perdure.spec.values import Json

routes = router("cases")


Exporter = Annotated[Call, may(Action.EXPORT)]


@routes.get("/conversations/{id}/export", response_model=Json)
async def export_conversation(call: Exporter, id: PathId) -> Case:
    """Everything that `perdure replay` needs to run the conversation again, with its personal data."""
    return await exports.export_conversation(call, id)


@routes.get("/runs/{id}/export", response_model=Json)
async def export_run(call: Exporter, id: PathId) -> Case:
    """The same for a run. A turn's id gives its whole conversation."""
    return await exports.export_run(call, id)
