"""Messages between roles and flows, and what became of each."""

import time
from typing import Any

from msgspec import Struct, structs
from sqlalchemy import select

from perdure.spec.data.replies.teams import AgentMessageKind, AgentMessageStatus, DeadLetterReason
from perdure.store.paging import page
from perdure.store.tables import agent_messages
from perdure.store.transaction import Condition, Tx


class AgentMessage(Struct, kw_only=True):
    # Also the id of the run that takes it, if one does.
    id: str
    # The sending run. None for a message from the API.
    run_id: str | None
    # What the first message of its line came from.
    chain: str
    conversation: str | None
    kind: AgentMessageKind
    type: str
    sender: str
    recipient: str | None
    data: Any
    hops: int
    # Of the roles that it passed between. A reader below it is not shown its data.
    level: int
    # Of whoever began the work. It caps every recipient's, also when the message is resent.
    caller_level: int
    status: AgentMessageStatus = "open"
    reason: DeadLetterReason | None = None
    detail: str | None = None
    due_at: float | None = None
    tenant: str
    owner: str | None
    created_at: float

    def die(self, reason: DeadLetterReason, detail: str) -> None:
        self.status = "dead"
        self.reason = reason
        self.detail = detail
        self.due_at = None


c = agent_messages.c
_ALL = select(*(c[name] for name in AgentMessage.__struct_fields__))


def find(tx: Tx, id: str) -> AgentMessage | None:
    row = tx.row(_ALL.where(c.id == id))
    return AgentMessage(**row._mapping) if row else None


def save(tx: Tx, message: AgentMessage) -> None:
    if not tx.insert_new(agent_messages, fields := structs.asdict(message)):
        tx.update(
            agent_messages, message.id, **{name: fields[name] for name in ("status", "reason", "detail", "due_at")}
        )


def overdue(tx: Tx) -> list[AgentMessage]:
    return [AgentMessage(**row._mapping) for row in tx.rows(_ALL.where(c.due_at < time.time()).limit(100))]


def listing(
    tx: Tx, tenant: str, filters: dict[str, str | None], cursor: str | None, limit: int, *within: Condition
) -> tuple[list[AgentMessage], str | None]:
    wanted = [c[name] == value for name, value in filters.items() if value is not None]
    rows, after = page(
        tx, _ALL.where(c.tenant == tenant, *wanted, *within), agent_messages, cursor, limit, newest_first=True
    )
    return [AgentMessage(**row._mapping) for row in rows], after
