"""Messages between roles and flows, and what became of each."""

import time
from typing import Any, Literal

from msgspec import Struct, structs
from sqlalchemy import func, select

from perdure.spec.abilities import Messaging
from perdure.store.paging import page
from perdure.store.runs import Run
from perdure.store.tables import letters
from perdure.store.transaction import Condition, Tx, ownership

Kind = Literal["delegate", "handoff", "team", "publish"]
Status = Literal["open", "done", "cancelled", "dead", "resent"]
Reason = Literal["no_subscriber", "hop_limit", "too_many", "invalid", "timeout", "failed"]
# Hops bound how deep messages go, and this how widely they spread.
MAX_IN_CHAIN = 500


class Letter(Struct, kw_only=True):
    # Also the id of the run that takes it, if one does.
    id: str
    # The sending run. None for a message from the API.
    run_id: str | None
    # What the first message of its line came from.
    chain: str
    conversation: str | None
    kind: Kind
    type: str
    sender: str
    recipient: str | None
    data: Any
    hops: int
    # Of the roles that it passed between. A reader below it is not shown its data.
    level: int
    # Of whoever began the work. It caps every recipient's, also when the message is resent.
    caller_level: int
    status: Status = "open"
    reason: Reason | None = None
    detail: str | None = None
    due_at: float | None = None
    tenant: str
    owner: str | None
    created_at: float

    def die(self, reason: Reason, detail: str) -> None:
        self.status, self.reason, self.detail, self.due_at = "dead", reason, detail, None


c = letters.c
_ALL = select(*(c[name] for name in Letter.__struct_fields__))


def draft(
    run: Run, id: str, kind: Kind, sender: str, recipient: str | None, data: Any, level: int, type: str = ""
) -> Letter:
    chain = run.notes["message"]["chain"] if "message" in run.notes else run.root_id
    place: dict[str, Any] = {
        "run_id": run.id,
        "chain": chain,
        "conversation": run.origin,
        "hops": run.hops + 1,
        "caller_level": run.requester.level,
        **ownership(run),
    }
    return Letter(
        id=id, kind=kind, type=type or kind, sender=sender, recipient=recipient, data=data, level=level, **place
    )


def find(tx: Tx, id: str) -> Letter | None:
    row = tx.row(_ALL.where(c.id == id))
    return Letter(**row._mapping) if row else None


def judge(tx: Tx, letter: Letter, limits: Messaging) -> None:
    if letter.status != "open":
        return
    if letter.hops > limits.max_hops:
        letter.die("hop_limit", f"It has made {letter.hops} hops, and the limit is {limits.max_hops}.")
    elif (
        letter.kind != "team"
        and tx.rows(select(func.count()).where(c.chain == letter.chain, c.kind != "team"))[0][0] >= MAX_IN_CHAIN
    ):
        letter.die("too_many", f"One piece of work may cause at most {MAX_IN_CHAIN} messages.")
    else:
        letter.due_at = time.time() + limits.timeout


def save(tx: Tx, letter: Letter) -> None:
    if not tx.insert_new(letters, fields := structs.asdict(letter)):
        tx.update(letters, letter.id, **{name: fields[name] for name in ("status", "reason", "detail", "due_at")})


def settle(tx: Tx, run: Run) -> None:
    """Notes how the run that took a message ended."""
    if (letter := find(tx, run.id)) and letter.reason != "timeout":
        letter.status, letter.reason, letter.detail = (
            "done" if run.progress.status == "completed" else "cancelled",
            None,
            None,
        )
        letter.due_at = None
        if run.progress.status == "failed":
            letter.die("failed", run.result.error["message"] if run.result.error else "")
        save(tx, letter)


def overdue(tx: Tx) -> list[Letter]:
    return [Letter(**row._mapping) for row in tx.rows(_ALL.where(c.due_at < time.time()).limit(100))]


def listing(
    tx: Tx, tenant: str, filters: dict[str, str | None], cursor: str | None, limit: int, *within: Condition
) -> tuple[list[Letter], str | None]:
    wanted = [c[name] == value for name, value in filters.items() if value is not None]
    rows, after = page(tx, _ALL.where(c.tenant == tenant, *wanted, *within), letters, cursor, limit, newest_first=True)
    return [Letter(**row._mapping) for row in rows], after
