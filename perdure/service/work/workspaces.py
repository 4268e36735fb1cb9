"""A conversation's workspace: upload, list and delete, with a signed link to each file."""

from perdure.engine.workspace import Workspace, link_to
from perdure.engine.workspace_rules import checked_path
from perdure.runtime.services import Services
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.work.conversations import find_conversation
from perdure.spec.data.replies import Deleted, Page
from perdure.spec.data.replies.files import WorkspaceFile
from perdure.spec.errors import NotFound
from perdure.store.storage.files import File
from perdure.store.work import threads


def _shown(services: Services, path: str, file: File) -> WorkspaceFile:
    return {"path": path, "media_type": file.media_type, "size": file.size, "url": link_to(services, file)}


@requires(Action.CONVERSE)
async def put_workspace_file(
    call: AllowedCall, id: str, path: str, data: bytes, user: str | None = None
) -> WorkspaceFile:
    services = call.services
    owner = call.caller.acting_for(user)
    path = checked_path(path)
    thread = await services.db.write(threads.find_or_begin, call.caller.tenant, "conversation", id, owner)
    if owner not in (None, thread.owner):
        raise NotFound("conversation", id)
    workspace = Workspace(services, thread)
    await workspace.write(path, data)
    return _shown(services, path, await workspace.find(path))


@requires(Action.READ_WORK)
async def list_workspace(call: AllowedCall, id: str) -> Page[WorkspaceFile]:
    services = call.services
    files = await Workspace(services, await find_conversation(call, id)).files()
    return {"data": [_shown(services, path, file) for path, file in files.items()], "next": None}


@requires(Action.CONVERSE)
async def delete_workspace_file(call: AllowedCall, id: str, path: str = "") -> Deleted:
    workspace = Workspace(call.services, await find_conversation(call, id))
    await workspace.find(path)
    await workspace.write(path, None)
    return {"deleted": 1}
