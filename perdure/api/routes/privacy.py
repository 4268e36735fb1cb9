"""Deleting a conversation, and erasing a user."""

from fastapi import Response

from perdure.api.auth.permissions import Admin, Chatter
from perdure.api.parameters import PathId
from perdure.api.routing import router, send
from perdure.service.privacy import deletion
from perdure.spec.data.replies.privacy import Erasure

routes = router("erasure")


_PURGING: dict[int | str, dict[str, object]] = {
    202: {"model": Erasure, "description": "Gone from the store. Histories and files are still being purged."}
}


@routes.delete("/conversations/{id}")
async def delete_conversation(call: Chatter, id: PathId, wait: bool = False) -> Erasure:
    """Cancels the turns that are open, and removes the conversation with its Temporal histories."""
    return await deletion.delete_conversation(call, id, wait)


@routes.delete("/users/{user}", response_model=Erasure, responses=_PURGING)
async def erase_user(call: Admin, user: PathId, wait: bool = False) -> Response:
    """Removes the user's conversations, runs, files, documents and histories. Open runs end, and are not undone."""
    outcome = await deletion.erase_user(call, user, wait)
    return send(outcome, 200 if outcome["status"] == "erased" else 202)
