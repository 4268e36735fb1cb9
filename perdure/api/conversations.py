"""Conversations: send a message, read, follow and cancel."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import Header, Request, Response
from pydantic import Field

from perdure.api import following, intake
from perdure.api.auth import Chatter, Reader
from perdure.api.content import Incoming, resolve
from perdure.api.idempotency import IdempotencyKey, receipt
from perdure.api.runs import cancel_open_run
from perdure.api.views import Turn, View
from perdure.api.wire import (
    Body,
    Limit,
    Locale,
    Page,
    PathId,
    Seq,
    SmallObject,
    courier_of,
    parts_of,
    reached,
    router,
    send,
    services_of,
)
from perdure.engine import projection
from perdure.engine.runs import control, notes
from perdure.engine.runs.lifecycle import Accepted, IfBusy
from perdure.runtime.services import Services
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.data.events import Event
from perdure.spec.data.messages import Content, text_of, turn_input
from perdure.spec.data.notes import Notes
from perdure.spec.data.replies import Citation, Status
from perdure.spec.errors import Conflict, Invalid, NotFound
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.spec.version import Version
from perdure.spec.wording import locale_of
from perdure.store.memory import snapshots
from perdure.store.transaction import Tx
from perdure.store.work import history, runs, threads
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread

routes = router("conversations")

_STREAM: Json = {"content": {"text/event-stream": {"schema": {"type": "string"}}}}


class NewMessage(Body):
    content: Incoming
    user: ExternalId | None = None
    locale: Locale | None = None
    metadata: SmallObject = {}
    if_busy: IfBusy = "queue"
    snapshot: ExternalId | None = Field(None, description="With the first message: the snapshot to begin from.")


class Conversation(View):
    id: str
    user: str | None
    status: Status | Literal["idle", "terminated", "paused", "taken_over"]
    held_by: str | None
    turns: int
    follow_after: int = Field(description="Follow the events after this one to see all of the open turn.")
    summary: str | None = Field(description="Of the turns that have left the window.")
    entities: dict[str, str | None]
    temporal_url: str | None


class Call(View):
    id: str
    name: str
    arguments: dict[str, Any]


class StoredMessage(View):
    id: int
    turn_id: str
    role: Literal["user", "assistant", "tool"]
    type: Literal["input", "reply", "tool_calls", "tool_result", "notice"]
    sender: str | None
    content: str | list[dict[str, Any]]
    tool_calls: list[Call]
    tool_call_id: str | None
    citations: list[Citation]
    partial: bool
    hidden: bool = Field(description="The reader may not see the tool's values, so they are left out.")
    metadata: dict[str, Any]
    created_at: float


async def find_conversation(request: Request, caller: Caller, name: str) -> Thread:
    thread = await services_of(request).db.read(threads.find, caller.tenant, "conversation", name)
    return await reached(request, thread, "conversation", name)


def _check_chat_input(services: Services, version: Version, flow: str, content: Content) -> None:
    if schema := version.flows[flow].input:
        try:
            services.toolbox.conform(version, schema, turn_input(content, {})["data"])
        except Invalid as error:
            raise error.under("content.data") from None


def _locale(tx: Tx, thread: Thread, named: str | None, text: str, version: Version) -> str:
    """The last that was named; else the language of the text, where that shows; else the app's."""
    if named:
        threads.set_locale(tx, thread, named)
    if known := named or thread.locale or locale_of(text):
        return known
    if len(text.split()) < 2 and runs.counts(tx, thread.id)[0]:
        return runs.last(tx, thread.id).requester.locale  # An order number says nothing of the language.
    return "en" if version.app.language == "multilingual" else version.app.language


def _begin_from(tx: Tx, thread: Thread, snapshot_id: str, caller: Caller, run_id: str) -> None:
    snapshot = snapshots.find(tx, snapshot_id)
    if (
        snapshot is None
        or not policy.permits(caller, Action.READ_MEMORY)
        or snapshot.tenant != thread.tenant
        or snapshot.owner not in (None, thread.owner)
    ):
        raise Invalid([("snapshot", "there is no such snapshot for this user")])
    if runs.find(tx, run_id) is None:
        if runs.counts(tx, thread.id)[0]:
            raise Invalid([("snapshot", "goes only with a conversation's first message")])
        taken = (snapshot.notes or Notes()) | Notes(snapshot=snapshot.id)
        notes.change(tx, thread.id, **taken)


