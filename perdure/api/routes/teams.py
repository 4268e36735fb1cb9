"""Roles and their messages: publish, list, dead letters, pause and resume; and skills."""

from perdure.api.auth.permissions import Admin, Backend, Inspector
from perdure.api.parameters import IdempotencyKey, Limit, PathId
from perdure.api.routing import router
from perdure.service import teams
from perdure.service.teams import NewAgentMessage
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.teams import AgentMessageStatus, AgentMessageView, RoleState, SkillView
from perdure.spec.scalars import ExternalId

routes = router("teams")


@routes.post("/messages")
async def publish_message(
    call: Backend, body: NewAgentMessage, idempotency_key: IdempotencyKey = None
) -> Page[AgentMessageView]:
    """Starts each role and flow that subscribes to the type. Gives a message for each, or one dead letter."""
    return await teams.publish_message(call, body, idempotency_key)


@routes.get("/messages")
async def list_messages_between_roles(
    call: Inspector,
    status: AgentMessageStatus | None = None,
    conversation_id: ExternalId | None = None,
    run_id: ExternalId | None = None,
    limit: Limit = 100,
    cursor: ExternalId | None = None,
) -> Page[AgentMessageView]:
    """Newest first. `status=dead` gives the dead letters."""
    return await teams.list_agent_messages(call, status, conversation_id, run_id, limit, cursor)


@routes.post("/messages/{id}/resend")
async def resend_dead_letter(call: Admin, id: PathId) -> Page[AgentMessageView]:
    """Publishes a dead letter again, on the current version and with its hops reset. A repeat sends nothing more."""
    return await teams.resend_dead_letter(call, id)


@routes.post("/roles/{name}/pause")
async def pause_role(call: Admin, name: PathId, idempotency_key: IdempotencyKey = None) -> RoleState:
    """For the caller's tenant, whatever needs this role's model waits. Other roles go on."""
    return await teams.pause_role(call, name, idempotency_key)


@routes.post("/roles/{name}/resume")
async def resume_role(call: Admin, name: PathId, idempotency_key: IdempotencyKey = None) -> RoleState:
    return await teams.resume_role(call, name, idempotency_key)


@routes.get("/roles")
async def list_roles(call: Inspector) -> Page[RoleState]:
    return await teams.list_roles(call)


@routes.get("/skills")
async def list_skills(call: Inspector) -> Page[SkillView]:
    return await teams.list_skills(call)
