"""How far messages between roles may spread, and what became of each."""

import time
from typing import Any

from sqlalchemy import func, select

from perdure.spec.abilities import Messaging
from perdure.spec.data.replies.teams import AgentMessageKind
from perdure.store.transaction import Tx, ownership
from perdure.store.work.agent_messages import AgentMessage, c, find, save
from perdure.store.work.runs import Run

# Hops bound how deep messages go, and this how widely they spread.
MAX_IN_CHAIN = 500


def draft(
    run: Run, id: str, kind: AgentMessageKind, sender: str, recipient: str | None, data: Any, level: int, type: str = ""
) -> AgentMessage:
    chain = run.notes["message"]["chain"] if "message" in run.notes else run.root_id
    place: dict[str, Any] = {
        "run_id": run.id,
        "chain": chain,
        "conversation": run.origin,
        "hops": run.hops + 1,
        "caller_level": run.requester.level,
        **ownership(run),
    }
    return AgentMessage(
        id=id, kind=kind, type=type or kind, sender=sender, recipient=recipient, data=data, level=level, **place
    )


def judge(tx: Tx, message: AgentMessage, limits: Messaging) -> None:
    if message.status != "open":
        return
    if message.hops > limits.max_hops:
        message.die("hop_limit", f"It has made {message.hops} hops, and the limit is {limits.max_hops}.")
    elif (
        message.kind != "team"
        and tx.rows(select(func.count()).where(c.chain == message.chain, c.kind != "team"))[0][0] >= MAX_IN_CHAIN
    ):
        message.die("too_many", f"One piece of work may cause at most {MAX_IN_CHAIN} messages.")
    else:
        message.due_at = time.time() + limits.timeout


def settle(tx: Tx, run: Run) -> None:
    """Notes how the run that took a message ended."""
    if (message := find(tx, run.id)) and message.reason != "timeout":
        message.status = "done" if run.progress.status == "completed" else "cancelled"
        message.reason = None
        message.detail = None
        message.due_at = None
        if run.progress.status == "failed":
            message.die("failed", run.result.error["message"] if run.result.error else "")
        save(tx, message)