async def accept_message(
    request: Request,
    id: str,
    body: NewMessage,
    key: str | None,
    role: str | None = None,
    history: Sequence[tuple[str, str]] = (),
    *sameness: str,
) -> Accepted:
    """`role` answers in place of the app's chat. `sameness` stands for a body that may differ when it is resent."""
    caller: Caller = request.state.caller
    services = services_of(request)
    user = caller.acting_for(body.user)
    await intake.admit(request, user, key)
    version = await services.releases.version_for(caller.tenant, id)
    if (flow := role or version.app.chat_target) not in version.flows:
        raise Conflict("no_chat", "This app does not answer messages. Name a flow or role under `chat:` in app.yaml.")
    lighter = None if role else parts_of(request).admission.lighter_chat()
    flow = str(lighter if lighter in version.flows else flow)
    if user is None and not isinstance(body.content, str):
        existing = await services.db.read(threads.find, caller.tenant, "conversation", id)
        user = existing.owner if existing else None
    content, attached = await resolve(body.content, services.files, caller, user)
    _check_chat_input(services, version, flow, content)
    noted = await receipt(request, key, *sameness)

    def make(tx: Tx) -> tuple[Thread, Run]:
        thread = threads.find_or_begin(tx, caller.tenant, "conversation", id, user)
        if user not in (None, thread.owner):
            other = Conflict("wrong_user", f"Conversation {id!r} was begun for another user, or for none.")
            raise NotFound("conversation", id) if caller.owner else other
        if body.snapshot:
            _begin_from(tx, thread, body.snapshot, caller, noted.id)
        intake.attach(tx, services, version, thread, noted.id, attached)
        locale = _locale(tx, thread, body.locale, text_of(content), version)
        run = Run.new(noted.id, thread, flow, version.id, caller.as_requester(locale), content, body.metadata)
        if history:
            control.seed(tx, thread, run, history)
        return thread, run

    return await intake.take_on(request, flow, make, body.if_busy)


@routes.post(
    "/conversations/{id}/messages",
    response_model=Turn,
    responses={200: _STREAM, 202: {"model": Turn, "description": "Stored, and still to be answered."}},
)
async def send_message(
    request: Request,
    id: PathId,
    body: NewMessage,
    caller: Chatter,
    idempotency_key: IdempotencyKey = None,
    wait: bool = True,
) -> Response:
    """Starts or resumes the conversation, and returns the turn once it ends or waits.

    Streams the turn's events under `Accept: text/event-stream`.
    """
    accepted = await accept_message(request, id, body, idempotency_key)
    if "text/event-stream" in request.headers.get("accept", ""):
        return following.as_stream(following.until_rest(request, accepted, caller.audience))
    turn = (
        await following.at_rest(request, accepted) if wait else projection.turn(caller.audience, accepted.run.as_turn())
    )
    held = turn["status"] == "queued" and wait and not turn["error"]
    return send(turn, 202 if turn["status"] in ("queued", "running") and not held else 200)


@routes.get("/conversations/{id}", response_model=Conversation)
async def get_conversation(request: Request, id: PathId, caller: Reader) -> Response:
    return send(await describe(request, await find_conversation(request, caller, id)))


async def describe(request: Request, seen: Thread) -> Json:
    courier = courier_of(request)
    resting = "terminated" if await courier.observe(seen) == "terminated" else "idle"
    thread, run, (turns, _) = await services_of(request).db.read(
        lambda tx: (threads.get(tx, seen.id), runs.first_open(tx, seen.id), runs.counts(tx, seen.id))
    )
    status = "paused" if thread.paused else "taken_over" if thread.held_by else run.progress.status if run else resting
    facts: Json = {"id": thread.name, "user": thread.owner, "status": status, "held_by": thread.held_by, "turns": turns}
    facts["follow_after"] = await services_of(request).db.read(
        history.before_turn, seen.id, bool(run and run.progress.execution)
    )
    known = thread.notes or {}
    facts |= {
        "summary": known.get("summary"),
        "entities": {n: e["value"] for n, e in known.get("entities", {}).items()},
    }
    return facts | {"temporal_url": None if request.state.caller.owner else courier.url_of(thread)}


@routes.get("/conversations/{id}/messages", response_model=Page[StoredMessage])
async def list_messages(
    request: Request, id: PathId, caller: Reader, limit: Limit = 100, cursor: Seq = 0, newest_first: bool = False
) -> Response:
    """The transcript, oldest first unless asked otherwise."""
    thread = await find_conversation(request, caller, id)
    found = await services_of(request).db.read_bulk(
        history.visible_messages, thread.id, cursor, limit + 1, newest_first
    )
    after = str(found[limit - 1].seq) if len(found) > limit else None
    return send({"data": [projection.message(caller.audience, message) for message in found[:limit]], "next": after})


@routes.get("/conversations/{id}/events", response_class=Response, responses={200: _STREAM})
async def follow_events(
    request: Request,
    id: PathId,
    caller: Reader,
    last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0,
    after: Seq = 0,
    follow: bool = True,
) -> Response:
    """The events after `Last-Event-ID` or `after`, and then new ones as they happen, unless `follow` is false."""
    thread = await find_conversation(request, caller, id)

    async def until_terminated() -> AsyncGenerator[Event | None]:
        async with aclosing(
            following.events(request, thread, caller.audience, last_event_id or after, follow)
        ) as stream:
            async for event in stream:
                if event == "terminated" or parts_of(request).draining:
                    return
                yield None if isinstance(event, str) else event

    return following.as_stream(until_terminated())


@routes.post("/conversations/{id}/cancel", response_model=Turn)
async def cancel_turn(
    request: Request, id: PathId, caller: Chatter, idempotency_key: IdempotencyKey = None
) -> Response:
    """Stops the turn that is under way, and returns it. With none under way, returns the last turn unchanged."""
    return send(await cancel_open_run(request, await find_conversation(request, caller, id), idempotency_key))
