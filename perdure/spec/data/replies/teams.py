"""Replies about roles, their messages and their skills."""

from typing import Annotated, Any, Literal

from perdure.spec.data.replies import Closed, Doc, Number

AgentMessageKind = Literal["delegate", "handoff", "team", "publish"]


AgentMessageStatus = Literal["open", "done", "cancelled", "dead", "resent"]


DeadLetterReason = Literal["no_subscriber", "hop_limit", "too_many", "invalid", "timeout", "failed"]


class AgentMessageView(Closed):
    id: Annotated[str, Doc("Also the id of the run that took it, if one did.")]
    run_id: str | None
    conversation_id: str | None
    user: str | None
    kind: AgentMessageKind
    type: str
    sender: str
    recipient: str | None
    data: Any
    hidden: bool
    hops: int
    status: AgentMessageStatus
    reason: DeadLetterReason | None
    detail: str | None
    created_at: Number


class RoleState(Closed):
    name: str
    paused: bool


class SkillView(Closed):
    name: str
    description: str
    instructions: str
    files: list[str]
    version: Annotated[int, Doc("0 for one from the app's folder.")]
