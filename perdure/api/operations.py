"""Steering work that is under way: pause, resume, retry, fork, outside events, and taking over a conversation."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Request, Response
from pydantic import Field

from perdure.api.auth import Backend, Chatter, may
from perdure.api.content import Text
from perdure.api.conversations import Conversation, describe, find_conversation
from perdure.api.idempotency import IdempotencyKey, once, receipt
from perdure.api.runs import RunDetail, detail_of, find_run
from perdure.api.wire import Body, PathId, courier_of, router, send, services_of
from perdure.engine.runs import control, external_events, retries
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.errors import Conflict, Invalid, suggest
from perdure.spec.nodes import OutsideEvent, WaitNode
from perdure.spec.scalars import ExternalId
from perdure.store.transaction import Tx
from perdure.store.work import runs, threads
from perdure.store.work.threads import Thread

routes = router("operations")

Operator = Annotated[Caller, may(Action.STEER)]
Supervisor = Annotated[Caller, may(Action.TAKE_OVER)]


class Fork(Body):
    id: ExternalId | None = Field(None, description="The new conversation's id. With none, one is made.")
    turn: int | ExternalId | None = Field(None, description="The number or id of the last turn to keep.")


class PersonsReply(Body):
    content: Text


async def _steer(request: Request, key: str | None, thread: Thread, work: Callable[[Tx], object]) -> None:
    def allowed(tx: Tx) -> None:
        threads.lock(tx, thread.id)
        policy.require_no_other_queue(tx, request.state.caller, request.state.action, thread)
        work(tx)

    await once(request, key, allowed)


async def _pause_conversation(request: Request, id: str, caller: Caller, key: str | None, paused: bool) -> Response:
    thread = await find_conversation(request, caller, id)
    await _steer(request, key, thread, lambda tx: control.set_paused(tx, thread, paused))
    return send(await describe(request, thread))


@routes.post("/conversations/{id}/pause", response_model=Conversation)
async def pause_conversation(
    request: Request, id: PathId, caller: Operator, idempotency_key: IdempotencyKey = None
) -> Response:
    """Lets the steps that are under way finish, and begins no other. New messages queue."""
    return await _pause_conversation(request, id, caller, idempotency_key, True)


@routes.post("/conversations/{id}/resume", response_model=Conversation)
async def resume_conversation(
    request: Request, id: PathId, caller: Operator, idempotency_key: IdempotencyKey = None
) -> Response:
    return await _pause_conversation(request, id, caller, idempotency_key, False)


@routes.post("/conversations/{id}/fork", response_model=Conversation)
async def fork_conversation(
    request: Request, id: PathId, caller: Chatter, body: Fork | None = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Begins a new conversation with this one's transcript up to the end of a turn. Nothing runs again."""
    db = services_of(request).db
    source = await find_conversation(request, caller, id)
    body = body or Fork(id=None, turn=None)
    turns = await db.read_bulk(runs.of_thread, source.id)
    meant = [
        t for t in turns if body.turn in (t.number, t.id) or (body.turn is None and t.progress.ended_at is not None)
    ]
    if not meant:
        raise Invalid([("turn", f"must be the number or id of a turn that has ended; there are {len(turns)} in all")])
    noted = await receipt(request, idempotency_key)
    thread = await db.write_bulk(control.fork, source, meant[-1], body.id or f"fork-{noted.id[-16:]}", noted.id)
    return send(await describe(request, thread))


@routes.post("/conversations/{id}/takeover", response_model=Conversation)
async def take_over(
    request: Request, id: PathId, caller: Supervisor, idempotency_key: IdempotencyKey = None
) -> Response:
    """Cancels the agent's turn, if one is open, and leaves further messages for the caller to answer."""
    thread = await find_conversation(request, caller, id)
    await _steer(request, idempotency_key, thread, lambda tx: control.take_over(tx, thread, caller.name))
    return send(await describe(request, thread))


@routes.post("/conversations/{id}/replies", response_model=Conversation)
async def reply_as_person(
    request: Request, id: PathId, body: PersonsReply, caller: Supervisor, idempotency_key: IdempotencyKey = None
) -> Response:
    """Writes to the customer, in a conversation that the caller has taken over."""
    thread = await find_conversation(request, caller, id)
    await once(request, idempotency_key, lambda tx: control.reply_as_person(tx, thread, caller.name, body.content))
    return send(await describe(request, thread))


@routes.post("/conversations/{id}/handback", response_model=Conversation)
async def hand_back(
    request: Request, id: PathId, caller: Supervisor, idempotency_key: IdempotencyKey = None
) -> Response:
    """The agent answers again, knowing all that was said meanwhile."""
    thread = await find_conversation(request, caller, id)
    force = policy.permits(caller, Action.ADMINISTER)
    await once(request, idempotency_key, lambda tx: control.hand_back(tx, thread, caller.name, force))
    return send(await describe(request, thread))


async def _pause_run(request: Request, id: str, caller: Caller, key: str | None, paused: bool) -> Response:
    run, thread = await find_run(request, id)
    if run.has_ended and paused:
        raise Conflict("run_closed", f"The run is {run.progress.status}, so there is nothing to pause.")
    await _steer(request, key, thread, lambda tx: control.set_paused(tx, thread, paused))
    return send(await detail_of(request, caller, thread, id))


@routes.post("/runs/{id}/pause", response_model=RunDetail)
async def pause_run(request: Request, id: PathId, caller: Operator, idempotency_key: IdempotencyKey = None) -> Response:
    """Lets the steps that are under way finish, and begins no other, here or in its sub-flows."""
    return await _pause_run(request, id, caller, idempotency_key, True)


@routes.post("/runs/{id}/resume", response_model=RunDetail)
async def resume_run(
    request: Request, id: PathId, caller: Operator, idempotency_key: IdempotencyKey = None
) -> Response:
    return await _pause_run(request, id, caller, idempotency_key, False)


@routes.post("/runs/{id}/retry", response_model=RunDetail)
async def retry_run(request: Request, id: PathId, caller: Operator, idempotency_key: IdempotencyKey = None) -> Response:
    """Takes a failed run up again at the node that failed. Work that was undone is done again; the rest stands."""
    run, thread = await find_run(request, id)
    await courier_of(request).observe(thread)
    version = await services_of(request).versions.get(run.version)
    await _steer(request, idempotency_key, thread, lambda tx: retries.retry(tx, run, version))
    return send(await detail_of(request, caller, thread, id))


@routes.post(
    "/runs/{id}/events/{name}",
    response_model=RunDetail,
    openapi_extra={"requestBody": {"content": {"application/json": {"schema": {}}}}},
)
async def post_event(
    request: Request, id: PathId, name: PathId, caller: Backend, idempotency_key: IdempotencyKey = None
) -> Response:
    """Gives the body to the `wait` node that awaits this event, now or when the run reaches it."""
    services, (run, thread) = services_of(request), await find_run(request, id)
    version = await services.versions.get(run.version)
    awaited = [n.wait for n in version.within(run.flow) if isinstance(n, WaitNode) and isinstance(n.wait, OutsideEvent)]
    if all(wait.event != name for wait in awaited):
        raise Invalid([("name", f"this run awaits no event {name!r}. {suggest(name, {w.event for w in awaited})}")])
    data: Any = await request.json() if await request.body() else {}
    for wait in awaited:
        data = services.toolbox.conform(version, wait.schema_, data) if wait.event == name and wait.schema_ else data
    noted = await receipt(request, idempotency_key)
    await services.db.write(external_events.post, run, noted.id, name, data)
    return send(await detail_of(request, caller, thread, id))
