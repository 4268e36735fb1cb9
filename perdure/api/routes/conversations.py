"""Conversations: send a message, read, follow and cancel."""

from typing import Annotated

from fastapi import Header, Request, Response

from perdure.api import sse
from perdure.api.auth.permissions import Chatter, Reader
from perdure.api.mounting import host_is_stopping
from perdure.api.parameters import IdempotencyKey, Limit, PathId, Seq
from perdure.api.routing import router, send
from perdure.service.work import conversations, streams
from perdure.service.work.conversations import NewMessage
from perdure.spec.data.replies import Page, Turn
from perdure.spec.data.replies.conversations import Conversation, StoredMessage
from perdure.spec.values import Json

routes = router("conversations")


_STREAM: Json = {"content": {"text/event-stream": {"schema": {"type": "string"}}}}


@routes.post(
    "/conversations/{id}/messages",
    response_model=Turn,
    responses={200: _STREAM, 202: {"model": Turn, "description": "Stored, and still to be answered."}},
)
async def send_message(
    request: Request,
    call: Chatter,
    id: PathId,
    body: NewMessage,
    idempotency_key: IdempotencyKey = None,
    wait: bool = True,
) -> Response:
    """Starts or resumes the conversation, and returns the turn once it ends or waits.

    Streams the turn's events under `Accept: text/event-stream`.
    """
    if "text/event-stream" in request.headers.get("accept", ""):
        accepted = await conversations.accept_message(call, id, body, idempotency_key)
        return sse.as_stream(streams.until_rest(call, accepted, call.caller.audience))
    turn = await conversations.send_message(call, id, body, idempotency_key, wait)
    held = turn["status"] == "queued" and wait and not turn["error"]
    return send(turn, 202 if turn["status"] in ("queued", "running") and not held else 200)


@routes.get("/conversations/{id}")
async def get_conversation(call: Reader, id: PathId) -> Conversation:
    return await conversations.get_conversation(call, id)


@routes.get("/conversations/{id}/messages")
async def list_messages(
    call: Reader, id: PathId, limit: Limit = 100, cursor: Seq = 0, newest_first: bool = False
) -> Page[StoredMessage]:
    """The transcript, oldest first unless asked otherwise."""
    return await conversations.list_messages(call, id, limit, cursor, newest_first)


@routes.get("/conversations/{id}/events", response_class=Response, responses={200: _STREAM})
async def follow_events(
    call: Reader,
    id: PathId,
    last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0,
    after: Seq = 0,
    follow: bool = True,
) -> Response:
    """The events after `Last-Event-ID` or `after`, and then new ones as they happen, unless `follow` is false."""
    return sse.as_stream(await conversations.follow_events(call, id, last_event_id or after, follow), host_is_stopping)


@routes.post("/conversations/{id}/cancel")
async def cancel_turn(call: Chatter, id: PathId, idempotency_key: IdempotencyKey = None) -> Turn:
    """Stops the turn that is under way, and returns it. With none under way, returns the last turn unchanged."""
    return await conversations.cancel_turn(call, id, idempotency_key)
