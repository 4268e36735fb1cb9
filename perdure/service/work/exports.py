"""Exporting a conversation or a run as a test case."""

from perdure.engine import cases
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.work.conversations import find_conversation
from perdure.service.work.runs import find_run
from perdure.spec.data.cases import Case
from perdure.store.work.threads import Thread


async def _export(call: AllowedCall, thread: Thread) -> Case:
    return await call.db.read_bulk(cases.export, thread)


@requires(Action.EXPORT)
async def export_conversation(call: AllowedCall, id: str) -> Case:
    return await _export(call, await find_conversation(call, id))


@requires(Action.EXPORT)
async def export_run(call: AllowedCall, id: str) -> Case:
    return await _export(call, (await find_run(call, id))[1])
