"""Roles and their messages: publish, list, dead letters, pause and resume; and skills."""

from typing import Any

from fastapi import Request, Response
from pydantic import Field

from perdure.api import intake
from perdure.api.auth import Admin, Backend, Inspector
from perdure.api.idempotency import IdempotencyKey, once, receipt
from perdure.api.views import View
from perdure.api.wire import (
    Body,
    Limit,
    Locale,
    Page,
    PathId,
    SmallObject,
    bounds_of,
    reached,
    router,
    send,
    services_of,
)
from perdure.engine import budgets
from perdure.engine.agent import messaging
from perdure.engine.nodes.publish import drafts_for
from perdure.engine.runs import role_pauses
from perdure.engine.steps.context import RunContext
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.abilities import MessageType
from perdure.spec.errors import Conflict, Forbidden, NotFound
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.store.transaction import Tx
from perdure.store.work import agent_messages, runs
from perdure.store.work.agent_messages import AgentMessage, Kind, Reason, Status
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread

routes = router("teams")


class NewLetter(Body):
    type: MessageType
    data: Json = {}
    user: ExternalId | None = None
    locale: Locale = "en"
    metadata: SmallObject = {}


class LetterView(View):
    id: str = Field(description="Also the id of the run that took it, if one did.")
    run_id: str | None
    conversation_id: str | None
    user: str | None
    kind: Kind
    type: str
    sender: str
    recipient: str | None
    data: Any
    hidden: bool
    hops: int
    status: Status
    reason: Reason | None
    detail: str | None
    created_at: float


class RoleState(View):
    name: str
    paused: bool


class SkillView(View):
    name: str
    description: str
    instructions: str
    files: list[str]
    version: int = Field(description="0 for one from the app's folder.")


def _shown(letter: AgentMessage, caller: Caller) -> Json:
    renamed: Json = {
        "conversation_id": letter.conversation,
        "user": letter.owner,
        "hidden": letter.level > caller.level,
    }
    renamed |= {"data": None, "detail": None} if renamed["hidden"] else {}
    return {name: renamed[name] if name in renamed else getattr(letter, name) for name in LetterView.model_fields}


async def _send(
    request: Request, caller: Caller, id: str, body: NewLetter, again: AgentMessage | None = None
) -> Response:
    services = services_of(request)
    version = await services.releases.version_for(caller.tenant, id)
    nowhere = Thread("", "flow", "", caller.tenant, body.user, "")
    # It stands for the API as a sender, and is never stored.
    sender = Run.new(id, nowhere, "", version.id, caller.as_requester(body.locale), None, body.metadata)
    sender.requester.level = min(caller.level, again.caller_level) if again else caller.level
    if again and again.run_id and (first := await services.db.read(runs.find, again.run_id)):
        sender.origin = first.origin
        sender.origin_id = first.origin_id
        sender.requester.by_end_user = first.requester.by_end_user
    drafts = drafts_for(
        RunContext(services, sender, version),
        "",
        again.sender if again else "api",
        body.type,
        body.data,
        again.level if again else 0,
    )
    if not policy.permits(caller, Action.ADDRESS_PRIVATE) and any(
        d.recipient and not version.flows[d.recipient].public for d in drafts
    ):
        raise Forbidden(
            "flow_not_public", f"A subscriber of {body.type} is no `public: true` flow, so it needs an admin key."
        )
    for letter in drafts:
        letter.run_id = None
        if again and again.recipient not in (None, letter.recipient):
            letter.status = "cancelled"

    def commit(tx: Tx) -> list[AgentMessage | None]:
        if agent_messages.find(tx, drafts[0].id) is None:
            budgets.add(tx, budgets.of(services.current.app.limits, caller.tenant, body.user, "requests"), 1)
        if again:
            again.status = "resent"
            agent_messages.save(tx, again)
        messaging.publish(tx, sender, "", drafts, version.app.messages)
        return [agent_messages.find(tx, letter.id) for letter in drafts]

    return send(
        {"data": [_shown(letter, caller) for letter in await services.db.write(commit) if letter], "next": None}
    )


@routes.post("/messages", response_model=Page[LetterView])
async def publish_message(
    request: Request, body: NewLetter, caller: Backend, idempotency_key: IdempotencyKey = None
) -> Response:
    """Starts each role and flow that subscribes to the type. Gives a message for each, or one dead letter."""
    await intake.admit(request, body.user, None)
    return await _send(request, caller, (await receipt(request, idempotency_key)).id, body)


@routes.get("/messages", response_model=Page[LetterView])
async def list_messages_between_roles(
    request: Request,
    caller: Inspector,
    status: Status | None = None,
    conversation_id: ExternalId | None = None,
    run_id: ExternalId | None = None,
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Response:
    """Newest first. `status=dead` gives the dead letters."""
    filters = {"status": status, "conversation": conversation_id, "run_id": run_id}
    found, after = await services_of(request).db.read_bulk(
        agent_messages.listing, caller.tenant, filters, cursor, limit, *bounds_of(request, "agent_messages")
    )
    return send({"data": [_shown(letter, caller) for letter in found], "next": after})


@routes.post("/messages/{id}/resend", response_model=Page[LetterView])
async def resend_dead_letter(request: Request, id: PathId, caller: Admin) -> Response:
    """Publishes a dead letter again, on the current version and with its hops reset. A repeat sends nothing more."""
    letter = await reached(request, await services_of(request).db.read(agent_messages.find, id), "message", id)
    if letter.level > caller.level:
        raise NotFound("message", id)
    if letter.kind != "publish" or letter.reason in (None, "failed", "timeout"):
        raise Conflict(
            "not_resendable", "Only a published message that no run took can be resent. Retry a run that failed."
        )
    return await _send(
        request, caller, f"{id} again", NewLetter(type=letter.type, data=letter.data, user=letter.owner), letter
    )


async def _set_paused(request: Request, caller: Caller, key: str | None, role: str, paused: bool) -> Response:
    if role not in (await services_of(request).releases.version_for(caller.tenant, "")).app.roles:
        raise NotFound("role", role)
    await once(request, key, lambda tx: role_pauses.set_paused(tx, caller.tenant, role, paused, caller.name))
    return send({"name": role, "paused": paused})


@routes.post("/roles/{name}/pause", response_model=RoleState)
async def pause_role(request: Request, name: PathId, caller: Admin, idempotency_key: IdempotencyKey = None) -> Response:
    """For the caller's tenant, whatever needs this role's model waits. Other roles go on."""
    return await _set_paused(request, caller, idempotency_key, name, True)


@routes.post("/roles/{name}/resume", response_model=RoleState)
async def resume_role(
    request: Request, name: PathId, caller: Admin, idempotency_key: IdempotencyKey = None
) -> Response:
    return await _set_paused(request, caller, idempotency_key, name, False)


@routes.get("/roles", response_model=Page[RoleState])
async def list_roles(request: Request, caller: Inspector) -> Response:
    services = services_of(request)
    names = (await services.releases.version_for(caller.tenant, "")).app.roles
    states = await services.db.read(
        lambda tx: [{"name": n, "paused": role_pauses.is_paused(tx, caller.tenant, n)} for n in names]
    )
    return send({"data": states, "next": None})


@routes.get("/skills", response_model=Page[SkillView])
async def list_skills(request: Request, caller: Inspector) -> Response:
    skills = (await services_of(request).releases.version_for(caller.tenant, "")).every_skill
    return send(
        {"data": [{"name": name, **dict(s), "files": list(s.files)} for name, s in skills.items()], "next": None}
    )
