"""Steering work that is under way: pause, resume, retry, fork, outside events, and taking over a conversation."""

from typing import Annotated

from fastapi import Request

from perdure.api.auth.permissions import Backend, Chatter, may
from perdure.api.parameters import IdempotencyKey, PathId
from perdure.api.routing import router
from perdure.service.actions import Action
from perdure.service.calls import Call
from perdure.service.work import steering
from perdure.service.work.steering import Fork, StaffReply
from perdure.spec.data.replies.conversations import Conversation
from perdure.spec.data.replies.runs import RunDetail

routes = router("operations")


Operator = Annotated[Call, may(Action.STEER)]


Supervisor = Annotated[Call, may(Action.TAKE_OVER)]


@routes.post("/conversations/{id}/pause")
async def pause_conversation(call: Operator, id: PathId, idempotency_key: IdempotencyKey = None) -> Conversation:
    """Lets the steps that are under way finish, and begins no other. New messages queue."""
    return await steering.pause_conversation(call, id, idempotency_key)


@routes.post("/conversations/{id}/resume")
async def resume_conversation(call: Operator, id: PathId, idempotency_key: IdempotencyKey = None) -> Conversation:
    return await steering.resume_conversation(call, id, idempotency_key)


@routes.post("/conversations/{id}/fork")
async def fork_conversation(
    call: Chatter, id: PathId, body: Fork | None = None, idempotency_key: IdempotencyKey = None
) -> Conversation:
    """Begins a new conversation with this one's transcript up to the end of a turn. Nothing runs again."""
    return await steering.fork_conversation(call, id, body, idempotency_key)


@routes.post("/conversations/{id}/handover")
async def request_person(call: Chatter, id: PathId, idempotency_key: IdempotencyKey = None) -> Conversation:
    """Asks for a person to join. The agent goes on answering until one does. Asking again opens no second request."""
    return await steering.request_person(call, id, idempotency_key)


@routes.delete("/conversations/{id}/handover")
async def withdraw_request(call: Chatter, id: PathId, idempotency_key: IdempotencyKey = None) -> Conversation:
    """Withdraws the request for a person, if one is waiting."""
    return await steering.withdraw_request(call, id, idempotency_key)


@routes.post("/conversations/{id}/takeover")
async def take_over(call: Supervisor, id: PathId, idempotency_key: IdempotencyKey = None) -> Conversation:
    """Cancels the agent's turn, if one is open, and leaves further messages for the caller to answer."""
    return await steering.take_over(call, id, idempotency_key)


@routes.post("/conversations/{id}/replies")
async def reply_as_person(
    call: Supervisor, id: PathId, body: StaffReply, idempotency_key: IdempotencyKey = None
) -> Conversation:
    """Writes to the customer, in a conversation that the caller has taken over."""
    return await steering.reply_as_person(call, id, body, idempotency_key)


@routes.post("/conversations/{id}/handback")
async def hand_back(call: Supervisor, id: PathId, idempotency_key: IdempotencyKey = None) -> Conversation:
    """The agent answers again, knowing all that was said meanwhile."""
    return await steering.hand_back(call, id, idempotency_key)


@routes.post("/runs/{id}/pause")
async def pause_run(call: Operator, id: PathId, idempotency_key: IdempotencyKey = None) -> RunDetail:
    """Lets the steps that are under way finish, and begins no other, here or in its sub-flows."""
    return await steering.pause_run(call, id, idempotency_key)


@routes.post("/runs/{id}/resume")
async def resume_run(call: Operator, id: PathId, idempotency_key: IdempotencyKey = None) -> RunDetail:
    return await steering.resume_run(call, id, idempotency_key)


@routes.post("/runs/{id}/retry")
async def retry_run(call: Operator, id: PathId, idempotency_key: IdempotencyKey = None) -> RunDetail:
    """Takes a failed run up again at the node that failed. Work that was undone is done again; the rest stands."""
    return await steering.retry_run(call, id, idempotency_key)


@routes.post(
    "/runs/{id}/events/{name}", openapi_extra={"requestBody": {"content": {"application/json": {"schema": {}}}}}
)
async def post_event(
    request: Request, call: Backend, id: PathId, name: PathId, idempotency_key: IdempotencyKey = None
) -> RunDetail:
    """Gives the body to the `wait` node that awaits this event, now or when the run reaches it."""
    data = await request.json() if await request.body() else {}
    return await steering.post_event(call, id, name, data, idempotency_key)
